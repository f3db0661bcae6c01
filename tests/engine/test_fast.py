"""Fast precision: in MLX's own float16, and emulated around the tuned kernels."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten

from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine, device
from mlxscore.engine.cpu.pointwise import to_float16_values
from mlxscore.reference import load_reference, reference_logprobs
from tests.engine.trees import error_a_token, random_requests

both_ways = pytest.mark.parametrize("tuned", [True, False], ids=["emulated", "float16"])
EXPERTS = {"head_dim": 64, "num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


@both_ways
@pytest.mark.parametrize(("family", "options"), [("qwen2", {}), ("qwen3_moe", EXPERTS)])
def test_one_model_runs_fast_or_exactly_by_turns(tiny, family, options, tuned):
    folder, requests = tiny(family, dtype="bfloat16", **options), random_requests(0, count=8)
    model = load_model(resolve(folder))
    engine = Engine(model, tuned=tuned)
    expected = reference_logprobs(load_reference(folder), requests)

    assert 1e-4 < error_a_token(engine.score(requests, fast=True), expected) < 0.02
    assert error_a_token(engine.score(requests), expected) < 1e-4
    assert {each.dtype for _, each in tree_flatten(model.parameters())} == {mx.float32}


@pytest.mark.parametrize("bits", [None, 8])
def test_matmuls_and_attention_get_float16_and_the_rest_float32(tiny, monkeypatch, bits):
    model, seen = load_model(resolve(tiny("qwen2"))), set()
    if bits:
        nn.quantize(model, 32, bits)
    engine = Engine(model, tuned=False)
    linear = type(model.layers[0].mlp.up_proj)

    def spy(owner, name):
        original = getattr(owner, name)

        def call(*args, **kwargs):
            result = original(*args, **kwargs)
            seen.add((name, result.dtype))
            return result

        monkeypatch.setattr(owner, name, call)

    spy(linear, "__call__")
    spy(mx.fast, "scaled_dot_product_attention")
    spy(mx.fast, "rms_norm")
    spy(type(model.model.embed_tokens), "as_linear")
    engine.score(random_requests(0), fast=True)
    assert dict(seen) == {
        "__call__": mx.float16,
        "scaled_dot_product_attention": mx.float16,
        "rms_norm": mx.float32,
        "as_linear": mx.float32,
    }
    assert len(seen) == 4


@both_ways
def test_an_overflow_is_not_finite_even_where_a_sigmoid_would_hide_it(tuned):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.gate = nn.Embedding(64, 2), nn.Linear(2, 64, bias=False)
            self.embedding.weight = mx.array([[70_000.0, 0.0]] * 64)
            self.gate.weight = mx.stack([mx.linspace(1e-5, 2e-5, 64), mx.zeros(64)], 1)

        def __call__(self, tokens):
            return mx.sigmoid(self.gate(self.embedding(tokens)))

    engine, requests = Engine(Gated(), tuned=tuned), random_requests(0, count=3, vocabulary=64)
    assert np.isfinite([s.logprob for s in engine.score(requests)]).all()
    assert np.isnan([s.logprob for s in engine.score(requests, fast=True)]).all()


def test_the_emulation_rounds_as_numpy_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000) * 2.0 ** rng.integers(-28, 20, 20_000)
    x = np.append(x, [0, 65504, 65519, 65520, 2049, 2051, 3e38, np.inf, np.nan]).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    expected[np.isinf(expected)] = np.nan
    np.testing.assert_array_equal(to_float16_values(mx.array(x)), expected)


@pytest.mark.parametrize(
    ("gpu", "architecture", "pays"),
    [(False, None, False), (True, None, True), (True, "g16s", False), (True, "g17g", True)],
    ids=["CPU", "CUDA", "M4", "M5"],
)
def test_fast_pays_only_with_matrix_units(tiny, monkeypatch, gpu, architecture, pays):
    engine = Engine(load_model(resolve(tiny("qwen2"))))
    monkeypatch.setattr(device, "on_gpu", lambda: gpu)
    monkeypatch.setattr(mx.metal, "is_available", lambda: architecture is not None)
    monkeypatch.setattr(mx, "device_info", lambda: {"architecture": f"applegpu_{architecture}"})
    assert engine.fast_pays == pays
