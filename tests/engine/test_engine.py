"""What the engine promises beyond parity."""

import gc

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
import torch
from mlx_lm.models import base, qwen2
from mlx_lm.tuner.trainer import grad_checkpoint
from mlx_lm.tuner.utils import linear_to_lora_layers

from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import (
    Engine,
    Limits,
    NonFiniteScore,
    as_tree,
    device,
    distinct_tokens,
    head,
    routes,
)
from mlxscore.engine import engine as engine_module
from mlxscore.reference import load_reference, reference_logprobs
from mlxscore.requests import Request
from tests.engine.trees import error_a_token, random_requests

SMALL = Limits(tokens=48, row_length=16)


def request(context, continuation):
    return Request(np.array(context, np.int32), np.array(continuation, np.int32))


@pytest.fixture
def model(tiny):
    return load_model(resolve(tiny("qwen2")))


def test_a_score_does_not_depend_on_its_batch(model):
    requests, engine = random_requests(0), Engine(model, limits=SMALL)
    alone = [engine.score([each])[0].logprob for each in requests]
    assert [s.logprob for s in engine.score(requests)] == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("pack", [True, False])
def test_a_stream_finishes_each_request_once_and_counts_its_tokens(model, pack):
    requests, engine = random_requests(1), Engine(model, pack=pack, limits=SMALL)
    batches = list(engine.stream(requests))
    assert len(batches) > 1
    assert sorted(np.concatenate([b.indices for b in batches])) == list(range(len(requests)))
    assert sum(batch.tokens for batch in batches) == distinct_tokens(requests)
    assert engine.score([]) == []


def test_queueing_a_batch_ahead_as_on_a_gpu_changes_nothing(model, monkeypatch):
    requests, engine = random_requests(2), Engine(model, tuned=False, limits=SMALL)
    in_step = engine.score(requests)
    monkeypatch.setattr(engine_module, "on_gpu", lambda: True)
    assert engine.score(requests) == in_step


def test_is_greedy_needs_every_token_to_be_the_most_likely(tiny, model):
    prompt = torch.tensor([[5, 6, 7]])
    ids = load_reference(tiny("qwen2")).generate(
        prompt, max_new_tokens=3, eos_token_id=-1, pad_token_id=-1
    )
    best = ids[0, 3:].tolist()
    scores = Engine(model).score(
        [request([5, 6, 7], tokens) for tokens in (best, [*best[:2], best[2] ^ 1])]
    )
    assert [score.is_greedy for score in scores] == [True, False]


@pytest.mark.parametrize("pack", [True, False])
def test_each_token_and_its_most_likely_rivals_match_torch(tiny, model, pack):
    requests, reference = random_requests(6, count=8), load_reference(tiny("qwen2"))
    scores = Engine(model, pack=pack, limits=SMALL).score_tokens(requests, top=3)
    for (context, continuation), score in zip(requests, scores, strict=True):
        with torch.no_grad():
            logits = reference(torch.tensor([[*context, *continuation[:-1]]])).logits
        expected = logits[0, len(context) - 1 :].log_softmax(-1)
        own = expected[range(len(continuation)), continuation.tolist()]
        assert score.logprobs == pytest.approx(own.numpy(), abs=5e-4)
        assert score.top_ids.tolist() == expected.topk(3).indices.tolist()
        assert score.top_logprobs == pytest.approx(expected.topk(3).values.numpy(), abs=5e-4)


@pytest.mark.parametrize("top", [1, 5, 1100])
def test_the_most_likely_tokens_are_found_in_any_block_of_the_vocabulary(top):
    logits = np.random.default_rng(0).normal(size=(3, 1100)).astype(np.float32) - 9
    logits[1, 300:304] += 5  # several in one block
    logits[2, -1] += 9  # in the block that is padded
    found = head._most_likely(mx.array(logits), top)
    assert found.tolist() == torch.from_numpy(logits).topk(top).indices.tolist()


def test_a_long_reference_never_holds_all_its_logits(tiny, model, monkeypatch):
    rows, normalise = [], head.normalise
    monkeypatch.setattr(head, "LOGITS_AT_ONCE", 8 * model.args.vocab_size)
    monkeypatch.setattr(routes, "normalise", lambda x: rows.append(len(x)) or normalise(x))
    long = [request([1], np.arange(100) + 5)]

    scores = Engine(model, tuned=False).score(long)
    assert max(rows) == 8
    assert error_a_token(scores, reference_logprobs(load_reference(tiny("qwen2")), long)) < 5e-4


@pytest.mark.parametrize("tuned", [True, False])
def test_the_head_tells_apart_logits_that_tie_in_16_bits(tuned):
    class Fixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = nn.Embedding(16, 2)
            self.model.weight = mx.ones((16, 2), mx.bfloat16)
            self.lm_head = nn.Linear(2, 16, bias=False)
            self.lm_head.weight = mx.array([[20, 0.01], [20, 0.05]] + [[0, 0]] * 14, mx.bfloat16)

        def __call__(self, tokens):
            return self.lm_head(self.model(tokens))

    first, second = Engine(Fixed(), tuned=tuned).score([request([2], [0]), request([2], [1])])
    assert second.logprob - first.logprob == pytest.approx(0.04, abs=1e-3)
    assert (first.is_greedy, second.is_greedy) == (False, True)


@pytest.mark.parametrize("tuned", [True, False])
def test_a_nan_is_blamed_on_its_own_request(tiny, tuned):
    model = load_model(resolve(tiny("llama")))
    model.model.embed_tokens.weight[299] = mx.nan
    requests = [request([4, token, 9], [3]) for token in (20, 21, 299, 300)]
    with pytest.raises(NonFiniteScore) as caught:
        Engine(model, tuned=tuned).score(requests)
    assert caught.value.index == 2


def test_the_model_and_mlx_lm_are_left_as_they_were(model):
    before = [(name, type(module)) for name, module in model.named_modules()]
    Engine(model, tuned=True).score(random_requests(0))
    assert [(name, type(module)) for name, module in model.named_modules()] == before
    assert qwen2.scaled_dot_product_attention is base.scaled_dot_product_attention


def test_memory_stays_flat_over_varying_shapes(model, monkeypatch):
    monkeypatch.setattr(device, "CACHE_BYTES", 1 << 20)
    engine, held = Engine(model), []
    for count in range(5, 120, 6):
        engine.score(random_requests(count, count))
        mx.synchronize()
        held.append(mx.get_active_memory() + mx.get_cache_memory())
    assert max(held) - held[0] < 2 << 20


def test_large_16_bit_logits_do_not_cost_the_float32_head(tiny):
    model = load_model(resolve(tiny("gpt2")), "bfloat16")
    body, table = model.model, model.model.wte
    # One feature adds hundreds to every logit, as in GPT-2, and changes no probability.
    table.weight[:, 0] = 1
    body.ln_f.weight[0], body.ln_f.bias[0] = 0, 300

    hidden = np.array(body(mx.array([[5, 6, 7]]))[0, -1].astype(mx.float32), np.float64)
    logits = torch.from_numpy(np.array(table.weight.astype(mx.float32)) @ hidden)
    engine = Engine(model, tuned=False)
    scores = engine.score([request([5, 6, 7], [token]) for token in range(20)])
    assert [s.logprob for s in scores] == pytest.approx(logits.log_softmax(0)[:20], abs=0.02)


def cache_limit():
    mx.set_cache_limit(limit := mx.set_cache_limit(0))
    return limit


def test_tf32_and_attention_are_changed_only_while_a_batch_is_computed(model, monkeypatch):
    def settings():
        return mx.config.get("MLX_ENABLE_TF32", 1), mx.fast.scaled_dot_product_attention

    inside, swiglu = [], qwen2.swiglu
    monkeypatch.setattr(qwen2, "swiglu", lambda *x: inside.append(settings()[0]) or swiglu(*x))
    with mx.config.scoped_update(MLX_ENABLE_TF32=1):
        before, engine = settings(), Engine(model, tuned=False, limits=SMALL)
        inside.clear()
        assert {settings() for _ in engine.stream(random_requests(0))} == {before}
    assert set(inside) == {0}


def test_the_cache_limit_is_put_back_however_a_call_ends(model):
    before, engine = cache_limit(), Engine(model, limits=SMALL)
    assert {cache_limit() for _ in engine.stream(random_requests(0))} == {device.CACHE_BYTES}
    assert cache_limit() == before != device.CACHE_BYTES

    next(engine.stream(random_requests(0)))
    assert cache_limit() == before

    model.model.norm.weight = mx.full(model.model.norm.weight.shape, mx.nan)
    with pytest.raises(NonFiniteScore) as kept:  # as a notebook keeps its last traceback
        engine.score(random_requests(0))
    assert kept.tb
    assert cache_limit() == before


def test_a_model_in_training_is_scored_as_it_stands_without_dropout(model, monkeypatch):
    requests, engine = random_requests(0), Engine(model)
    before = [s.logprob for s in engine.score(requests)]
    linear_to_lora_layers(model, 2, {"rank": 4, "scale": 2.0, "dropout": 0.5})
    layer = model.layers[0].mlp.up_proj
    layer.lora_b = mx.random.normal(layer.lora_b.shape, key=mx.random.key(0))
    expected = [s.logprob for s in Engine(model.eval(), pack=False).score(requests)]

    model.train()
    monkeypatch.setattr(qwen2.TransformerBlock, "__call__", qwen2.TransformerBlock.__call__)
    grad_checkpoint(model.layers[0])  # changes the class, which the line above puts back
    assert error_a_token(engine.score(requests), expected) < 1e-4
    assert error_a_token(engine.score(requests), before) > 0.01
    assert all(module.training for module in model.modules())


def test_dropping_an_engine_frees_the_weights_at_once(tiny):
    gc.collect()
    gc.disable()
    try:
        held, model = mx.get_active_memory(), load_model(resolve(tiny("qwen2")))
        weights = mx.get_active_memory() - held
        for fast in (False, True):
            for requests in (random_requests(0), random_requests(0, count=1)):
                Engine(model).score(requests, fast=fast)
        del model
        mx.synchronize()
        assert mx.get_active_memory() - held < weights / 10
    finally:
        gc.enable()


def test_a_route_that_fails_its_probe_is_named_and_the_next_one_shares(model, monkeypatch, caplog):
    monkeypatch.delattr(as_tree.TreeCache, "offset")
    engine, requests = Engine(model), random_requests(0)
    assert "in rows" in engine.route
    assert "the tree route raised AttributeError" in engine.route
    assert "the tree route raised AttributeError" in caplog.text
    plain = [s.logprob for s in Engine(model, pack=False).score(requests)]
    assert error_a_token(engine.score(requests), plain) < 1e-4


def test_the_probe_tells_a_wrong_mask_in_a_16_bit_model(tiny, monkeypatch):
    model = load_model(resolve(tiny("qwen2")), "bfloat16")
    assert "as a tree" in Engine(model).route
    mask = as_tree.Layout.mask
    monkeypatch.setattr(as_tree.Layout, "mask", lambda self, _: mask(self, 24))
    assert "the tree route differs" in Engine(model).route


def test_the_probe_leaves_out_the_middle_mlps_and_scoring_does_not(tiny, monkeypatch):
    folder, requests = tiny("qwen2", num_hidden_layers=7), random_requests(0, count=5)
    model, ran, call = load_model(resolve(folder)), set(), qwen2.MLP.__call__
    numbers = {id(layer.mlp.up_proj.weight): n for n, layer in enumerate(model.layers)}

    def watched(mlp, x):
        ran.add(numbers[id(mlp.up_proj.weight)] if x.shape[:2] != (1, 1) else 0)
        return call(mlp, x)

    monkeypatch.setattr(qwen2.MLP, "__call__", watched)
    engine = Engine(model, tuned=False)
    assert ran == {0, 1, 2, 6}
    expected = reference_logprobs(load_reference(folder), requests)
    assert error_a_token(engine.score(requests), expected) < 5e-4

    mask = as_tree.Layout.mask
    monkeypatch.setattr(as_tree.Layout, "mask", lambda self, _: mask(self, 24))
    assert "the tree route differs" in Engine(model, tuned=False).route
