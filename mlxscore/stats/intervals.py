"""Closed-form 95% intervals and tests for shares, on rows that nest in clusters."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from mlxscore.stats.bootstrap import MIN_CLUSTERS, Floats

Z = NormalDist().inv_cdf(0.975)
Interval = tuple[float, float] | tuple[None, None]
# Few events say little of how alike a cluster's rows are, so this many are added that all agree.
PRIOR_EVENTS = 0.25


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    """`n` may be an effective sample size, and so need not be whole."""
    centre = share + Z**2 / (2 * n)
    spread = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def share_interval(values: Floats, clusters: ArrayLike, weights: Floats | None = None) -> Interval:
    """Wilson's, at the effective size. Values between 0 and 1 vary less, so count as more."""
    if not (size := effective_size(values, clusters, weights)):
        return None, None
    share = float(np.average(values, weights=weights))
    at_most, lacking = share * (1 - share), np.average(values * (1 - values), weights=weights)
    added = PRIOR_EVENTS / size  # or values that happen to be alike would seem certain
    return wilson_interval(share, float(size * (at_most + added) / (at_most - lacking + added)))


def difference_interval(values: Floats, clusters: ArrayLike) -> Interval:
    """For the mean of paired differences in being right: Bonett and Price's, at the effective size.

    It adds one pair each way, so it has a width even where no pair differs.
    """
    if not (size := effective_size(values, clusters)):
        return None, None
    centre = float(values.mean()) * size / (size + 2)
    spread = Z * math.sqrt(((size * (values**2).mean() + 2) / (size + 2) - centre**2) / (size + 2))
    return centre - spread, centre + spread


def effective_size(
    values: Floats, clusters: ArrayLike, weights: Floats | None = None
) -> float | None:
    """How many independent rows would give the mean as surely. None with too few clusters."""
    from scipy.special import stdtrit

    labels, cluster_of_row = np.unique(clusters, return_inverse=True)
    if len(labels) < MIN_CLUSTERS:
        return None
    weights = np.ones(len(values)) if weights is None else weights / weights.mean()
    size = float(len(values) ** 2 / (weights**2).sum())
    if len(labels) == len(values):
        return size
    residuals = weights * (values - np.average(values, weights=weights))
    if_all_agree = (np.bincount(cluster_of_row, weights) ** 2).sum() / (weights**2).sum()
    added = PRIOR_EVENTS * if_all_agree
    between = (np.bincount(cluster_of_row, residuals) ** 2).sum() + added * if_all_agree
    design_effect = max(1, between / ((residuals**2).sum() + added))
    # The design effect is itself estimated from the clusters, which Student's t allows for.
    return float(size / design_effect / (stdtrit(len(labels) - 1, 0.975) / Z) ** 2)


def sign_test(first_only: int, second_only: int) -> float:
    """The exact two-sided p-value for discordant pairs that fall either way alike."""
    from scipy.stats import binomtest

    pairs = first_only + second_only
    return float(binomtest(first_only, pairs).pvalue) if pairs else 1.0


def holm(z: Floats) -> Floats:
    """Two-sided p-values for normal statistics, adjusted for their number. NaN stays NaN."""
    from scipy.special import ndtr

    p = 2 * ndtr(-np.abs(z))
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.asarray(np.minimum(adjusted, 1))


def detectable(error: Floats, level: float, power: float = 0.8) -> Floats:
    """The least true difference that a two-sided test at `level` detects with this power."""
    return (NormalDist().inv_cdf(1 - level / 2) + NormalDist().inv_cdf(power)) * error
