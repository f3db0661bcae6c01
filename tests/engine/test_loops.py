"""The compiled loops at the edges that random models do not reach."""

import numpy as np
import torch

from mlxscore.engine.cpu import loops


def test_swiglu_matches_torch_from_far_below_zero_to_far_above():
    gates = np.concatenate([np.linspace(-120, 120, 50_001), [-1e9, 1e30]], dtype=np.float32)[None]
    out = np.empty_like(gates)
    loops.swiglu(gates, np.ones_like(gates), out)
    expected = torch.nn.functional.silu(torch.from_numpy(gates).double()).numpy()
    np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-25)


def test_a_nan_or_an_infinite_logit_is_not_swallowed():
    for bad in (np.nan, np.inf):
        logits = np.array([1, bad, 2] * 9, np.float32)
        assert np.isnan(loops.sum_of_exponentials(logits, logits.max()))
    assert loops.sum_of_exponentials(np.array([-np.inf, 3], np.float32), np.float32(3)) == 1
