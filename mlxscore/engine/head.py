"""The output head: from hidden states to the log-probabilities of the tokens that are read."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.body import new_caches
from mlxscore.engine.device import Pace
from mlxscore.engine.layers import Hook, intercept, layers_of, projections, working_copy
from mlxscore.engine.limits import floor_power
from mlxscore.engine.tree import Reads

Forward = Callable[..., mx.array]
Normalise = Callable[[mx.array], tuple[mx.array, mx.array]]
# From a working copy of a model to its body and its head, with any scaling or capping of logits.
Split = Callable[[nn.Module], tuple[Forward, Forward]]

LOGITS_AT_ONCE = 1 << 25  # 128 MB
WIDENED_AT_ONCE = 1 << 25
BLOCK = 256  # of the vocabulary


class Readings(NamedTuple):
    """What the head gives for each read."""

    logprobs: mx.array  # [reads], of the targets
    is_greedy: mx.array  # [reads]
    top_ids: mx.array  # [reads, top]
    top_logprobs: mx.array  # [reads, top]


def split_at_body(model: nn.Module) -> tuple[Forward, Forward]:
    """Most models keep their body in a child. The head is the model with that child taken out."""
    head = owner = copy.copy(model)
    if "language_model" in head:
        owner = head["language_model"] = copy.copy(head["language_model"])
    name = next(name for name in ("model", "transformer", "backbone") if name in owner)
    body, owner[name] = owner[name], PassThrough()
    owner[name].body = body  # a tied head is the body's embedding, and its code looks for it there
    return body, head


def split_at_projection(model: nn.Module, skip_layers: bool = False) -> tuple[Forward, Forward]:
    """For the rest. The head runs the model on one idle token, and swaps the hidden states in.

    Even one token reads every weight, so the layers are skipped where the model allows it.
    """
    whole, hidden = working_copy(model), []
    for layer in layers_of(whole) if skip_layers else ():
        intercept(layer, lambda _, x, *__, **___: x)

    def record(_: Forward, x: mx.array) -> mx.array:
        hidden.append(x)
        return x

    def body(tokens: mx.array, **options: Any) -> mx.array:
        model(tokens, **options)
        return hidden.pop()

    def head(x: mx.array) -> Any:
        hidden.append(x)
        return whole(mx.zeros((1, 1), mx.int32), cache=new_caches(whole))

    for module, method in projections(model):
        intercept(module, record, method)
    for module, method in projections(whole):
        intercept(module, lambda project, _: project(hidden.pop()), method)
    return body, head


def no_split(model: nn.Module) -> tuple[Forward, Forward]:
    return model, PassThrough()


class PassThrough(nn.Module):
    def __call__(self, x: mx.array, *_: object, **__: object) -> mx.array:
        return x

    def __getattr__(self, name: str) -> Any:
        if "body" not in self:
            raise AttributeError(name)
        return getattr(self["body"], name)


def widen_in_blocks(model: nn.Module, pace: Pace) -> None:
    """Left to itself, MLX would make a float32 copy of a 16-bit head: 2.2 GB in a 7B model."""

    def project(weight: mx.array, bias: mx.array | None, _: Hook, x: mx.array) -> mx.array:
        blocks, step = [], max(1, WIDENED_AT_ONCE // weight.shape[1])
        for start in range(0, len(weight), step):
            blocks.append(x @ weight[start : start + step].astype(x.dtype).T)
            pace(blocks[-1])
        logits = mx.concatenate(blocks, -1)
        return logits if bias is None else logits + bias

    for module, method in projections(model):
        plain = type(module) in (nn.Linear, nn.Embedding)
        if plain and module.weight.dtype in (mx.float16, mx.bfloat16):
            intercept(module, partial(project, module.weight, module.get("bias")), method)


def normalise(logits: mx.array) -> tuple[mx.array, mx.array]:
    """Each row's peak, and the log of its summed exponentials once the peak is taken off."""
    peaks = logits.max(-1)
    return peaks, mx.log(row_sums(mx.exp(logits - peaks[:, None])))


def row_sums(terms: mx.array) -> mx.array:
    """One running float32 sum over a large vocabulary loses its tail: 8e-4 at 152,000 tokens."""
    return _in_blocks(terms, 0).sum(-1).sum(-1)


class Head:
    """Works in float32 whatever the body's dtype: 16-bit logits tie, and ties favour a letter."""

    def __init__(self, forward: Forward, vocabulary: int, normalise: Normalise, pace: Pace) -> None:
        self._forward, self.normalise, self._pace = forward, normalise, pace
        self.chunk = floor_power(LOGITS_AT_ONCE // vocabulary)

    def logits(self, hidden: mx.array) -> mx.array:
        """From [rows, width] to [rows, vocabulary], for at most `chunk` rows."""
        return self._forward(hidden[None].astype(mx.float32)).squeeze(0)  # indexing would copy

    def __call__(self, hidden: mx.array, reads: Reads, top: int = 0) -> Readings:
        nodes, rows = np.unique(reads.nodes, return_inverse=True)
        by_row = Reads(rows, reads.targets, reads.requests)
        chunks = []
        for start in range(0, max(1, len(nodes)), self.chunk):
            stop = start + self.chunk
            chunks.append(self._read(hidden[start:stop], by_row.between(start, stop), top))
            self._pace(chunks[-1])
        return Readings(*(mx.concatenate(list(column)) for column in zip(*chunks, strict=True)))

    def _read(self, hidden: mx.array, reads: Reads, top: int) -> Readings:
        logits = self.logits(hidden)
        peaks, log_sums = self.normalise(logits)
        at = mx.array(reads.nodes, mx.int32)
        below_peak = logits[at, mx.array(reads.targets)] - peaks[at]
        best = _most_likely(logits, top)
        best_logprobs = mx.take_along_axis(logits, best, -1) - peaks[:, None] - log_sums[:, None]
        return Readings(below_peak - log_sums[at], below_peak >= 0, best[at], best_logprobs[at])


def _most_likely(logits: mx.array, top: int) -> mx.array:
    """[rows, top] token ids, the most likely first.

    They lie in the `top` blocks with the highest peaks, so the rest need not be sorted.
    """
    if not top:
        return mx.zeros((len(logits), 0), mx.uint32)
    blocks = _in_blocks(logits, -float("inf"))
    chosen = mx.argsort(-blocks.max(-1), -1)[:, :top, None]
    ids = (chosen * BLOCK + mx.arange(BLOCK, dtype=mx.uint32)).flatten(1)
    order = mx.argsort(-mx.take_along_axis(blocks, chosen, 1).flatten(1), -1)
    best = mx.take_along_axis(ids, order[:, :top], -1)
    return mx.minimum(best, logits.shape[1] - 1)  # padding outranks a NaN


def _in_blocks(x: mx.array, padding: float) -> mx.array:
    if missing := -x.shape[1] % BLOCK:
        x = mx.pad(x, [(0, 0), (0, missing)], constant_values=padding)
    return x.reshape(len(x), -1, BLOCK)
