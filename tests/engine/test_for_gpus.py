"""What a GPU needs of the engine, on MLX's own layers: few shapes, no masks, little memory."""

import mlx.core as mx
import numpy as np
import polars as pl
import pytest
from mlx_lm.models import qwen2

from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine, Limits, attention, device, head, routes
from mlxscore.engine.batches import cut
from mlxscore.engine.tree import Paths, Tree
from mlxscore.reference import load_reference, reference_logprobs
from mlxscore.requests import Request
from tests.engine.trees import error_a_token, letter_requests, random_requests, shown


def narrow_model(**sizes):
    """So narrow that MLX's own matmuls are quick on a CPU."""
    mx.random.seed(0)
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "rms_norm_eps": 1e-5}
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "vocab_size": 64}
    model = qwen2.Model(qwen2.ModelArgs("qwen2", **heads | small | sizes))
    mx.eval(model.parameters())
    return model


def texts(*lengths):
    rng = np.random.default_rng(0)
    first = np.zeros(1, np.int32)
    return [Request(first, rng.integers(64, size=length, dtype=np.int32)) for length in lengths]


def peak_bytes(engine, requests):
    engine.score(requests[:1])
    mx.synchronize()
    mx.reset_peak_memory()
    held = mx.get_active_memory()
    engine.score(requests)
    return mx.get_peak_memory() - held


@pytest.fixture
def attended(monkeypatch):
    """The shapes of the queries and keys, and the mask, of each call that is computed."""
    calls, attend = [], mx.fast.scaled_dot_product_attention

    def record(q, k, v, *, mask=None, **options):
        calls.append((q.shape, k.shape, mask))
        return attend(q, k, v, mask=mask, **options)

    monkeypatch.setattr(mx.fast, "scaled_dot_product_attention", record)
    monkeypatch.setattr(attention, "_is_fused", lambda *_: True)
    return calls


def test_all_of_mmlu_takes_a_handful_of_shapes(data):
    items = pl.read_parquet(data / "mmlu/all/test-*").select("question", "choices").iter_rows()
    tree = Tree(Paths(letter_requests([shown(*item) for item in items])))
    shapes = [batch.mask.shape for batch in cut(tree, Limits(tokens=4096, few_shapes=True))]

    assert len(shapes) > 250
    assert len(set(shapes)) <= 6
    assert sum(rows * length for rows, length, _ in shapes) < 1.01 * len(tree)


def test_a_sweep_gives_attention_a_handful_of_shapes(attended):
    engine = Engine(narrow_model(), tuned=False, limits=Limits(tokens=256, few_shapes=True))
    attended.clear()
    batches = list(engine.stream(random_requests(0, count=150, longest=250, vocabulary=64)))
    assert len(batches) > 25
    assert len({(q, k) for q, k, _ in attended}) <= 3


def test_unbranched_text_goes_as_causal_chunks_of_few_shapes(attended):
    engine = Engine(narrow_model(), tuned=False, limits=Limits(tokens=512, few_shapes=True))
    requests = texts(1000, *range(130, 250, 10))
    engine.score(requests[:1])
    attended.clear()
    engine.score(requests)

    assert {mask for _, _, mask in attended} == {"causal"}
    # Rows, queries and keys: a row's keys are its own text so far, and no others.
    shapes = {(q[0], q[2], k[2]) for q, k, _ in attended}
    assert shapes == {(1, 512, 512), (1, 512, 1024), (2, 256, 256), (2, 192, 192)}


def test_the_probes_rows_reach_metals_main_attention_kernel(attended):
    Engine(narrow_model(), tuned=False).score(texts(20))
    computed = [q[2] for q, _, _ in attended if q[2] != 1]  # one token only shows the shapes
    assert len(computed) > 10
    assert min(computed) > 8


def test_the_host_never_waits_inside_a_batch_while_memory_allows(monkeypatch):
    engine, requests = Engine(narrow_model(), tuned=False), random_requests(0, vocabulary=64)
    monkeypatch.setattr(head, "LOGITS_AT_ONCE", 8 * 64)
    for name in ("eval", "synchronize"):
        monkeypatch.setattr(mx, name, lambda *_: pytest.fail("waited for the device"))
    assert len(engine.score(requests)) == len(requests)


def test_memory_holds_two_layers_however_many_layers_and_batches(monkeypatch):
    monkeypatch.setattr(device, "QUEUED_BYTES", 0)
    model = narrow_model(intermediate_size=1024, num_hidden_layers=12)
    engine = Engine(model, tuned=False, limits=Limits(tokens=128, few_shapes=True))
    a_layer = 3 * 128 * 1024 * 4  # the MLP's gate, its input, and their product
    for requests in (texts(100, 100, 100), random_requests(0, count=40, vocabulary=64)):
        assert peak_bytes(engine, requests) < 2.5 * a_layer


def test_work_is_queued_at_most_one_step_ahead_once_memory_is_short(monkeypatch):
    """A CPU frees memory as soon as it can, so the peak above cannot show this."""
    waited, steps = [], [mx.ones(8) * step for step in range(3)]
    monkeypatch.setattr(device, "QUEUED_BYTES", -(1 << 40))
    monkeypatch.setattr(mx, "eval", waited.append)
    pace = device.Pace()
    for step in steps:
        pace(step)
    assert [each[0][0].item() for each in waited[1:]] == [0, 1]


def test_a_long_prompt_never_holds_its_whole_score_matrix(monkeypatch):
    monkeypatch.setattr(device, "QUEUED_BYTES", 0)
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 1 << 16)
    engine = Engine(narrow_model(num_hidden_layers=1), tuned=False)
    assert peak_bytes(engine, texts(2048)) < 2 * 2048 * 2048 * 4 / 4  # a quarter of two heads


@pytest.mark.parametrize("tied", [True, False])
def test_a_16_bit_head_is_widened_a_block_at_a_time(monkeypatch, tied):
    model = narrow_model(hidden_size=64, vocab_size=1 << 15, tie_word_embeddings=tied)
    model.set_dtype(mx.bfloat16)
    mx.eval(model.parameters())
    whole = Engine(model, tuned=False).score(texts(2))
    monkeypatch.setattr(device, "QUEUED_BYTES", 0)
    monkeypatch.setattr(head, "WIDENED_AT_ONCE", 1 << 16)

    engine = Engine(model, tuned=False)
    assert peak_bytes(engine, texts(2)) < (1 << 15) * 64 * 4 / 4
    assert engine.score(texts(2))[0].logprob == pytest.approx(whole[0].logprob, abs=1e-5)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gemma3_text", {}),
        ("glm4", {"head_dim": 64, "partial_rotary_factor": 0.5}),  # turns neighbouring features
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
        ("qwen2", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0,
                                       "original_max_position_embeddings": 1024}}),
    ],
)  # fmt: skip
def test_precise_sines_and_attention_in_pieces_match_torch(tiny, monkeypatch, family, options):
    monkeypatch.setattr(routes, "on_gpu", lambda: True)
    monkeypatch.setattr(routes, "FAST_SINES_UP_TO", 0)
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 1 << 10)
    folder = tiny(family, **options)
    engine = Engine(load_model(resolve(folder)), tuned=False)
    monkeypatch.setattr(mx.fast, "rope", lambda *_, **__: pytest.fail("took the fast sines"))

    for requests in (random_requests(0, count=6), texts(70)):
        expected = reference_logprobs(load_reference(folder), requests)
        assert error_a_token(engine.score(requests), expected) < 5e-4
    assert ";" not in engine.route
