"""Closed-form 95% intervals and tests for proportions."""

import math
from statistics import NormalDist

from mlxscore.stats.bootstrap import Floats

Z = NormalDist().inv_cdf(0.975)


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    """`n` may be an effective sample size, and so need not be whole."""
    centre = share + Z**2 / (2 * n)
    spread = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def design_effect(hits: Floats, sizes: Floats) -> float:
    """How many times clustering multiplies the variance of a share, given each cluster's counts."""
    n, total = sizes.sum(), hits.sum()
    if total in (0, n):
        # No variance to compare, so allow for clusters whose rows always agree.
        return float((sizes**2).sum() / n)
    return float(((n * hits - total * sizes) ** 2).sum() / (n * total * (n - total)))


def paired_interval(first_only: int, second_only: int, n: int) -> tuple[float, float]:
    """Wald's interval for a difference of two shares on the same `n` pairs."""
    difference = first_only - second_only
    spread = Z * math.sqrt(first_only + second_only - difference**2 / n)
    return (difference - spread) / n, (difference + spread) / n


def sign_test(first_only: int, second_only: int) -> float:
    """The exact two-sided p-value for discordant pairs that fall either way alike."""
    n = first_only + second_only
    tail, ways = 0, 1
    for count in range(min(first_only, second_only) + 1):
        tail += ways
        ways = ways * (n - count) // (count + 1)
    return min(1.0, 2 * tail / (1 << n))
