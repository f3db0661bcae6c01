"""An effect averaged over repeated splits of one data set: how many runs, and how sure."""

import math

import numpy as np

from mlxscore.stats.bootstrap import Floats, draw_counts


def runs_needed(sd: float, pilots: int, xi: float) -> int:
    """Runs for two such averages to agree within `xi` 95% of the time (Ritzwoller and Romano).

    The pilots' sample SD is taken at its one-sided 90% upper bound.
    """
    from scipy.special import chdtri, ndtri

    variance = sd**2 * (pilots - 1) / chdtri(pilots - 1, 0.90)
    return math.ceil(float(2 * variance * (ndtri(0.975) / xi) ** 2))


def crossed_bootstrap(sums: Floats, sizes: Floats, draws: int, seed: int) -> Floats:
    """Draws of the mean over runs of the mean of each run's halves.

    `sums` and `sizes` are `[clusters, runs, halves]`: the total and the count of a cluster's rows
    in each half. Runs and clusters are drawn independently, and since the runs split the same
    data, one draw of clusters serves them all. No half may be empty to begin with.
    """
    clusters, runs, _ = sums.shape
    cluster_rng, run_rng = np.random.default_rng(seed).spawn(2)
    kept = np.empty(0)
    while len(kept) < draws:
        for counts in draw_counts(clusters, draws - len(kept), cluster_rng):
            drawn_runs = run_rng.integers(runs, size=(len(counts), runs, 1))
            totals, rows = (
                np.take_along_axis(np.tensordot(counts, each, 1), drawn_runs, axis=1)
                for each in (sums, sizes)
            )
            whole = rows.all(axis=(1, 2))  # a draw that empties a half is drawn again
            kept = np.append(kept, (totals[whole] / rows[whole]).mean(axis=(1, 2)))
    return kept
