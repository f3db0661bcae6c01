"""The output head: from hidden states to the log-probabilities of the tokens that are read."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.tree import Reads

Normalise = Callable[[mx.array], tuple[mx.array, mx.array]]

LOGITS_AT_ONCE = 1 << 25  # 128 MB
SUM_BLOCK = 256


class Readings(NamedTuple):
    """What the head gives for each read."""

    logprobs: mx.array  # [reads], of the targets
    is_greedy: mx.array  # [reads]
    top_ids: mx.array  # [reads, top]
    top_logprobs: mx.array  # [reads, top]


def split_head(model: nn.Module) -> tuple[nn.Module, nn.Module]:
    """The model's body, and the model without it: its own head, with any scaling or capping."""
    head = copy.deepcopy(model)
    owner = head.get("language_model", head)
    for name in ("model", "transformer", "backbone"):
        if name in owner:
            body, owner[name] = owner[name], PassThrough()
            # A tied head is the body's embedding, and the head's code looks for it there.
            owner[name].body = body
            return body, head
    return head, PassThrough()


class PassThrough(nn.Module):
    def __call__(self, x: mx.array, *_: object, **__: object) -> mx.array:
        return x

    def __getattr__(self, name: str) -> Any:
        if "body" not in self:
            raise AttributeError(name)
        return getattr(self["body"], name)


def normalise(logits: mx.array) -> tuple[mx.array, mx.array]:
    """Each row's peak, and the log of its summed exponentials once the peak is taken off."""
    peaks = logits.max(-1)
    # One running float32 sum over a large vocabulary loses its tail: 8e-4 at 152,000 tokens.
    terms = mx.pad(mx.exp(logits - peaks[:, None]), [(0, 0), (0, -logits.shape[1] % SUM_BLOCK)])
    return peaks, mx.log(terms.reshape(len(logits), -1, SUM_BLOCK).sum(-1).sum(-1))


class Head:
    """Works in float32 whatever the body's dtype: 16-bit logits tie, and ties favour a letter."""

    def __init__(self, module: nn.Module, normalise: Normalise) -> None:
        self._module, self._normalise = module, normalise
        # Until the first logits show the vocabulary's size, assume the largest in use.
        self._chunk = max(1, LOGITS_AT_ONCE // 2**18)

    def __call__(self, hidden: mx.array, reads: Reads, top: int = 0) -> Readings:
        rows = np.unique(reads.nodes, return_inverse=True)[1]
        by_row = Reads(rows, reads.targets, reads.requests)
        chunks: list[Readings] = []
        start = 0
        while start < len(hidden):
            mx.eval(chunks[-1:])  # frees the last chunk's logits before the next are made
            stop = start + self._chunk
            logits = self._module(hidden[None, start:stop].astype(mx.float32))[0]
            chunks.append(self._read(logits, by_row.between(start, stop), top))
            start, self._chunk = stop, max(1, LOGITS_AT_ONCE // logits.shape[1])
            del logits
        return Readings(*(mx.concatenate(list(column)) for column in zip(*chunks, strict=True)))

    def _read(self, logits: mx.array, reads: Reads, top: int) -> Readings:
        peaks, log_sums = self._normalise(logits)
        at = mx.array(reads.nodes, mx.int32)
        below_peak = logits[at, mx.array(reads.targets)] - peaks[at]
        best = _most_likely(logits, top)
        best_logprobs = mx.take_along_axis(logits, best, -1) - peaks[:, None] - log_sums[:, None]
        return Readings(below_peak - log_sums[at], below_peak >= 0, best[at], best_logprobs[at])


def _most_likely(logits: mx.array, top: int) -> mx.array:
    """[rows, top] token ids, the most likely first."""
    if not top:
        return mx.zeros((len(logits), 0), mx.uint32)
    best = mx.argpartition(-logits, min(top, logits.shape[1]) - 1, -1)[:, :top]
    return mx.take_along_axis(best, mx.argsort(-mx.take_along_axis(logits, best, -1), -1), -1)
