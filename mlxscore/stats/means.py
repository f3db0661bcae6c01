"""Means of rows that nest in clusters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mlxscore.stats.bootstrap import (
    MIN_CLUSTERS,
    Floats,
    cluster_sums,
    percentile_interval,
    resample_sums,
)


class Mean(NamedTuple):
    estimate: float
    low: float | None
    high: float | None


def clustered_means(values: Floats, clusters: ArrayLike, draws: int, seed: int) -> list[Mean]:
    """Each column's mean over `[rows, columns]`, with a 95% interval given enough clusters."""
    sums = cluster_sums(np.column_stack([values, np.ones(len(values))]), clusters)
    estimates = (sums[:, :-1].sum(axis=0) / len(values)).tolist()
    if len(sums) < MIN_CLUSTERS:
        return [Mean(estimate, None, None) for estimate in estimates]
    totals = resample_sums(sums, draws, seed)
    drawn = totals[:, :-1] / totals[:, -1:]
    return [
        Mean(estimate, *percentile_interval(column))
        for estimate, column in zip(estimates, drawn.T, strict=True)
    ]
