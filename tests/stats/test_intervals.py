import numpy as np
import pytest
from scipy.stats import binomtest, norm, t

from mlxscore.stats.bootstrap import MIN_CLUSTERS, cluster_sums, draw_counts, resample_sums
from mlxscore.stats.intervals import (
    difference_interval,
    effective_size,
    share_interval,
    sign_test,
    wilson_interval,
)


def test_wilson_matches_the_published_interval():
    expected = (0.7094297572792087, 0.7790709860495938)
    assert wilson_interval(446 / 598, 598) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(("b", "c"), [(0, 5), (7, 7), (3, 12), (2500, 2300)])
def test_sign_test_matches_scipy(b, c):
    assert sign_test(b, c) == pytest.approx(binomtest(b, b + c).pvalue, rel=1e-9)


def test_clusters_whose_rows_agree_count_once_each_with_students_allowance():
    hits = np.arange(50) % 5 < 3
    assert effective_size(hits, np.arange(50)) == 50
    allowance = (t.ppf(0.975, 49) / norm.ppf(0.975)) ** 2
    assert effective_size(hits.repeat(4), np.arange(200) // 4) == pytest.approx(50 / allowance)
    assert effective_size(hits, np.arange(50) % 9) is None


def test_a_difference_matches_bonett_and_prices_formula():
    first, second = (26 + 1) / (100 + 2), (4 + 1) / (100 + 2)
    spread = norm.ppf(0.975) * np.sqrt((first + second - (first - second) ** 2) / 102)
    found = difference_interval(np.repeat([1.0, -1, 0], [26, 4, 70]), np.arange(100))
    assert found == pytest.approx((first - second - spread, first - second + spread))


@pytest.mark.parametrize("per_passage", [1, 2, 10])
@pytest.mark.parametrize("accuracy", [0.25, 0.6, 0.97])
@pytest.mark.parametrize("n", [24, 100, 600])
def test_cells_and_paired_differences_cover_the_truth(n, accuracy, per_passage):
    """Passages differ in how hard they are, and in how well they are translated."""
    rng, runs, clusters = np.random.default_rng(0), 2000, np.arange(n) // per_passage
    if clusters[-1] + 1 < MIN_CLUSTERS:
        assert share_interval(np.ones(n), clusters) == (None, None)
        return
    truths = np.array([accuracy, accuracy - 0.05])
    passage = rng.normal(size=(runs, 1, n)) + rng.normal(size=(runs, 2, n))
    item = rng.normal(size=(runs, 1, n)) + rng.normal(size=(runs, 2, n))
    right = (passage[..., clusters] + item) / 2 < norm.ppf(truths)[:, None]
    cells = np.array([share_interval(run[0], clusters) for run in right.astype(float)])
    gaps = np.array([difference_interval(run[0] - run[1], clusters) for run in right.astype(float)])
    for (low, high), truth in ((cells.T, accuracy), (gaps.T, 0.05)):
        assert ((low <= truth) & (truth <= high)).mean() >= 0.93
        # Not by being vague: the width is near the estimate's true spread, but for a few clusters.
        assert (high - low).mean() < 4.4 * ((low + high) / 2).std() + 4 / clusters[-1]


@pytest.mark.parametrize("n", [24, 100, 600])
@pytest.mark.parametrize("shape", [(0.3, 0.4), (0.1, 1.5), (4, 4)])
def test_a_mean_of_shares_is_covered_by_an_interval_that_follows_their_spread(n, shape):
    draws = np.random.default_rng(0).beta(*shape, (1000, n))
    low, high = np.array([share_interval(each, np.arange(n)) for each in draws]).T
    truth = shape[0] / sum(shape)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    if n == 600:
        assert np.mean(high - low) == pytest.approx(2 * 1.96 * draws.std() / n**0.5, rel=0.1)


def test_a_drawn_cluster_brings_all_of_its_rows():
    sums = cluster_sums([[1, 10], [1, 0], [1, 10], [1, 0]], ["b", "a", "b", "a"])
    assert sums.tolist() == [[2, 0], [2, 20]]
    totals = resample_sums(sums, 4000, seed=0)
    values, counts = np.unique(totals[:, 1], return_counts=True)
    assert values.tolist() == [0, 20, 40]
    assert counts / 4000 == pytest.approx([0.25, 0.5, 0.25], abs=0.025)


def test_many_clusters_are_drawn_in_bounded_blocks():
    blocks = [(b.nbytes, b.sum(axis=1)) for b in draw_counts(14_000, 400, np.random.default_rng(0))]
    assert max(size for size, _ in blocks) <= 2**24
    assert np.concatenate([taken for _, taken in blocks]).tolist() == [14_000] * 400
