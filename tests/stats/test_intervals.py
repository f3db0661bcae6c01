import numpy as np
import pytest
from scipy.stats import binomtest

from mlxscore.stats.bootstrap import cluster_sums, draw_counts, resample_sums
from mlxscore.stats.intervals import design_effect, sign_test, wilson_interval


def test_wilson_matches_the_published_interval():
    expected = (0.7094297572792087, 0.7790709860495938)
    assert wilson_interval(446 / 598, 598) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(("b", "c"), [(0, 5), (7, 7), (3, 12), (2500, 2300)])
def test_sign_test_matches_scipy(b, c):
    assert sign_test(b, c) == pytest.approx(binomtest(b, b + c).pvalue, rel=1e-9)


def test_design_effect_is_the_size_of_clusters_whose_rows_agree():
    hits = np.array([1.0, 0, 1, 1, 0])
    assert design_effect(hits, np.ones(5)) == 1
    assert design_effect(3 * hits, np.full(5, 3.0)) == 3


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
