"""The engine against torch, with the tuned CPU kernels on, and off as on a Mac."""

import json
from functools import cache

import mlx.core as mx
import numpy as np
import pytest
import torch

import mlxscore
from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine, Limits, cpu, head
from mlxscore.reference import load_reference, reference_logprobs
from mlxscore.requests import Encoding, Prompt
from mlxscore.scorer.generation import Generation, generate
from tests.engine.trees import error_a_token, random_requests

TOLERANCE = 5e-4
PACKED = ["qwen2", "llama", "qwen3", "gemma3_text", "gpt2"]
both_ways = pytest.mark.parametrize("tuned", [True, False], ids=["tuned", "stock"])


@cache
def network(folder):
    return load_model(resolve(folder))


@both_ways
@pytest.mark.parametrize("family", PACKED)
def test_tiny_models_match_torch(tiny, family, tuned):
    requests = random_requests(1)
    engine = Engine(network(tiny(family)), tuned=tuned, limits=Limits(tokens=60, row_length=16))
    expected = reference_logprobs(load_reference(tiny(family)), requests)

    assert "as a tree" in engine.route
    assert error_a_token(engine.score(requests), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "options", "route"),
    [
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "tree"),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}, "tree"),
        ("qwen2", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0,
                                       "original_max_position_embeddings": 1024}}, "tree"),
        ("gemma2", {"head_dim": 32, "num_attention_heads": 4, "num_key_value_heads": 2,
                    "final_logit_softcapping": 3.0}, "rows"),
        ("granite", {"logits_scaling": 4.0}, "tree"),
        ("phi3", {"partial_rotary_factor": 0.5}, "tree"),
        ("qwen3_moe", {"head_dim": 64, "num_experts": 4, "num_experts_per_tok": 2,
                       "moe_intermediate_size": 32}, "tree"),
        ("mamba", {"state_size": 4}, "rows"),
    ],
)  # fmt: skip
def test_unusual_models_find_a_route_that_matches_torch(tiny, family, options, route):
    folder, requests = tiny(family, **options), random_requests(2, count=8)
    engine = Engine(network(folder), limits=Limits(tokens=32, row_length=16))
    expected = reference_logprobs(load_reference(folder), requests)

    assert route in engine.route
    assert error_a_token(engine.score(requests), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("cohere2", {"num_hidden_layers": 4, "sliding_window": 24}),
        ("ministral3", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0,
                                            "original_max_position_embeddings": 24,
                                            "llama_4_scaling_beta": 0.5, "rope_theta": 500.0}}),
    ],
)  # fmt: skip
def test_what_begins_deeper_than_the_probe_reaches_matches_torch(tiny, family, options):
    folder, requests = tiny(family, head_dim=64, **options), random_requests(5, 8, longest=120)
    engine = Engine(network(folder), limits=Limits(tokens=70, row_length=16))
    expected = reference_logprobs(load_reference(folder), requests)

    assert max(len(context) for context, _ in requests) > 24
    assert error_a_token(engine.score(requests), expected) < TOLERANCE


def test_the_tiny_models_notice_a_wrong_position(tiny):
    """Or the tests above could not fail."""
    reference = load_reference(tiny("qwen2"))
    ids = torch.arange(10, 30)[None]
    right, wrong = (
        reference(ids, position_ids=positions[None]).logits[0, -1].log_softmax(-1)
        for positions in (torch.arange(20), torch.arange(20) + (torch.arange(20) > 17))
    )
    assert (right - wrong).abs().median() > 20 * TOLERANCE


@both_ways
@pytest.mark.parametrize("seed", range(12))
def test_packed_equals_plain_whatever_the_tree_batch_and_order(tiny, seed, tuned):
    rng = np.random.default_rng(seed)
    model = network(tiny(PACKED[seed % len(PACKED)]))
    requests = random_requests(seed, count=rng.integers(1, 20))
    limits = Limits(tokens=int(rng.integers(5, 150)), row_length=int(rng.integers(1, 70)))
    order = rng.permutation(len(requests))

    plain = Engine(model, pack=False, tuned=tuned).score(requests)
    packed = Engine(model, tuned=tuned, limits=limits).score([requests[i] for i in order])
    assert error_a_token(packed, [plain[i].logprob for i in order]) < 1e-4
    assert [score.is_greedy for score in packed] == [plain[i].is_greedy for i in order]


def belebele_prompts(data):
    rows = (data / "belebele/data/eng_Latn.jsonl").read_text().splitlines()[:1]
    prompts = []
    for item in map(json.loads, rows):
        for order in range(4):
            lines = [f"{'ABCD'[s]}. {item[f'mc_answer{(s + order) % 4 + 1}']}" for s in range(4)]
            context = "\n".join([item["flores_passage"], item["question"], *lines, "Answer:"])
            prompts.append(Prompt("", context, (" A", " B", " C", " D", f" {lines[1]}")))
    return prompts


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"])
def test_real_models_match_torch_on_real_items(data, model):
    scorer = mlxscore.load(model)
    prompts = belebele_prompts(data)
    requests = scorer.model.encode(prompts, Encoding())
    expected = reference_logprobs(load_reference(scorer.model.checkpoint.folder), requests)

    scores = scorer.loglikelihood([(p.context, c) for p in prompts for c in p.continuations])
    assert error_a_token(scores, expected) < TOLERANCE
    ours, theirs = (np.reshape(x, (-1, 5))[:, :4] for x in ([s.logprob for s in scores], expected))
    assert ours.argmax(1).tolist() == theirs.argmax(1).tolist()


def test_pythia_matches_torch_in_float64(data):
    """Its keys and logits are so large that torch in float32 is itself off by 4e-4."""
    scorer = mlxscore.load("EleutherAI/pythia-160m")
    requests = scorer.model.encode(belebele_prompts(data), Encoding())
    expected = reference_logprobs(load_reference(scorer.model.checkpoint.folder).double(), requests)
    assert error_a_token(scorer.engine.score(requests), expected) < TOLERANCE


def test_smollm2_matches_torch_without_the_tuned_kernels():
    """Few tokens: on Linux these are the reference BLAS's matmuls."""
    checkpoint = resolve("HuggingFaceTB/SmolLM2-135M")
    requests = random_requests(3, count=3, longest=10, vocabulary=40_000)
    engine = Engine(load_model(checkpoint), tuned=False, limits=Limits(tokens=6, row_length=3))
    expected = reference_logprobs(load_reference(checkpoint.folder), requests)

    assert engine.packs
    assert error_a_token(engine.score(requests), expected) < TOLERANCE


@pytest.mark.parametrize("normalise", [head.normalise, cpu.normalise])
def test_the_normaliser_keeps_the_tail_of_a_large_peaked_vocabulary(normalise):
    logits = np.random.default_rng(0).normal(size=(2, 151_936)).astype(np.float32)
    logits[:, 5] = 17
    peaks, log_sums = normalise(mx.array(logits))
    expected = torch.from_numpy(logits).double().logsumexp(-1).numpy()
    assert np.array(peaks, np.float64) + np.array(log_sums) == pytest.approx(expected, abs=1e-5)


@both_ways
def test_greedy_generation_matches_torch(tiny, tuned):
    contexts = [context for context, _ in random_requests(4, count=5)]
    reference = load_reference(tiny("llama"))
    expected = [
        reference.generate(
            torch.tensor([c.tolist()]), max_new_tokens=8, eos_token_id=-1, pad_token_id=-1
        )[0]
        for c in contexts
    ]
    expected = [ids[len(c) :].tolist() for ids, c in zip(expected, contexts, strict=True)]
    stop = expected[0][3]

    engine = Engine(network(tiny("llama")), tuned=tuned)
    generated = dict(generate(engine, [Generation(context, 8) for context in contexts], {stop}))
    assert generated == {i: ids[: [*ids, stop].index(stop)] for i, ids in enumerate(expected)}
