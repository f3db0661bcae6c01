"""Every kind of causal model puts each distinct token through its weights about once."""

import json
import random
from functools import cache

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import polars as pl
import pytest
import torch
from mlx_lm.tuner.utils import linear_to_lora_layers

from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine, Limits, distinct_tokens
from mlxscore.engine.layers import intercept
from mlxscore.requests import Request
from tests.engine.trees import error_a_token, letter_requests, random_requests, shown
from tests.families.tiny import save_checkpoint, tiny_config

COUNTED = {
    "qwen3_5": "rows",
    "gemma4": "tree",
    "ministral3": "tree",
    "nemotron_h": "rows",
    "lfm2": "rows",
    "gpt2": "tree",
}
ROUTES = COUNTED | {
    "deepseek_v3": "rows",  # latent attention
    "falcon_h1": "rows",  # two caches in a layer
    "gemma2": "rows",  # attention by hand
    "gemma3n_text": "rows",  # layers that read another's cache, and a head inside the body
    "gpt_neox": "tree",
    "gpt_oss": "tree",  # attention sinks
    "llama4": "rows",  # chunked attention
}
VOCABULARY = 256


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    @cache
    def build(name):
        folder = tmp_path_factory.mktemp(name)
        return save_checkpoint(folder, tiny_config(name)), resolve(folder)

    return build


@pytest.fixture(scope="module")
def sweeps(data):
    """Real prompts under four orders, with their ids folded into the tiny models' vocabulary."""
    rng = random.Random(0)
    lines = (data / "belebele/data/eng_Latn.jsonl").read_text().splitlines()
    belebele = [
        (f"{row['flores_passage']}\n{row['question']}", [row[f"mc_answer{i}"] for i in range(1, 5)])
        for row in map(json.loads, rng.sample(lines, 100))
    ]
    dev, test = (pl.read_parquet(data / f"mmlu/all/{name}-*") for name in ("dev", "test"))
    mmlu = []
    for row in test.sample(30, seed=0).iter_rows(named=True):
        shots = dev.filter(subject=row["subject"]).iter_rows(named=True)
        header = [f"{shown(s['question'], s['choices'])} {'ABCD'[s['answer']]}" for s in shots]
        opening = f"The following are multiple choice questions about {row['subject']}."
        mmlu.append(("\n\n".join([opening, *header, row["question"]]), row["choices"]))

    def encode(items):
        requests = letter_requests([shown(*item, order) for item in items for order in range(4)])
        return [Request(*(ids % VOCABULARY for ids in request)) for request in requests]

    return {"belebele": encode(belebele), "5-shot": encode(mmlu)}


def work_a_token(model, requests, **options):
    """The most tokens that any matmul of the layers gets, for each distinct token."""
    counts = {}

    def count(name):
        def hook(layer, x):
            counts[name] = counts.get(name, 0) + x.size // x.shape[-1]
            return layer(x)

        return hook

    for number, layer in enumerate(model.layers):
        for name, module in layer.named_modules():
            if isinstance(module, nn.Linear | nn.QuantizedLinear):
                intercept(module, count((number, name)))
    engine = Engine(model, **options)
    counts.clear()
    engine.score(requests)
    return max(counts.values()) / distinct_tokens(requests)


@pytest.mark.parametrize(("sweep", "most"), [("belebele", 1.15), ("5-shot", 1.3)])
@pytest.mark.parametrize("name", COUNTED)
def test_a_sweep_costs_about_its_distinct_tokens(family, sweeps, name, sweep, most):
    model = load_model(family(name)[1])
    if name == "gpt2":  # room for the longest headers
        model.model.wpe.weight = mx.tile(model.model.wpe.weight, (8, 1))
    assert 1 <= work_a_token(model, sweeps[sweep]) <= most


def test_rows_share_as_well_in_a_gpus_few_shapes(family, sweeps):
    limits = Limits(tokens=4096, few_shapes=True)
    for sweep, most in [("belebele", 1.15), ("5-shot", 1.3)]:
        assert work_a_token(load_model(family("lfm2")[1]), sweeps[sweep], limits=limits) <= most


@pytest.mark.parametrize("name", ["lfm2", "gemma4"])
def test_a_quantised_model_under_an_adapter_shares_and_is_right(family, sweeps, name):
    model, requests = load_model(family(name)[1]), sweeps["belebele"][:160]
    nn.quantize(model, 32, class_predicate=lambda _, layer: _is_quantisable(layer))
    linear_to_lora_layers(model, len(model.layers), {"rank": 4, "scale": 2.0, "dropout": 0.0})
    for module in model.modules():
        if "lora_b" in module:
            module.lora_b = 0.1 * mx.random.normal(module.lora_b.shape, key=mx.random.key(0))
    plain = [s.logprob for s in Engine(model, pack=False).score(requests[:32])]
    assert error_a_token(Engine(model).score(requests[:32]), plain) < 1e-4
    assert work_a_token(model, requests) <= 1.15


def _is_quantisable(layer):
    return isinstance(layer, nn.Linear) and layer.weight.shape[1] % 32 == 0


@torch.no_grad()
def by_torch(reference, requests):
    for context, continuation in requests:
        logits = reference(input_ids=torch.tensor([[*context, *continuation[:-1]]])).logits
        logprobs = logits[0, len(context) - 1 :].double().log_softmax(-1)
        yield logprobs[range(len(continuation)), continuation.tolist()].sum().item()


@pytest.mark.parametrize("name", ROUTES)
def test_each_kind_takes_its_route_and_matches_torch_past_its_windows(family, name):
    reference, checkpoint = family(name)
    requests = random_requests(5, count=8, longest=120, vocabulary=VOCABULARY)
    expected = list(by_torch(reference, requests))
    for tuned in (True, False):
        limits = Limits(tokens=64, row_length=16, few_shapes=not tuned)
        engine = Engine(load_model(checkpoint), tuned=tuned, limits=limits)
        assert error_a_token(engine.score(requests), expected) < 5e-4
        assert ROUTES[name] in engine.route
        assert ";" not in engine.route


@pytest.mark.parametrize("seed", range(16))
def test_rows_equal_plain_passes_whatever_the_tree_and_the_limits(family, seed):
    rng = np.random.default_rng(seed)
    model = load_model(family(["lfm2", "nemotron_h"][seed % 2])[1])
    requests = random_requests(seed, rng.integers(1, 30), 200, vocabulary=rng.choice([2, 200]))
    sizes = map(int, rng.integers([16, 1, 100, 4000], [500, 2, 3000, 200_000]))
    engine = Engine(model, limits=Limits(*sizes, few_shapes=seed % 4 > 1))

    plain = [s.logprob for s in Engine(model, pack=False).score(requests)]
    assert error_a_token(engine.score(requests), plain) < 1e-4
    assert sum(batch.tokens for batch in engine.stream(requests)) == distinct_tokens(requests)


def test_longrope_gives_a_long_request_other_positions_than_the_short_one_that_begins_it(tmp_path):
    factors = {"short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, **factors}
    config = tiny_config("phi3", original_max_position_embeddings=24, rope_parameters=rope)
    reference, text = save_checkpoint(tmp_path, config), np.arange(3, 60, dtype=np.int32)
    requests = [Request(text[:10], text[10:stop]) for stop in (12, 25, 26, 50)]
    requests += [Request(text[:stop], text[:3]) for stop in (20, 21, 30, 31)]

    engine = Engine(load_model(resolve(tmp_path)))
    assert error_a_token(engine.score(requests), list(by_torch(reference, requests))) < 5e-4
    assert sum(batch.tokens for batch in engine.stream(requests)) == distinct_tokens(requests)
