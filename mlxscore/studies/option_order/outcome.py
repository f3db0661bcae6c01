"""The study's outcome and kill criterion, as `results.json` gives them."""

from collections.abc import Mapping, Sequence

import polars as pl

from mlxscore.evals.choice.estimates import Estimate, Key
from mlxscore.evals.choice.outputs import Record, estimate_record, quantity_record
from mlxscore.studies.option_order import wording
from mlxscore.studies.option_order.decisions import ENDPOINTS, Decision, Estimated, decide
from mlxscore.studies.option_order.design import LABELS, Design

# The study takes the first that any decision has. A correction outranks weak cells elsewhere.
OUTCOMES = (
    "unregistered",
    "incomplete",
    "not_reproduced",
    "correction",
    "insufficient_signal",
    "holds",
)
_THRESHOLDS = {
    "gap_size": ("gap_moderate", "gap_large"),
    "scaffold": ("scaffold_sensitive",),
    "assist": ("assist_mixed", "assist_dominant"),
}


def verdict(design: Design, benchmarks: Sequence[Estimated], registered: bool) -> Record:
    decisions = [
        _describe(design, estimated, decision)
        for estimated in benchmarks
        for decision in decide(design, estimated, registered)
    ]
    by_outcome = {
        outcome: [decision["name"] for decision in decisions if decision["outcome"] == outcome]
        for outcome in OUTCOMES
    }
    outcome = next((each for each in OUTCOMES if by_outcome[each]), None)
    rules = list(dict.fromkeys(decision["rule"] for decision in decisions))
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
            "rules": rules,
            "rules_left_out": [rule for rule in LABELS if rule not in rules],
        },
        "decisions_by_outcome": by_outcome,
        "decisions_without_published_label": [
            decision["name"]
            for decision in decisions
            if decision["labels"] and "published" not in decision["labels"]
        ],
        "assumptions": _assumptions(design, rules) if rules else [],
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
            for each in decisions
        ],
        infer_schema_length=None,
    )


def _describe(design: Design, estimated: Estimated, decision: Decision) -> Record:
    subject = decision.reads[0]
    estimates: Mapping[str, Estimate | None] = {
        "published": estimated.published(subject),
        **{endpoint: estimated.estimates.get(Key(subject, endpoint)) for endpoint in ENDPOINTS},
    }
    cell = [subject.model, subject.condition] if decision.rule == "floor" else [subject.model]
    corrected = decision.outcome == "correction"
    return {
        "name": "/".join([decision.benchmark, decision.rule, *cell]),
        "rule": decision.rule,
        **quantity_record(decision.benchmark, subject),
        "outcome": decision.outcome,
        "labels": dict(decision.labels),
        "moved": decision.labels.get("identity") != decision.labels.get("marginalised"),
        "clustered_labels": dict(decision.clustered_labels),
        "estimates": {key: estimate_record(found) for key, found in estimates.items() if found},
        "edge": wording.edge(design, decision.rule),
        "weak_cells": [f"{model}/{condition}" for model, condition in decision.weak_cells],
        "finding": wording.finding(design, decision, "marginalised") if decision.labels else None,
        "correction": wording.correction(design, estimated, decision) if corrected else None,
    }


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


def _assumptions(design: Design, rules: Sequence[str]) -> list[Record]:
    """The assumed rules and thresholds that these rules' decisions rest on."""
    origins, thresholds = dict(design.rules), dict(design.thresholds)
    settings = {rule: wording.edge(design, rule) for rule in rules}
    if design.intervals.method == "cluster":
        settings["intervals"] = "clustered by passage"
    elif {"narrowing", "target_access", "transplant"} & set(rules):
        settings["intervals"] = f"for contrasts, {design.intervals.pair_draws:,} draws of pairs"
    settings["prompts"] = f"the design's templates, with the {design.continuation} continuation"
    used = [name for rule in rules for name in _THRESHOLDS.get(rule, ())] + ["kill_criterion"]
    return [
        {"key": f"thresholds.{name}", "value": f"{thresholds[name].value:g}"}
        for name in used
        if thresholds[name].origin == "assumed"
    ] + [
        {"key": f"rules.{name}", "value": setting}
        for name, setting in settings.items()
        if origins[name] == "assumed"
    ]
