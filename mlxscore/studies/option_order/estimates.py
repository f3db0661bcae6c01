"""Every quantity of one benchmark, with its interval, under each endpoint."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from mlxscore.stats.bootstrap import (
    MIN_CLUSTERS,
    Floats,
    cluster_sums,
    percentile_interval,
    resample_sums,
)
from mlxscore.stats.intervals import design_effect, paired_interval, sign_test, wilson_interval
from mlxscore.studies.option_order.design import Intervals
from mlxscore.studies.option_order.quantities import Cell, Quantity

MAX_UNDEFINED_DRAWS = 0.025  # one tail of the interval
Interval = tuple[float, float] | tuple[None, None]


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
    # Of a gap: the pairs right in the first condition alone, in the second alone, and their test.
    forward: int | None = None
    reverse: int | None = None
    sign_test_p: float | None = None


def estimate(
    quantities: Sequence[Quantity], items: pl.DataFrame, answers: pl.DataFrame, intervals: Intervals
) -> dict[Key, Estimate]:
    """Estimate each quantity on the items that all of its cells have answered.

    `answers` has `model`, `condition`, `item_id`, `endpoint`, `correct` and `stable`.
    """
    pairs = (
        items.group_by("item_id")
        .agg(pl.col("cluster").min(), pl.col("position_dependent").any())
        .sort("item_id")
        .with_row_index("row")
    )
    tallies = dict(_tallies(quantities, pairs, answers))
    if not tallies:
        return {}
    clustered = intervals.method == "cluster"
    units = pairs["cluster"].rank("dense") if clustered else pairs["row"]
    # One set of draws serves every statistic, which is what pairs them.
    sums = cluster_sums(np.hstack(list(tallies.values())), units.to_numpy())
    totals = resample_sums(
        sums, intervals.draws if clustered else intervals.pair_draws, intervals.seed
    )
    cuts = np.cumsum([tally.shape[1] for tally in tallies.values()])[:-1]
    estimates, draws = {}, {}
    for key, own_sums, own_totals in zip(
        tallies, np.hsplit(sums, cuts), np.hsplit(totals, cuts), strict=True
    ):
        enough = np.count_nonzero(own_sums[:, 0]) >= MIN_CLUSTERS
        draws[key] = _statistic(key.quantity, own_totals) if enough else None
        estimates[key] = _estimate(key.quantity, tallies[key], own_sums, draws[key], clustered)
    for quantity in quantities:
        before, after = Key(quantity, "identity"), Key(quantity, "marginalised")
        if after in estimates:
            estimates[Key(quantity, "shift")] = _shift(
                estimates[before], estimates[after], draws[before], draws[after]
            )
    return estimates


def exact_value(quantity: Quantity, n: int, terms: Sequence[int]) -> Fraction | None:
    """A quantity from its terms, each counted in items."""
    if quantity.name == "assist_recovery":
        return Fraction(terms[0], terms[1]) if terms[1] else None
    return Fraction(max(map(abs, terms)) if quantity.name == "scaffold_change" else terms[0], n)


def _tallies(
    quantities: Sequence[Quantity], pairs: pl.DataFrame, answers: pl.DataFrame
) -> Iterator[tuple[Key, Floats]]:
    """`[items, 1 + terms]`: whether each item counts, then what it adds to each term."""
    correct, stable = _spread(pairs, answers, "correct"), _spread(pairs, answers, "stable")
    position_free = ~pairs["position_dependent"].to_numpy()
    for quantity in quantities:
        for endpoint, right in correct.items():
            if not all(cell in right for cell in quantity.cells):
                continue
            terms = [
                sum(right[cell] for cell in term.plus) - sum(right[cell] for cell in term.minus)
                for term in quantity.terms
            ]
            tally = np.column_stack([np.ones(pairs.height), *terms])
            answered = ~np.isnan(tally).any(axis=1)
            subsets = {"all": answered}
            if endpoint in ("identity", "marginalised", "per_token") and not position_free.all():
                subsets["position_free"] = answered & position_free
            if endpoint in ("identity", "marginalised") and "marginalised" in correct:
                flags = [stable[endpoint][cell] == 1 for cell in quantity.cells]
                subsets["stable"] = np.all(flags, axis=0)
            for subset, counts in subsets.items():
                if counts.any():
                    yield Key(quantity, endpoint, subset), np.where(counts[:, None], tally, 0)


def _spread(
    pairs: pl.DataFrame, answers: pl.DataFrame, column: str
) -> Mapping[str, Mapping[Cell, Floats]]:
    """By endpoint and cell, the column in the order of `pairs`. A missing item is NaN."""
    placed = answers.join(pairs, on="item_id").partition_by(
        "endpoint", "model", "condition", as_dict=True
    )
    spread: dict[str, dict[Cell, Floats]] = {}
    for (endpoint, model, condition), rows in sorted(placed.items()):
        values = np.full(pairs.height, np.nan)
        values[rows["row"].to_numpy()] = rows[column].cast(pl.Float64).to_numpy()
        spread.setdefault(endpoint, {})[Cell(model, condition)] = values
    return spread


def _statistic(quantity: Quantity, totals: Floats) -> Floats:
    """The quantity in each draw: NaN where the draw has no items, or no gap to recover."""
    top, bottom = totals[:, 1], totals[:, 0]
    if quantity.name == "scaffold_change":
        top = np.abs(totals[:, 1:]).max(axis=1)
    elif quantity.name == "assist_recovery":
        bottom = totals[:, 2]
    return top / np.where(bottom > 0, bottom, np.nan)


def _estimate(
    quantity: Quantity, tally: Floats, sums: Floats, draws: Floats | None, clustered: bool
) -> Estimate:
    n, *terms = (int(total) for total in sums.sum(axis=0))
    value = exact_value(quantity, n, terms)
    if quantity.name == "accuracy" and draws is not None:
        effective_n = n / max(1, design_effect(sums[:, 1], sums[:, 0]))
        return Estimate(n, value, *wilson_interval(terms[0] / n, effective_n))
    low, high = _percentiles(draws)
    if quantity.name != "gap":
        return Estimate(n, value, low, high)
    forward, reverse = int((tally[:, 1] > 0).sum()), int((tally[:, 1] < 0).sum())
    if draws is not None and not clustered:
        low, high = paired_interval(forward, reverse, n)
    return Estimate(n, value, low, high, forward, reverse, sign_test(forward, reverse))


def _shift(
    before: Estimate, after: Estimate, before_draws: Floats | None, after_draws: Floats | None
) -> Estimate:
    if before.value is None or after.value is None:
        return Estimate(after.n, None)
    draws = None if before_draws is None or after_draws is None else after_draws - before_draws
    return Estimate(after.n, after.value - before.value, *_percentiles(draws))


def _percentiles(draws: Floats | None) -> Interval:
    if draws is None or np.isnan(draws).mean() > MAX_UNDEFINED_DRAWS:
        return None, None
    return percentile_interval(draws[~np.isnan(draws)])
