"""Each tuned kernel against the function that it stands in for, and the swap itself."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx_lm.models import gated_delta, gpt2, mla, switch_layers
from threadpoolctl import threadpool_info

from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine, cpu
from mlxscore.engine.cpu import matmul, mlp, workers
from mlxscore.gelu_mlp import GeluMLP
from mlxscore.scorer.generation import Generation, generate
from tests.engine.trees import random_requests

EXPERTS = {"head_dim": 64, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


def normal(*shape):
    return mx.random.normal(shape)


def on(function, *args, **kwargs):
    return lambda: function(*args, **kwargs)


def quantised(layer, **packing):
    return layer.to_quantized(**{"group_size": 32, "bits": 4} | packing)


def narrow(layer):
    layer.set_dtype(mx.bfloat16)
    return layer


def rope(dims=16, traditional=False, base=500.0, scale=1.0, offset=3, **more):
    x = normal(2, 3, 5, 16)
    settings = {"traditional": traditional, "base": base, "scale": scale, "offset": offset}
    return lambda: mx.fast.rope(x, dims, **settings, **more)


def attention(queries=40, **more):
    q, k, v = normal(2, 4, queries, 16), normal(2, 2, 50, 16), normal(2, 2, 50, 8)
    return lambda: mx.fast.scaled_dot_product_attention(q, k, v, scale=0.3, **more)


def experts(tokens, change=lambda layer: layer):
    layer = switch_layers.SwitchGLU(64, 32, 5, bias=True)
    for name in ("gate_proj", "up_proj", "down_proj"):
        layer[name] = change(layer[name])
    return on(layer, normal(2, tokens, 64), mx.random.randint(0, 4, (2, tokens, 2)))


def delta_rule(mask=None):
    q, k, v = normal(2, 9, 2, 16) / 4, normal(2, 9, 2, 16) / 4, normal(2, 9, 4, 8)
    decay, beta = mx.random.uniform(shape=(2, 2, 9, 4))
    state = normal(2, 4, 8, 16)

    def run():
        y, final = gated_delta.gated_delta_ops(q, k, v, decay, beta, state, mask)
        y = y if mask is None else y * mask[..., None, None]  # padding's outputs mean nothing
        return mx.concatenate([y.flatten(), final.flatten()])

    return run


def gated_mlp(kind):
    sizes = SimpleNamespace(hidden_size=32, intermediate_size=48, mlp_bias=False)
    layer = kind(32, 48) if kind.__module__.split(".")[-1].startswith("qwen") else kind(sizes)
    return on(layer, 30 * normal(2, 5, 32))  # large, so that any clamping would show


def cases():
    mx.random.seed(0)
    x, wide = normal(2, 70, 64), mx.linspace(-30, 30, 6000).reshape(3, -1)
    weight, bias = normal(64), normal(64)
    yield "linear", on(nn.Linear(64, 90), x)
    yield "linear, few tokens", on(nn.Linear(64, 90, bias=False), x[0, :3])
    yield "linear, narrow", on(narrow(nn.Linear(64, 90)), x)
    yield "tied head", on(nn.Embedding(90, 64).as_linear, x)
    yield "by head", on(mla.MultiLinear(64, 8, 3), x[:, None])
    for bits in (2, 3, 4, 5, 6, 8):
        yield f"{bits} bits", on(quantised(nn.Linear(64, 90), bits=bits), x)
    yield "mxfp4", on(quantised(nn.Linear(64, 90), mode="mxfp4"), x)
    for tokens in (3, 40):  # mlx-lm sorts many tokens by expert
        yield f"experts, {tokens}", experts(tokens)
        yield f"experts, {tokens}, narrow", experts(tokens, narrow)
        yield f"experts, {tokens}, 4 bits", experts(tokens, quantised)
    for mask in (
        None,
        "causal",
        normal(2, 1, 40, 50) > 0,
        normal(2, 4, 40, 50) > 0,
        normal(40, 50),
    ):
        yield f"attention, {getattr(mask, 'shape', mask)}", attention(mask=mask)
    yield "attention, a step of generation", attention(1, mask=normal(2, 1, 1, 50) > 0)
    yield "attention, sinks", attention(mask="causal", sinks=3 * normal(4))
    yield "rope", rope(scale=0.25)
    yield "rope, partial", rope(dims=4)
    yield "rope, adjacent", rope(dims=12, traditional=True)
    yield "rope, left padding", rope(offset=mx.array([-3, 60]))
    yield "rope, given periods", rope(base=None, freqs=mx.array([1, 3, 9, 20] + [np.inf] * 4))
    yield "rms norm", lambda: mx.fast.rms_norm(x, weight, 0.1) + mx.fast.rms_norm(x, None, 0.1)
    yield "layer norm", lambda: mx.fast.layer_norm(x + 9, weight, bias, 0.1)
    yield "layer norm, bare", lambda: mx.fast.layer_norm(x, None, None, 0.1)
    yield "rows", lambda: x.swapaxes(0, 1)[mx.arange(-70, 70).reshape(2, -1)]
    yield "rows, contiguous", lambda: x[mx.array([[1, -2], [0, 1]])]
    yield "logsumexp", lambda: mx.logsumexp(wide * 9, axis=-1, keepdims=True)
    yield "softmax", lambda: mx.softmax(wide * 9, axis=-1, precise=True)
    for owner, names in ((mx, ("exp", "tanh", "sigmoid")), (nn, ("silu", "gelu", "gelu_approx"))):
        for name in names:
            yield name, lambda owner=owner, name=name: getattr(owner, name)(wide)
    for form in ("none", "tanh"):
        yield f"GELU, {form}", on(nn.GELU(form), wide)
    yield "delta rule", delta_rule()
    yield "delta rule, padded", delta_rule(mx.arange(9) >= mx.array([[0], [4]]))
    for kind in mlp.LAYERS:
        yield kind.__module__, gated_mlp(kind)
    yield "gpt2's MLP", on(gpt2.MLP(SimpleNamespace(n_embd=64)), 3 * x)
    for exact in (True, False):
        layer = gpt2.MLP(SimpleNamespace(n_embd=64))
        layer.__class__, layer.first, layer.second, layer.exact = GeluMLP, "c_fc", "c_proj", exact
        yield f"GELU MLP, exact: {exact}", on(layer, 3 * x)


CASES = dict(cases())


@pytest.fixture
def originals_called(monkeypatch):
    """The names of the functions that ran on MLX's own code though they have a kernel."""
    called = set()

    def takes_rows(x, index):
        is_gather = isinstance(index, mx.array) and x.ndim > 1
        return is_gather and x.dtype == mx.float32 and x.size and index.size

    def watched(name, original):
        def call(*args, **kwargs):
            if cpu._wanted.get() and (name != "__getitem__" or takes_rows(*args)):
                called.add(name)
            return original(*args, **kwargs)

        return call

    for owner, name, _ in cpu.KERNELS:
        monkeypatch.setattr(owner, name, watched(name, getattr(owner, name)))
    return called


@pytest.mark.parametrize("case", CASES)
def test_a_kernel_gives_what_mlx_gives(case, originals_called, monkeypatch):
    monkeypatch.setattr(matmul, "WIDENED_FLOATS", 64 * 50)
    monkeypatch.setattr(workers, "SMALL_FLOATS", 0)
    with cpu.tuned_kernels():
        ours = CASES[case]()
    mx.disable_compile()  # compiling would take a second for each activation
    try:
        theirs = CASES[case]()
    finally:
        mx.enable_compile()

    assert not originals_called
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    typical = np.median(np.abs(np.array(theirs)))
    np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5 * max(typical, 0.1))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("gemma3_text", {}),
        ("gpt2", {}),
        ("gpt_neox", {"intermediate_size": 512}),
        ("qwen3_moe", EXPERTS),
    ],
)
@pytest.mark.parametrize("bits", [None, 4])
def test_a_model_runs_on_the_kernels_alone(tiny, family, options, bits, originals_called):
    model = load_model(resolve(tiny(family, **options)))
    if bits:
        nn.quantize(model, group_size=32, bits=bits)
    engine = Engine(model, tuned=True)
    originals_called.clear()  # the engine first looks at shapes, and computes nothing
    engine.score(random_requests(0, count=4))
    list(generate(engine, [Generation(np.arange(5, 9), 2)], ()))

    # A quantised MLP runs its own `__call__`, on the separate kernels.
    assert originals_called <= ({"__call__"} if bits else set())


def test_the_engine_swaps_the_kernels_in_for_each_batch(tiny, monkeypatch):
    model, swapped = load_model(resolve(tiny("llama"))), []
    norm = nn.RMSNorm.__call__
    monkeypatch.setattr(
        nn.RMSNorm, "__call__", lambda *args: swapped.append(cpu._wanted.get()) or norm(*args)
    )
    engine = Engine(model, tuned=True)
    swapped.clear()
    for _ in engine.stream(random_requests(0)):
        assert not cpu._wanted.get()
    for _ in generate(engine, [Generation(np.arange(5, 9), 2)], ()):
        assert not cpu._wanted.get()
    assert set(swapped) == {True}


@pytest.mark.parametrize("compiling", [True, False])
def test_everything_is_put_back_even_after_an_error(compiling):
    def process():
        functions = [getattr(owner, name) for owner, name, _ in cpu.KERNELS]
        return functions, cpu._compiles(), threadpool_info()

    try:
        if not compiling:
            mx.disable_compile()
        before = process()
        with pytest.raises(KeyboardInterrupt), cpu.tuned_kernels():
            raise KeyboardInterrupt
        assert process() == before
        assert cpu._compiles() == compiling
    finally:
        mx.enable_compile()


def test_another_thread_keeps_its_gradients():
    def gradient():
        return mx.grad(lambda x: (x @ mx.ones((2, 3))).sum())(mx.ones((1, 2))).tolist()

    with cpu.tuned_kernels(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(gradient).result() == [[3, 3]]
