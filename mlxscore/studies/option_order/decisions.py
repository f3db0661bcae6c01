"""Each rule applied under both endpoints, and what becomes of each decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import polars as pl

from mlxscore.evals.choice.analysis import chances
from mlxscore.evals.choice.estimates import Estimate, Key, Paired, Quantity, accuracy
from mlxscore.evals.choice.outputs import Record, estimate_record, estimate_rows, quantity_record
from mlxscore.studies.option_order import wording
from mlxscore.studies.option_order.design import ABOVE_FLOOR, Design
from mlxscore.studies.option_order.quantities import quantities
from mlxscore.studies.option_order.reproduction import published_figures
from mlxscore.studies.option_order.resampling import estimate
from mlxscore.studies.option_order.rules import UNDETERMINED, Bin, Named, Rule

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


def decide(design: Design, estimated: Estimated, registered: bool) -> Iterator[Record]:
    """Each rule, for each model and cell that has the quantities that it reads."""
    by_name = {(quantity.name, quantity.model): quantity for quantity in estimated.quantities}
    for name, rule in design.used_rules.items() if design.decides else ():
        about, *others = rule.reads
        for subject in estimated.quantities:
            if (
                subject.name == about
                and (about != "accuracy" or design.conditions[subject.condition].role)
                and (not rule.roles or design.models[subject.model].role in rule.roles)
                and (not rule.benchmarks or estimated.benchmark in rule.benchmarks)
                and all((other, subject.model) in by_name for other in others)
            ):
                reads = [subject, *(by_name[other, subject.model] for other in others)]
                yield Decision(design, estimated, name, rule, reads).record(registered)


@dataclass(frozen=True)
class Decision:
    design: Design
    estimated: Estimated
    name: str  # of the rule
    rule: Rule
    reads: Sequence[Quantity]  # the one that it is about first

    def record(self, registered: bool) -> Record:
        """As `results.json` gives it."""
        estimated, subject = self.estimated, self.reads[0]
        cell = [subject.model, subject.condition] if subject.name == "accuracy" else [subject.model]
        estimates = {"published": estimated.published(subject)} | {
            name: estimated.estimates.get(Key(subject, name)) for name in (*ENDPOINTS, "shift")
        }
        record: Record = {
            "name": "/".join([estimated.benchmark, self.name, *cell]),
            "rule": self.name,
            **quantity_record(estimated.benchmark, subject),
            "outcome": "incomplete" if registered else "unregistered",
            "labels": {},
            "moved": False,
            "clustered_labels": {},
            "estimates": {key: estimate_record(found) for key, found in estimates.items() if found},
            "question": self.rule.question,
            "edge": wording.edge(self.rule, self._named),
            "weak_cells": [],
            **dict.fromkeys(("finding", "correction", "within_noise")),
        }
        if registered and all(estimated.whole(each, "marginalised") for each in self.reads):
            record |= self._judged(record["edge"])
        return record

    def _judged(self, edge: str) -> Record:
        given = {endpoint: self._apply(endpoint) for endpoint in ENDPOINTS}
        labels = {endpoint: each.label for endpoint, each in given.items()}
        findings = {e: wording.finding(self.design, given[e], self.reads[0]) for e in ENDPOINTS}
        if published := self._published_label():
            labels["published"] = published
        moved, weak = labels["identity"] != labels["marginalised"], self._weak_cells()
        if published and published != labels["identity"]:
            outcome = "not_reproduced"
        elif moved:
            outcome = "correction"
        elif (weak and self.rule.needs_signal) or labels["identity"] == UNDETERMINED:
            outcome = "insufficient_signal"
        else:
            outcome = "holds"
        clustered = self.estimated.clustered
        judged = {
            "outcome": outcome,
            "labels": labels,
            "moved": moved,
            "clustered_labels": {
                e: self._apply(e, clustered).label for e in ENDPOINTS if clustered
            },
            "weak_cells": weak,
            "finding": findings["marginalised"],
        }
        if outcome != "correction":
            return judged
        found, noise = {e: self._under(e) for e in (*ENDPOINTS, "shift")}, self._within_noise()
        text = wording.correction(self.estimated.benchmark, findings, found, edge, noise, weak)
        return judged | {"correction": text, "within_noise": bool(noise)}

    @property
    def _named(self) -> Named:
        chance = self.estimated.chance[self.reads[0].cells[0].condition]
        return self.design.thresholds.named | {"chance": chance}

    def _under(
        self, endpoint: str, estimates: Mapping[Key, Estimate] | None = None
    ) -> dict[str, Estimate]:
        estimates = estimates or self.estimated.estimates
        return {quantity.name: estimates[Key(quantity, endpoint)] for quantity in self.reads}

    def _apply(self, endpoint: str, estimates: Mapping[Key, Estimate] | None = None) -> Bin:
        return self.rule.apply(self._under(endpoint, estimates), self._named)

    def _weak_cells(self) -> list[str]:
        """Those that are not above the floor under the marginalised endpoint."""
        if not (floor := self.design.used_rules.get("floor")):
            return []
        cells = dict.fromkeys(cell for quantity in self.reads for cell in quantity.cells)
        floors = {c: replace(self, rule=floor, reads=[accuracy(*c)]) for c in cells}
        return ["/".join(c) for c in cells if floors[c]._apply("marginalised").label != ABOVE_FLOOR]

    def _within_noise(self) -> list[str]:
        """The quantities that crossed an edge by a shift whose interval does not exclude 0."""
        before, after = map(self._under, ENDPOINTS)
        crossed = {
            each.quantity
            for each in self.rule.comparisons
            if each.holds(before, self._named) != each.holds(after, self._named)
        }
        return [
            name
            for name, shift in self._under("shift").items()
            if name in crossed and (shift.low or 0) <= 0 <= (shift.high or 0)
        ]

    def _published_label(self) -> str | None:
        """The label that the design gives, else the one that published scores or figures imply."""
        estimated, subject = self.estimated, self.reads[0]
        for given in self.design.published.labels:
            key = given.benchmark, given.model, given.rule
            same_cell = subject.name != "accuracy" or given.condition == subject.condition
            if key == (estimated.benchmark, subject.model, self.name) and same_cell:
                return given.label
        known = {each.name: found for each in self.reads if (found := estimated.published(each))}
        for each in self.design.published.recoveries if subject.name == "assist_recovery" else ():
            if (each.benchmark, each.model) == (estimated.benchmark, subject.model):
                # Whoever published a recovery had found a gap to recover.
                gap = Fraction(each.gap, each.n)
                known.setdefault("gap", Estimate(each.n, gap, low=float(gap)))
        implied = self.rule.apply(known, self._named).label
        return implied if subject.name in known and implied != UNDETERMINED else None
