"""The sentences and cells that the terminal and the page share."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from mlxscore.plans import Analysis
from mlxscore.report.formats import MISSING, count, interval, percent, points

Record = Mapping[str, Any]

ENDPOINTS = {"identity": "Identity", "per_token": "Per token", "marginalised": "Marginalised"}
QUANTITIES = {
    "accuracy": "accuracy",
    "gap": "gap",
    "pretraining_gap": "pretraining: gap",
    "pretraining_source": "pretraining: accuracy",
    "pretraining_target": "pretraining: accuracy",
    "transplant_gap": "transplant: gap",
    "transplant_source": "transplant: accuracy",
    "transplant_target": "transplant: accuracy",
    "scaffold_change": "scaffold change",
    "assist_gain": "assist gain",
    "assist_recovery": "assist recovery",
}
RULES = {
    "floor": "Is the accuracy of a cell, one model in one condition, above chance?",
    "gap_sign": "Is the model more accurate in the source language than in the target?",
    "gap_size": "How large is that gap?",
    "narrowing": "Does continued pretraining change the gap?",
    "target_access": "Does continued pretraining change accuracy in the target language?",
    "erosion": "Does the gap narrow by a gain in the target language, or a loss in the source?",
    "transplant": "Does the transplanted vocabulary change the gap?",
    "scaffold": "Does accuracy change when the prompt's labels are in the other language?",
    "assist": "How much of the gap is recovered by showing the source item first?",
}
_OUTCOMES = {
    "unregistered": "This run was not registered before scoring, so it gives estimates and no "
    "verdict.",
    "incomplete": "There is no answer yet: {n} of {total} decisions lack scores that they need.",
    "not_reproduced": "The published results were not reproduced: rescored under the identity "
    "order, {n} of {total} decisions came out otherwise. Settle that before reading the rest.",
    "correction": "Yes: scoring under every option order changes {n} of {total} registered "
    "decisions, so the findings need a correction.",
    "insufficient_signal": "There is too little signal to tell: {n} of {total} decisions use a "
    "cell whose marginalised accuracy is not detectably above chance.",
    "holds": "No: all {total} registered decisions come out the same under every option order "
    "taken together as under the identity order.",
}


def answer(results: Record) -> str:
    if not results["decisions"]:
        return _main_estimate(results)
    outcome = results["outcome"]
    n, total = len(results["decisions_by_outcome"][outcome]), len(results["decisions"])
    sentence = _OUTCOMES[outcome].format(n=n, total=total)
    if outcome == "correction" and (weak := results["decisions_by_outcome"]["insufficient_signal"]):
        return f"{sentence} For another {len(weak)} there is too little signal to tell."
    return sentence


def kill_criterion(results: Record) -> str:
    largest, met = results["largest_shift"], results["kill_criterion_met"]
    if largest is None:
        return ""
    shift = (
        f"The largest shift from identity to marginalised is {value(largest, 'shift')} points "
        f"({largest['model']} on {largest['benchmark']}, {subject(largest)})."
    )
    if met is None:
        return shift
    limit = 100 * results["settings"]["thresholds"]["kill_criterion"]["value"]
    return (
        f"The kill criterion, that no estimate shifts by more than {limit:g} "
        f"point{'' if limit == 1 else 's'}, is {'met' if met else 'not met'}. {shift}"
    )


def scope(results: Record) -> str:
    names = {key: ", ".join(values) for key, values in results["scope"].items()}
    left_out = names["rules_left_out"].replace("_", " ")
    return "Scope: {models} on {benchmarks}, in {conditions}.".format(**names) + (
        f" The design lacks the cells for these rules: {left_out}." if left_out else ""
    )


def endpoints(results: Record) -> dict[str, str]:
    """The endpoints that lead this run's tables, with their headings."""
    settings = results["settings"]
    if settings["continuation"] == "text":
        return {"identity": "Summed", "per_token": ENDPOINTS["per_token"]}
    names = ["identity"] if settings["orders"] == "identity" else ["identity", "marginalised"]
    return {name: ENDPOINTS[name] for name in names}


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
    if items["finished"] < items["planned"]:
        found.append(
            f"The run is unfinished: {count(items['finished'])} of {count(items['planned'])} "
            "items are scored in all their orders, counting each model and condition, and the "
            "figures cover those alone. The command that started it resumes it."
        )
    leading = cells.filter(pl.col("endpoint").is_in(list(endpoints(results))))
    if leading["low"].has_nulls():
        found.append("An estimate on fewer than 10 passages or items has no interval.")
    if any(
        each["low"] is not None and each["low"] == each["high"]
        for each in results["quantities"]
        if each["quantity"] == "gap" and each["endpoint"] in endpoints(results)
    ):
        found.append(
            "A gap's interval has no width where all its pairs came out alike. That understates "
            "the uncertainty: score more items."
        )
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
        f"rebatching can turn; {count(tied)} of those are ties, which go to the first option."
        for endpoint, tied, near in ties.rows()
        if near
    ]
    return found


def subject(record: Record) -> str:
    name = QUANTITIES[record["quantity"]]
    return name if name.startswith(("scaffold", "assist")) else f"{name} {record['condition']}"


def value(record: Record | None, quantity: str) -> str:
    """An estimate and its interval: a share without a sign, a difference with one."""
    if record is None or record["estimate"] is None:
        return MISSING
    is_share = quantity in ("accuracy", "scaffold_change", "assist_recovery")
    form = percent if is_share and record.get("endpoint") != "shift" else points
    bounds = "" if record["low"] is None else f" {interval(record['low'], record['high'], form)}"
    return form(record["estimate"]) + bounds


def label(name: str | None) -> str:
    return MISSING if name is None else name.replace("_", " ")


def decision_label(decision: Record, endpoint: str) -> str:
    """The size rule has no bin for a negative gap, and -20 points must not read as just small."""
    name, found = decision["labels"].get(endpoint), decision["estimates"].get(endpoint)
    return (
        "small (negative)" if name == "small" and found and found["estimate"] < 0 else label(name)
    )


def _main_estimate(results: Record) -> str:
    if not results["cells"]:
        return "No item has been scored in all its orders yet."
    parts = []
    for endpoint, heading in endpoints(results).items():
        shares = [cell["accuracy"] for cell in results["cells"] if cell["endpoint"] == endpoint]
        ends = dict.fromkeys([percent(min(shares)), percent(max(shares))])
        parts.append(f"{' to '.join(ends)}% ({heading.lower()})")
    return f"Accuracy is {' and '.join(parts)}. {kill_criterion(results)}".strip()
