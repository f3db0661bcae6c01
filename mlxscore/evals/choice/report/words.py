"""The sentences and cells that the terminal and the page share."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.plans import Analysis
from mlxscore.report.formats import MISSING, count, interval, percent, points

Record = Mapping[str, Any]
NOTABLE_TIES = 0.001  # of the predictions: fewer cannot move a figure as it is shown


def answer(results: Record) -> str:
    if not results["cells"]:
        return "No item has been scored in all its orders yet."
    shares: dict[str, list[float]] = {}
    for benchmark in results["scope"]["benchmarks"]:
        shown = endpoints(results, benchmark)
        for cell in results["cells"]:
            if cell["benchmark"] == benchmark and cell["endpoint"] in shown:
                shares.setdefault(shown[cell["endpoint"]].lower(), []).append(cell["accuracy"])
    parts = [f"{span(values)}% ({heading})" for heading, values in shares.items()]
    return f"Accuracy is {' and '.join(parts)}. {largest_shift(results)}".strip()


def span(shares: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([percent(min(shares)), percent(max(shares))]))


def largest_shift(results: Record) -> str:
    if (largest := results["largest_shift"]) is None:
        return ""
    what = largest["condition"] if largest["quantity"] == "accuracy" else subject(largest)
    return (
        f"The largest shift from identity to marginalised is {value(largest, 'shift')} points "
        f"({largest['model']} on {', '.join(dict.fromkeys([largest['benchmark'], what]))})."
    )


def endpoints(results: Record, benchmark: str | None = None) -> dict[str, str]:
    """The endpoints that lead a benchmark's tables, or any benchmark's, with their headings."""
    cells = [cell for cell in results["cells"] if benchmark in (None, cell["benchmark"])]
    found = {cell["endpoint"] for cell in cells}
    shown = {name: each.heading for name, each in ENDPOINTS.items() if each.leads and name in found}
    if "identity" in shown and all(_by_text(results, cell["benchmark"]) for cell in cells):
        shown["identity"] = "Summed"
    return shown


def _by_text(results: Record, benchmark: str) -> bool:
    return bool(results["continuations"][benchmark] == "text")


def legend(results: Record) -> str:
    subtracts = results["quantities"] or results.get("differences")
    units = "percent and a difference in points" if subtracts else "percent"
    sentences = [f"Accuracy is in {units}, with 95% intervals."]
    for benchmark in results["scope"]["benchmarks"]:
        shown, by_text = endpoints(results, benchmark), _by_text(results, benchmark)
        if by_text:
            sentences.append("Summed ranks the options by their text's log-probability.")
        sentences += [ENDPOINTS[name].meaning for name in shown if shown[name] != "Summed"]
        if not by_text and "marginalised" not in shown:
            sentences.append("One order cannot tell knowledge from a liking for some letter.")
    return " ".join(dict.fromkeys(sentences))


def cautions(analysis: Analysis) -> list[str]:
    """What a reader must know before trusting the tables."""
    results, cells = analysis.results, analysis.tables["cells"]
    items, found = results["items"], list(results["warnings"])
    if left_out := items["dropped"] + items["unpaired"]:
        other = "run" if results["settings"]["study"] == "comparison" else "language"
        kinds = {"unpaired": f"that another {other} lacks", "dropped": "faulty or excluded"}
        parts = [f"{count(items[k])} {why}, in {k}.parquet" for k, why in kinds.items() if items[k]]
        total = "" if items["sampled"] else f" of {count(left_out + items['kept'])}"
        found.insert(0, f"Left out: {count(left_out)}{total} items ({'; '.join(parts)}).")
    if items["finished"] < items["planned"]:
        found.append(
            f"The run is unfinished: {count(items['finished'])} of {count(items['planned'])} "
            "items are scored in all their orders, counting each model and condition, and the "
            "figures cover those alone. The command that started it resumes it."
        )
    leading = cells.filter(pl.col("endpoint").is_in(list(endpoints(results))))
    if leading["low"].has_nulls():
        found.append("An estimate on fewer than 10 passages or items has no interval.")
    if leading["reaches_constant_letter"].any():
        found.append("* Always choosing one slot would score within the interval or above it.")
    near, tied, total = leading.select(pl.sum("near_ties", "ties", "n")).row(0)
    if near > NOTABLE_TIES * total:
        found.append(
            f"{count(near)} of {count(total)} predictions have a margin under 1e-4, which "
            f"rebatching can turn. Of those, {count(tied)} are ties: in one order the first slot "
            "wins, and over several a lot is drawn."
        )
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
