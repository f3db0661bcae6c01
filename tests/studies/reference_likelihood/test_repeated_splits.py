import numpy as np
import pytest
from scipy import stats

from mlxscore.stats.means import clustered_means
from mlxscore.stats.repeated_splits import crossed_bootstrap, runs_needed


@pytest.mark.parametrize(
    ("sd", "pilots", "xi"), [(0.0128, 24, 0.01), (0.03, 10, 0.01), (1, 2, 0.3)]
)
def test_runs_needed_follows_the_formula(sd, pilots, xi):
    upper = sd * np.sqrt((pilots - 1) / stats.chi2.ppf(0.10, pilots - 1))
    assert runs_needed(sd, pilots, xi) == np.ceil(2 * upper**2 * (stats.norm.ppf(0.975) / xi) ** 2)


def test_clustered_means_match_scipy_resampling_whole_clusters():
    rng = np.random.default_rng(0)
    clusters = rng.integers(40, size=300)
    values = rng.normal(size=40)[clusters] + rng.normal(scale=0.2, size=300)
    sums, sizes = np.bincount(clusters, values), np.bincount(clusters)
    expected = stats.bootstrap(
        (sums, sizes),
        lambda s, n, axis: s.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        rng=rng,
    ).confidence_interval
    (mean,) = clustered_means(values[:, None], clusters, 10_000, seed=1)
    assert mean.estimate == pytest.approx(values.mean())
    assert (mean.low, mean.high) == pytest.approx(expected, abs=0.02)


def test_nine_clusters_give_no_interval_and_ten_do():
    assert clustered_means(np.ones((9, 1)), np.arange(9), 1000, 0) == [(1, None, None)]
    assert clustered_means(np.ones((10, 1)), np.arange(10), 1000, 0) == [(1, 1, 1)]


def halves(clusters, runs, rng):
    """One row per cluster, in a random half of each run."""
    in_b = rng.permuted(np.tile(np.arange(clusters) % 2, (runs, 1)), axis=1).T
    return np.stack([1.0 - in_b, in_b], axis=-1)


@pytest.mark.parametrize(("run_sd", "cluster_sd"), [(1, 0), (0, 1), (0.2, 1)])
def test_crossed_draws_carry_both_variances_and_runs_do_not_shrink_that_of_clusters(
    run_sd, cluster_sd
):
    rng = np.random.default_rng(0)
    by_cluster, by_run = cluster_sd * rng.normal(size=200), run_sd * rng.normal(size=12)
    sizes = halves(200, 12, rng)
    sums = sizes * np.add.outer(by_cluster, by_run)[..., None]
    drawn = crossed_bootstrap(sums, sizes, 4000, seed=0)
    assert drawn.std() == pytest.approx(np.sqrt(by_cluster.var() / 200 + by_run.var() / 12), 0.05)


def test_a_draw_that_empties_a_half_is_drawn_again():
    sizes = np.array([[[1.0, 0.0]], [[0.0, 1.0]]])  # every other draw misses one cluster
    assert crossed_bootstrap(sizes * [1, 4], sizes, 500, seed=0).tolist() == [2.5] * 500
