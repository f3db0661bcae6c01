"""The output head: from hidden states to the log-probabilities of the tokens that are read."""

import copy
from collections.abc import Callable
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.tree import Reads

Normalise = Callable[[mx.array], tuple[mx.array, mx.array]]

LOGITS_AT_ONCE = 1 << 25  # 128 MB
SUM_BLOCK = 256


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

    def __call__(self, hidden: mx.array, reads: Reads) -> tuple[mx.array, mx.array]:
        """For each read, the target's log-probability and whether it is the most likely token."""
        rows = np.unique(reads.nodes, return_inverse=True)[1]
        by_row = Reads(rows, reads.targets, reads.requests)
        logprobs: list[mx.array] = []
        greedy: list[mx.array] = []
        start = 0
        while start < len(hidden):
            mx.eval(logprobs[-1:])  # frees the last chunk's logits before the next are made
            stop = start + self._chunk
            logits = self._module(hidden[None, start:stop].astype(mx.float32))[0]
            peaks, log_sums = self._normalise(logits)

            part = by_row.between(start, stop)
            at = mx.array(part.nodes, mx.int32)
            below_peak = logits[at, mx.array(part.targets)] - peaks[at]
            logprobs.append(below_peak - log_sums[at])
            greedy.append(below_peak >= 0)
            start, self._chunk = stop, max(1, LOGITS_AT_ONCE // logits.shape[1])
            del logits
        return mx.concatenate(logprobs), mx.concatenate(greedy)
