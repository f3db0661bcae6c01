"""How far one model's next-token distributions are from a baseline's, over the whole vocabulary.

The baseline's logits are never kept. Its final hidden states and its head are, which are far
smaller than either the logits or the model, and give the logits again where they are compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np
from mlx.utils import tree_map
from numpy.typing import NDArray

from mlxscore.engine.body import Step
from mlxscore.engine.device import keeping_buffers
from mlxscore.engine.engine import Engine
from mlxscore.engine.head import row_sums
from mlxscore.engine.layers import layers_of
from mlxscore.engine.tree import Paths
from mlxscore.requests import Request, TokenIds


class Divergence(NamedTuple):
    """With an entry for each token."""

    logprobs: NDArray[np.float32]
    kl: NDArray[np.float32]  # KL(baseline ‖ model), in nats
    same_top: NDArray[np.bool_]


def final_states(engine: Engine, requests: Sequence[Request], fast: bool = False) -> mx.array:
    """What the head would get for each token of the continuations, in order: [tokens, width]."""

    def at_reads(step: Step) -> mx.array:
        return step.hidden[mx.array(np.unique(step.reads.nodes, return_inverse=True)[1], mx.int32)]

    states, owners = [], []
    with keeping_buffers():
        for indices, each in engine.passes(Paths(requests), fast=fast):
            for step, found in each.batches(at_reads):
                states.append(found)
                owners.append(indices[step.reads.requests])
    ordered = mx.concatenate(states)[mx.array(np.argsort(np.concatenate(owners), kind="stable"))]
    mx.eval(ordered)
    return ordered


class LoneHead:
    """A model's head, which keeps none of its layers' weights in memory."""

    def __init__(self, engine: Engine) -> None:
        model = engine.model
        for layer in layers_of(model):
            layer.update(tree_map(_without_memory, layer.parameters()))
        idle = Paths([Request(*np.zeros((2, 1), np.int32))])
        [(_, self._pass)] = engine.passes(idle, model=model)

    def logprobs(self, states: mx.array, targets: TokenIds) -> NDArray[np.float32]:
        chunks = []
        for part in self._chunks(len(targets)):
            with self._pass.computing():
                chunks.append(np.array(_at(self._distributions(states[part]), targets[part])))
        return np.concatenate(chunks)

    def against(
        self, baseline: "LoneHead", theirs: mx.array, ours: mx.array, targets: TokenIds
    ) -> Divergence:
        """`theirs` and `ours` are the two models' final states for the same tokens."""
        chunks = []
        for part in self._chunks(len(targets)):
            with self._pass.computing():
                p, q = baseline._distributions(theirs[part]), self._distributions(ours[part])
                width = min(p.shape[1], q.shape[1])  # the rest are unused rows of padding
                weights, gaps = mx.exp(p[:, :width]), p[:, :width] - q[:, :width]
                kl = mx.maximum(row_sums(weights * gaps), 0)
                read = _at(q, targets[part]), kl, p.argmax(-1) == q.argmax(-1)
                mx.eval(read)
            chunks.append([np.array(column) for column in read])
        return Divergence(*map(np.concatenate, zip(*chunks, strict=True)))

    def _chunks(self, tokens: int) -> list[slice]:
        step = max(1, self._pass.head.chunk // 2)  # two models' logits are held at once
        return [slice(start, start + step) for start in range(0, tokens, step)]

    def _distributions(self, states: mx.array) -> mx.array:
        """[tokens, vocabulary] log-probabilities."""
        logits = self._pass.head.logits(states)
        peaks, log_sums = self._pass.head.normalise(logits)
        return logits - peaks[:, None] - log_sums[:, None]


def _at(logprobs: mx.array, targets: TokenIds) -> mx.array:
    return logprobs[mx.arange(len(targets)), mx.array(targets)]


def _without_memory(weight: mx.array) -> mx.array:
    return mx.broadcast_to(mx.zeros((), weight.dtype), weight.shape)
