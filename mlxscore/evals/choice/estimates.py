"""The one paired comparison: of conditions, of models, or of endpoints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.stats.bootstrap import Floats
from mlxscore.stats.intervals import difference_interval, share_interval, sign_test

Mask = NDArray[np.bool_]


class Cell(NamedTuple):
    model: str
    condition: str


@dataclass(frozen=True)
class Quantity:
    """The accuracies of the cells in `plus`, less those in `minus`, on the items that all have."""

    name: str
    model: str
    condition: str  # or a difference, such as "en - pl"
    plus: tuple[Cell, ...]
    minus: tuple[Cell, ...] = ()

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(self.plus + self.minus))

    def less(self, other: "Quantity", name: str) -> "Quantity":
        condition = " - ".join(dict.fromkeys([self.condition, other.condition]))
        return Quantity(
            name, self.model, condition, self.plus + other.minus, self.minus + other.plus
        )


def accuracy(model: str, condition: str) -> Quantity:
    return Quantity("accuracy", model, condition, (Cell(model, condition),))


def accuracies(design: Design, benchmark: str) -> list[Quantity]:
    return [accuracy(model, c) for model in design.models for c in design.conditions_of(benchmark)]


def gaps(design: Design, benchmark: str) -> list[Quantity]:
    """The first condition less each other."""
    first, *others = design.conditions_of(benchmark)
    return [accuracy(m, first).less(accuracy(m, c), "gap") for m in design.models for c in others]


class Key(NamedTuple):
    quantity: Quantity
    endpoint: str  # or "shift": marginalised minus identity
    subset: str = "all"  # or "stable", or "position_free"


@dataclass(frozen=True)
class Estimate:
    n: int
    value: Fraction | None  # exact, for comparing with edges. A recovery of no gap has none.
    low: float | None = None
    high: float | None = None
    # Of two cells: the items right in the first alone and in the second alone, and a gap's test.
    forward: int | None = None
    reverse: int | None = None
    sign_test_p: float | None = None


class Paired:
    """One benchmark's answers, lined up item by item."""

    def __init__(self, items: pl.DataFrame, answers: pl.DataFrame) -> None:
        self.items = (
            items.group_by("item_id")
            .agg(pl.col("cluster").min(), pl.col("position_dependent").any())
            .sort("item_id")
            .with_row_index("row")
        )
        self.clusters = self.items["cluster"].rank("dense").to_numpy() - 1
        self._correct: dict[tuple[str, Cell], Floats] = {}
        self._stable: dict[Cell, Mask] = {}
        placed = answers.join(self.items.select("item_id", "row"), on="item_id")
        for (endpoint, *cell), rows in placed.group_by("endpoint", "model", "condition"):
            self._correct[endpoint, Cell(*cell)] = self.lined_up(rows, "correct")
            if endpoint == "marginalised":
                self._stable[Cell(*cell)] = self.lined_up(rows, "stable") == 1
        present = {endpoint for endpoint, _ in self._correct}
        self.endpoints = [
            *sorted(present - ENDPOINTS.keys()),
            *(e for e in ENDPOINTS if e in present),
        ]
        if self._stable:
            self.endpoints.insert(self.endpoints.index("marginalised") + 1, "shift")

    def lined_up(self, rows: pl.DataFrame, column: str) -> Floats:
        values = np.full(self.items.height, np.nan)
        values[rows["row"].to_numpy()] = rows[column].cast(pl.Float64).to_numpy()
        return values

    def values(self, quantity: Quantity, endpoint: str) -> Floats:
        """What each item adds to the quantity: NaN where one of its cells lacks the item."""
        if endpoint == "shift":
            return self.values(quantity, "marginalised") - self.values(quantity, "identity")
        total = np.zeros(self.items.height)
        for sign, cells in ((1, quantity.plus), (-1, quantity.minus)):
            for cell in cells:
                total += sign * self._correct.get((endpoint, cell), np.nan)
        return total

    def subsets(self, quantities: Sequence[Quantity]) -> Iterator[tuple[Key, Mask]]:
        """All that can be estimated, with the items that it is estimated on."""
        free = ~self.items["position_dependent"].to_numpy()
        for quantity in quantities:
            for endpoint in self.endpoints:
                answered = ~np.isnan(self.values(quantity, endpoint))
                subsets = {"all": answered}
                if endpoint in ("identity", "marginalised") and self._stable and answered.any():
                    subsets["stable"] = np.all([self._stable[c] for c in quantity.cells], axis=0)
                if endpoint in ENDPOINTS and ENDPOINTS[endpoint].leads and not free.all():
                    subsets["position_free"] = answered & free
                yield from ((Key(quantity, endpoint, s), m) for s, m in subsets.items() if m.any())

    def estimate(self, quantity: Quantity, endpoint: str, rows: Mask) -> Estimate:
        values, clusters = self.values(quantity, endpoint)[rows], self.clusters[rows]
        is_share = not quantity.minus and endpoint != "shift"
        interval = (share_interval if is_share else difference_interval)(values, clusters)
        found = Estimate(len(values), Fraction(values.sum()) / len(values), *interval)
        if len(quantity.minus) != 1 or endpoint == "shift":
            return found
        forward, reverse = int((values > 0).sum()), int((values < 0).sum())
        test = sign_test(forward, reverse) if quantity.name == "gap" else None
        return replace(found, forward=forward, reverse=reverse, sign_test_p=test)

    def estimates(self, quantities: Sequence[Quantity]) -> dict[Key, Estimate]:
        return {key: self.estimate(*key[:2], rows) for key, rows in self.subsets(quantities)}
