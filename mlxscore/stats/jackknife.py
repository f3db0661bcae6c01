"""Intervals for any smooth function of totals, by leaving out one cluster at a time."""

from collections.abc import Callable

import numpy as np

from mlxscore.stats.bootstrap import MIN_CLUSTERS, Floats
from mlxscore.stats.means import Mean


def jackknife(
    statistic: Callable[..., Floats], values: Floats, sizes: Floats, *more: Floats
) -> Mean:
    """`statistic` of the totals of the arrays, which have an entry a cluster, with a 95% interval.

    Clusters of unequal `sizes` tell less of the variance, so Student's t counts them as fewer.
    """
    from scipy.special import stdtrit

    sums = values, sizes, *more
    estimate, clusters = float(statistic(*(each.sum() for each in sums))), len(sizes)
    if clusters < MIN_CLUSTERS:
        return Mean(estimate, None, None)
    without_one = statistic(*(each.sum() - each for each in sums))
    freedom = max(1, sizes.sum() ** 2 / (sizes**2).sum() - 1)
    margin = float(stdtrit(freedom, 0.975) * np.sqrt((clusters - 1) * without_one.var()))
    return Mean(estimate, estimate - margin, estimate + margin)
