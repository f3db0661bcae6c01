"""The sentences and cells that the terminal and the page share."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.plans import Analysis
from mlxscore.report.formats import MISSING, count, interval, percent, points

Record = Mapping[str, Any]


def answer(results: Record) -> str:
    if not results["cells"]:
        return "No item has been scored in all its orders yet."
    parts = []
    for endpoint, heading in endpoints(results).items():
        shares = [cell["accuracy"] for cell in results["cells"] if cell["endpoint"] == endpoint]
        ends = dict.fromkeys([percent(min(shares)), percent(max(shares))])
        parts.append(f"{' to '.join(ends)}% ({heading.lower()})")
    return f"Accuracy is {' and '.join(parts)}. {largest_shift(results)}".strip()


def largest_shift(results: Record) -> str:
    if (largest := results["largest_shift"]) is None:
        return ""
    return (
        f"The largest shift from identity to marginalised is {value(largest, 'shift')} points "
        f"({largest['model']} on {largest['benchmark']}, {subject(largest)})."
    )


def endpoints(results: Record) -> dict[str, str]:
    """The endpoints that lead this run's tables, with their headings."""
    found = {"identity"} | {cell["endpoint"] for cell in results["cells"]}
    shown = {name: each.heading for name, each in ENDPOINTS.items() if each.leads and name in found}
    return shown | ({"identity": "Summed"} if "per_token" in shown else {})


def legend(results: Record) -> str:
    text = "Accuracy is in percent and a gap in points, with 95% intervals. "
    if "per_token" in endpoints(results):
        return text + "Options are ranked by their text's log-probability, summed or per token."
    text += "Identity shows the options in their stored order. "
    if "marginalised" not in endpoints(results):
        return text + "One order cannot tell knowledge from a liking for some letter."
    return text + (
        "Marginalised picks the option with the best mean score over all orders, which cancels a "
        "liking for some letter. SD is the spread of accuracy over orders, in points. Stable is "
        "the percentage of items that get the same option in every order."
    )


def cautions(analysis: Analysis) -> list[str]:
    """What a reader must know before trusting the tables."""
    results, cells = analysis.results, analysis.tables["cells"]
    items, found = results["items"], list(results["warnings"])
    if left_out := items["dropped"] + items["unpaired"]:
        found.insert(
            0,
            f"Left out: {count(left_out)} of {count(left_out + items['kept'])} items "
            f"({count(items['unpaired'])} that another language lacks, in unpaired.parquet; "
            f"{count(items['dropped'])} faulty or excluded, in dropped.parquet).",
        )
    if items["finished"] < items["planned"]:
        found.append(
            f"The run is unfinished: {count(items['finished'])} of {count(items['planned'])} "
            "items are scored in all their orders, counting each model and condition, and the "
            "figures cover those alone. The command that started it resumes it."
        )
    leading = cells.filter(pl.col("endpoint").is_in(list(endpoints(results))))
    if leading["low"].has_nulls():
        found.append("An estimate on fewer than 10 passages or items has no interval.")
    identity = cells.filter(endpoint="identity")
    if flagged := identity["reaches_constant_letter"].sum():
        constant = "option" if "per_token" in endpoints(results) else "letter"
        found.append(
            f"In {flagged} of {identity.height} cells, marked *, always giving one {constant} "
            "would score within the interval or above it."
        )
    ties = leading.group_by("endpoint", maintain_order=True).agg(pl.sum("ties", "near_ties"))
    found += [
        f"{endpoints(results)[endpoint]}: {count(near)} of the margins are under 1e-4, which "
        f"rebatching can turn; {count(tied)} of those are ties, which "
        + (
            "go to the first option."
            if ENDPOINTS[endpoint].first_wins_ties
            else "are drawn by lot."
        )
        for endpoint, tied, near in ties.rows()
        if near
    ]
    return found


def subject(record: Record) -> str:
    return f"{record['quantity'].replace('_', ' ')} {record['condition']}"


def value(record: Record | None, quantity: str) -> str:
    """An estimate and its interval: a share without a sign, a difference with one."""
    if record is None or record["estimate"] is None:
        return MISSING
    form = percent if quantity == "accuracy" and record.get("endpoint") != "shift" else points
    bounds = "" if record["low"] is None else f" {interval(record['low'], record['high'], form)}"
    return form(record["estimate"]) + bounds
