"""Bootstrap intervals: for compound quantities, and for designs that registered them throughout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from mlxscore.evals.choice.estimates import Estimate, Key, Mask, Paired, Quantity
from mlxscore.stats import bootstrap
from mlxscore.stats.bootstrap import Floats
from mlxscore.stats.intervals import Interval, Z, wilson_interval
from mlxscore.studies.option_order.design import Intervals
from mlxscore.studies.option_order.quantities import Compound

MAX_UNDEFINED_DRAWS = 0.025  # one tail of the interval


def estimate(quantities: Sequence[Quantity], paired: Paired, how: Intervals) -> dict[Key, Estimate]:
    """The evaluation's estimates, with the intervals that the design asks for."""
    counted, clustered = dict(paired.subsets(quantities)), how.method == "cluster"
    compound = {
        k: Estimate(int(r.sum()), None)
        for k, r in counted.items()
        if isinstance(k.quantity, Compound)
    }
    found = {key: compound.get(key) or paired.estimate(*key[:2], counted[key]) for key in counted}
    resampled = compound if clustered and how.corrected else counted
    tallies = {k: _tally(paired, k, counted[k]) for k in resampled if k.endpoint != "shift"}
    if not tallies:
        return found
    # One set of draws serves every statistic, which is what pairs them.
    units = paired.clusters if clustered else np.arange(paired.items.height)
    sums = bootstrap.cluster_sums(np.hstack(list(tallies.values())), units)
    totals = bootstrap.resample_sums(sums, how.draws if clustered else how.pair_draws, how.seed)
    cuts = np.cumsum([tally.shape[1] for tally in tallies.values()])[:-1]
    draws = {}
    for key, own, drawn in zip(
        tallies, np.hsplit(sums, cuts), np.hsplit(totals, cuts), strict=True
    ):
        enough = np.count_nonzero(own[:, 0]) >= bootstrap.MIN_CLUSTERS
        draws[key] = _statistic(key.quantity, drawn if enough else drawn * np.nan)
        n, *parts = map(int, own.sum(axis=0))
        low, high = _percentiles(draws[key])
        if enough and key.quantity.name == "accuracy":
            low, high = wilson_interval(parts[0] / n, n / max(1, _design_effect(*own.T)))
        elif enough and key.quantity.name == "gap" and not clustered:
            low, high = wald_interval(found[key].forward or 0, found[key].reverse or 0, n)
        found[key] = replace(found[key], value=_value(key.quantity, n, parts), low=low, high=high)
    for key in (key for key in resampled if key.endpoint == "shift"):
        before, after = Key(key.quantity, "identity"), Key(key.quantity, "marginalised")
        start, end = found[before].value, found[after].value
        shift = None if start is None or end is None else end - start
        found[key] = Estimate(found[key].n, shift, *_percentiles(draws[after] - draws[before]))
    return found


def wald_interval(first_only: int, second_only: int, n: int) -> tuple[float, float]:
    """For a difference of two shares on the same `n` pairs, as the original study gave it."""
    difference = first_only - second_only
    spread = Z * math.sqrt(first_only + second_only - difference**2 / n)
    return (difference - spread) / n, (difference + spread) / n


def _design_effect(sizes: Floats, hits: Floats) -> float:
    n, total = sizes.sum(), hits.sum()
    if total in (0, n):  # no variance to compare, so allow for clusters whose rows always agree
        return float((sizes**2).sum() / n)
    return float(((n * hits - total * sizes) ** 2).sum() / (n * total * (n - total)))


def _tally(paired: Paired, key: Key, rows: Mask) -> Floats:
    """`[items, 1 + parts]`: whether each item counts, then what it adds to each part."""
    parts = key.quantity.parts if isinstance(key.quantity, Compound) else [key.quantity]
    values = [paired.values(part, key.endpoint) for part in parts]
    return np.where(rows[:, None], np.column_stack([rows, *values]), 0)


def _value(quantity: Quantity, n: int, parts: Sequence[int]) -> Fraction | None:
    if quantity.name == "assist_recovery":
        return Fraction(parts[0], parts[1]) if parts[1] else None
    return Fraction(max(map(abs, parts)) if quantity.name == "scaffold_change" else parts[0], n)


def _statistic(quantity: Quantity, totals: Floats) -> Floats:
    """The quantity in each draw: NaN where the draw has no items, or no gap to recover."""
    top = np.abs(totals[:, 1:]).max(axis=1) if quantity.name == "scaffold_change" else totals[:, 1]
    bottom = totals[:, 2 if quantity.name == "assist_recovery" else 0]
    return top / np.where(bottom > 0, bottom, np.nan)


def _percentiles(draws: Floats) -> Interval:
    if np.isnan(draws).mean() > MAX_UNDEFINED_DRAWS:
        return None, None
    return bootstrap.percentile_interval(draws[~np.isnan(draws)])
