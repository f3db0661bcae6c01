"""The cluster bootstrap: a drawn cluster brings all of its rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

MIN_CLUSTERS = 10  # with fewer, a percentile interval is far too narrow
_BLOCK_SIZE = 1 << 21  # draws times clusters held at once


def cluster_sums(values: ArrayLike, clusters: ArrayLike) -> Floats:
    """Sum `[rows, columns]` into `[clusters, columns]`, in the sorted order of the labels."""
    labels, cluster_of_row = np.unique(clusters, return_inverse=True)
    rows = np.asarray(values, dtype=np.float64)
    sums = np.zeros((len(labels), *rows.shape[1:]))
    np.add.at(sums, cluster_of_row, rows)
    return sums


def draw_counts(clusters: int, draws: int, rng: np.random.Generator) -> Iterator[Floats]:
    """How often each draw takes each cluster, as blocks of `[some draws, clusters]`."""
    step = max(1, _BLOCK_SIZE // clusters)
    for start in range(0, draws, step):
        block = min(step, draws - start)
        taken = rng.integers(clusters, size=(block, clusters))
        taken += clusters * np.arange(block)[:, None]
        counts = np.bincount(taken.ravel(), minlength=block * clusters)
        yield counts.reshape(block, clusters).astype(np.float64)


def resample_sums(sums: Floats, draws: int, seed: int) -> Floats:
    """Each column's total in each draw, `[draws, columns]`. All columns share the draws.

    A mean is a ratio of two columns, one of them counting the rows.
    """
    blocks = draw_counts(len(sums), draws, np.random.default_rng(seed))
    return np.concatenate([counts @ sums for counts in blocks])


def percentile_interval(statistic: Floats, level: float = 0.95) -> tuple[float, float]:
    """The central interval of a statistic's draws."""
    low, high = np.quantile(statistic, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)
