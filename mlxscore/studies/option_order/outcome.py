"""The study's outcome and kill criterion, as `results.json` gives them."""

from collections.abc import Mapping, Sequence

import polars as pl

from mlxscore.evals.choice.estimates import Key
from mlxscore.evals.choice.outputs import Record, estimate_record, quantity_record
from mlxscore.studies.option_order import wording
from mlxscore.studies.option_order.decisions import Estimated, decide
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.rules import CONTRASTS, Rule

# The study takes the first that any decision has.
OUTCOMES = (
    "unregistered",
    "incomplete",
    "not_reproduced",
    "correction",
    "insufficient_signal",
    "holds",
)


def verdict(design: Design, benchmarks: Sequence[Estimated], registered: bool) -> Record:
    decisions = [d for estimated in benchmarks for d in decide(design, estimated, registered)]
    by_outcome = {
        outcome: [decision["name"] for decision in decisions if decision["outcome"] == outcome]
        for outcome in OUTCOMES
    }
    outcome = next((each for each in OUTCOMES if by_outcome[each]), None)
    used = design.used_rules
    rules = {decision["rule"]: used[decision["rule"]] for decision in decisions}
    met, largest_shift = _kill_criterion(design, benchmarks)
    return {
        "outcome": outcome if registered else "unregistered",
        "corrections": [decision for decision in decisions if decision["outcome"] == "correction"],
        "kill_criterion_met": met if registered and decisions else None,
        "largest_shift": largest_shift,
        "scope": {
            "models": list(design.models),
            "benchmarks": list(design.benchmarks),
            "conditions": list(design.conditions),
            "rules": list(rules),
            "rules_left_out": [rule for rule in used if rule not in rules],
        },
        "decisions_by_outcome": by_outcome,
        "decisions_without_published_label": [
            decision["name"]
            for decision in decisions
            if decision["labels"] and "published" not in decision["labels"]
        ],
        "assumptions": _assumptions(design, rules) if rules else [],
        "edges": _edges(design, rules),
        "decisions": decisions,
    }


def decisions_table(decisions: Sequence[Record]) -> pl.DataFrame:
    endpoints = ("published", "identity", "marginalised")
    return pl.DataFrame(
        [
            {name: each[name] for name in ("benchmark", "rule", "model", "condition", "outcome")}
            | {f"{e}_label": each["labels"].get(e) for e in endpoints}
            | {f"{e}_estimate": each["estimates"].get(e, {}).get("estimate") for e in endpoints}
            | {f"{e}_clustered_label": each["clustered_labels"].get(e) for e in endpoints[1:]}
            | {"edge": each["edge"], "correction": each["correction"]}
            | {
                f"shift_{name}": each["estimates"].get("shift", {}).get(name)
                for name in ("estimate", "low", "high")
            }
            | {"within_noise": each["within_noise"]}
            for each in decisions
        ],
        infer_schema_length=None,
    )


def _edges(design: Design, rules: Mapping[str, Rule]) -> dict[str, list[float]]:
    """By quantity, the values at which a label changes."""
    edges: dict[str, set[float]] = {}
    for each in (c for rule in rules.values() for c in rule.comparisons if c.edge != "chance"):
        edges.setdefault(each.quantity, set()).add(each.edge_in(design.thresholds.named))
    return {quantity: sorted(values) for quantity, values in edges.items()}


def _kill_criterion(
    design: Design, benchmarks: Sequence[Estimated]
) -> tuple[bool | None, Record | None]:
    """Whether every shift is within the threshold (None if some are missing), and the largest."""
    watched = [
        (estimated, quantity)
        for estimated in benchmarks
        for quantity in estimated.quantities
        if quantity.name != "assist_recovery"  # a ratio: the gain stands for it
    ]
    shifts = [
        (abs(shift.value), quantity_record(estimated.benchmark, quantity) | estimate_record(shift))
        for estimated, quantity in watched
        if (shift := estimated.estimates.get(Key(quantity, "shift"))) and shift.value is not None
    ]
    if not shifts:
        return None, None
    size, largest = max(shifts, key=lambda shift: shift[0])
    complete = all(estimated.whole(quantity, "shift") for estimated, quantity in watched)
    return (size <= design.thresholds.kill_criterion.exact if complete else None), largest


def _assumptions(design: Design, rules: Mapping[str, Rule]) -> list[Record]:
    """The assumed rules and thresholds that these rules' decisions rest on."""
    comparisons = [each for rule in rules.values() for each in rule.comparisons]
    settings = {name: wording.edge(rule, design.thresholds.named) for name, rule in rules.items()}
    if design.intervals.method == "cluster":
        settings["intervals"] = "clustered by passage"
    elif any(each.quantity.startswith(tuple(CONTRASTS)) for each in comparisons):
        settings["intervals"] = f"for contrasts, {design.intervals.pair_draws:,} draws of pairs"
    settings["prompts"] = f"the design's templates, with the {design.continuation} continuation"
    used = {"kill_criterion", *(each.edge for each in comparisons)}
    return [
        {"key": f"thresholds.{name}", "value": f"{threshold.value:g}"}
        for name, threshold in design.thresholds
        if name in used and threshold.origin == "assumed"
    ] + [
        {"key": f"rules.{name}", "value": setting}
        for name, setting in settings.items()
        if design.all_rules[name].origin == "assumed"
    ]
