import numpy as np
import pytest
from scipy.stats import ttest_1samp

from mlxscore.stats.jackknife import jackknife


def test_for_a_plain_mean_it_is_students_interval():
    values = np.random.default_rng(0).normal(size=12)
    expected = ttest_1samp(values, 0).confidence_interval()
    assert jackknife(np.divide, values, np.ones(12))[1:] == pytest.approx(tuple(expected))


def test_it_keeps_its_level_on_few_documents_of_unequal_length():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        sizes = rng.lognormal(8, 0.8, 12)
        _, low, high = jackknife(np.divide, sizes * rng.normal(3, 0.3, 12), sizes)
        covered += low < 3 < high
    assert covered / 2000 > 0.93
