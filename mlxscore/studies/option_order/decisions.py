"""Each rule applied under both endpoints, and what becomes of each decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from mlxscore.evals.choice.analysis import chances
from mlxscore.evals.choice.estimates import Cell, Estimate, Key, Paired, Quantity, accuracy
from mlxscore.evals.choice.outputs import Record, estimate_rows
from mlxscore.studies.option_order import rules
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.quantities import quantities
from mlxscore.studies.option_order.reproduction import published_figures
from mlxscore.studies.option_order.resampling import estimate

ENDPOINTS = ("identity", "marginalised")


@dataclass(frozen=True)
class Estimated:
    """One benchmark's estimates, and what is needed to judge them."""

    benchmark: str
    quantities: Sequence[Quantity]
    estimates: Mapping[Key, Estimate]  # by the design's interval method, which decides
    clustered: Mapping[Key, Estimate]  # a sensitivity, where that method is another
    figures: Mapping[Quantity, Estimate]  # published
    planned: Mapping[str, int]  # items, by condition
    chance: Mapping[str, float]  # by condition

    def whole(self, quantity: Quantity, endpoint: str) -> Estimate | None:
        """The estimate, if it rests on every planned item of its cells."""
        found = self.estimates.get(Key(quantity, endpoint))
        planned = max(self.planned[cell.condition] for cell in quantity.cells)
        return found if found and found.n == planned else None

    def published(self, quantity: Quantity) -> Estimate | None:
        return self.whole(quantity, "published") or self.figures.get(quantity)

    def rows(self, method: str) -> list[Record]:
        """For `estimates.csv`."""
        published = {Key(q, "published"): p for q in self.quantities if (p := self.published(q))}
        leading = estimate_rows(self.benchmark, {**self.estimates, **published}, method)
        return [*leading, *estimate_rows(self.benchmark, self.clustered)]


@dataclass(frozen=True)
class Decision:
    benchmark: str
    rule: str
    reads: tuple[Quantity, ...]
    outcome: str
    # By endpoint. Empty unless registered and complete; "published" only where there is one.
    labels: Mapping[str, str]
    clustered_labels: Mapping[str, str]
    weak_cells: Sequence[Cell] = ()  # not above the floor under the marginalised endpoint


def estimate_benchmark(design: Design, name: str, items: pl.DataFrame, paired: Paired) -> Estimated:
    wanted, sensitivity = quantities(design, name), {}
    if design.intervals.method != "cluster":
        found = estimate(wanted, paired, design.intervals.model_copy(update={"method": "cluster"}))
        sensitivity = {key: found[key] for key in found if key.endpoint in (*ENDPOINTS, "shift")}
    return Estimated(
        name,
        wanted,
        estimate(wanted, paired, design.intervals),
        sensitivity,
        published_figures(design, name, wanted),
        planned=dict(items.filter(benchmark=name)["condition"].value_counts().rows()),
        chance=chances(design, items, name),
    )


def decide(design: Design, estimated: Estimated, registered: bool) -> list[Decision]:
    return [
        _decide(design, estimated, rule, reads, registered)
        for rule, reads in _questions(design, estimated.quantities)
    ]


def _questions(
    design: Design, found: Sequence[Quantity]
) -> Iterator[tuple[str, tuple[Quantity, ...]]]:
    """Each rule, for each model and cell that has the quantities that it reads."""
    if not design.decides:
        return
    by_name = {(quantity.name, quantity.model): quantity for quantity in found}
    for rule, names in rules.READS.items():
        for model in design.models:
            if rule == "floor":
                for condition in design.condition_roles.values():
                    yield rule, (accuracy(model, condition),)
            elif all((name, model) in by_name for name in names):
                yield rule, tuple(by_name[name, model] for name in names)


def _decide(
    design: Design, estimated: Estimated, rule: str, reads: tuple[Quantity, ...], registered: bool
) -> Decision:
    def labels_by(estimates: Mapping[Key, Estimate]) -> dict[str, str]:
        return {
            endpoint: _label(design, estimated, rule, reads, estimates, endpoint)
            for endpoint in (ENDPOINTS if estimates else ())
        }

    if not registered:
        return Decision(estimated.benchmark, rule, reads, "unregistered", {}, {})
    if not all(estimated.whole(quantity, "marginalised") for quantity in reads):
        return Decision(estimated.benchmark, rule, reads, "incomplete", {}, {})
    labels = labels_by(estimated.estimates)
    if published := _published_label(design, estimated, rule, reads):
        labels["published"] = published
    weak = [
        cell
        for cell in reads[0].cells
        if _label(
            design, estimated, "floor", [accuracy(*cell)], estimated.estimates, "marginalised"
        )
        != "above_floor"
    ]
    if published and published != labels["identity"]:
        outcome = "not_reproduced"
    elif weak:
        outcome = "insufficient_signal"
    else:
        outcome = "holds" if labels["identity"] == labels["marginalised"] else "correction"
    clustered = labels_by(estimated.clustered)
    return Decision(estimated.benchmark, rule, reads, outcome, labels, clustered, weak)


def _label(
    design: Design,
    estimated: Estimated,
    rule: str,
    reads: Sequence[Quantity],
    estimates: Mapping[Key, Estimate],
    endpoint: str,
) -> str:
    values = [estimates[Key(quantity, endpoint)] for quantity in reads]
    chance = estimated.chance[reads[0].cells[0].condition]
    return rules.label(rule, values, design.thresholds, chance)


def _published_label(
    design: Design, estimated: Estimated, rule: str, reads: Sequence[Quantity]
) -> str | None:
    """The label that the design gives, else the one that published scores or figures imply."""
    subject = reads[0]
    for given in design.published.labels:
        same = (given.benchmark, given.model, given.rule) == (
            estimated.benchmark,
            subject.model,
            rule,
        )
        if same and (rule != "floor" or given.condition == subject.condition):
            return given.label
    known = {Key(q, "published"): found for q in reads if (found := estimated.published(q))}
    if len(known) == len(reads):
        implied = _label(design, estimated, rule, reads, known, "published")
        return None if implied == rules.UNDETERMINED else implied
    # Whoever published a recovery had found a gap to recover.
    if rule == "assist" and (recovery := estimated.figures.get(subject)):
        assert recovery.value is not None
        return rules.recovery_label(recovery.value, design.thresholds)
    return None
