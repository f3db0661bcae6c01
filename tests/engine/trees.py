"""Random requests that share beginnings in every way: forks, repeats and prefixes of others."""

import numpy as np

from mlxscore import tokens
from mlxscore.checkpoints import resolve_tokenizer
from mlxscore.requests import Encoding, Prompt, Request


def random_requests(seed, count=24, longest=40, vocabulary=300):
    rng = np.random.default_rng(seed)
    texts = [np.empty(0, np.int32)]
    requests = []
    for _ in range(count):
        stem = texts[rng.integers(len(texts))]
        stem = stem[: rng.integers(len(stem) + 1)] if rng.random() < 0.7 else stem
        fresh = rng.integers(vocabulary, size=max(2 - len(stem), rng.integers(longest // 2)))
        texts.append(np.concatenate([stem, fresh], dtype=np.int32)[:longest])
        split = rng.integers(1, len(texts[-1]))
        requests.append(Request(texts[-1][:split], texts[-1][split:]))
    return requests


def shown(question, options, order=0):
    lines = [f"{'ABCD'[slot]}. {options[(slot + order) % 4]}" for slot in range(4)]
    return "\n".join([question, *lines, "Answer:"])


def letter_requests(contexts):
    tokenizer = tokens.load_tokenizer(resolve_tokenizer("HuggingFaceTB/SmolLM2-135M"))
    prompts = [Prompt("", context, (" A", " B", " C", " D")) for context in contexts]
    return tokens.encode(tokenizer, prompts, Encoding())


def prefixes(requests):
    """The tree's nodes, by brute force."""
    inputs = [(*context, *continuation[:-1]) for context, continuation in requests]
    return {tuple(ids[: end + 1]) for ids in inputs for end in range(len(ids))}


def error_a_token(scores, expected):
    return max(abs(s.logprob - e) / s.tokens for s, e in zip(scores, expected, strict=True))
