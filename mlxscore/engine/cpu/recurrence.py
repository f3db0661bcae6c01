"""The gated delta rule of Qwen3.5 and Qwen3-Next, for which mlx-lm loops over tokens in Python."""

from typing import Any

import mlx.core as mx
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.workers import output, spread, view


def gated_delta(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    decay: mx.array,
    beta: mx.array,
    state: mx.array | None = None,
    mask: mx.array | None = None,
) -> Any:
    """`q`, `k` and `v` are [rows, tokens, heads, size]; `state` [rows, heads, v size, k size]."""
    if decay.ndim != 3 or state is None:
        return NotImplemented
    rows, length, heads, _ = v.shape
    counted = np.ones((rows, length), bool) if mask is None else np.array(mask)
    inputs = [np.ascontiguousarray(view(each)) for each in (q, k, v, decay, beta)]
    (result, out), (final, states) = output(*v.shape), output(*state.shape)
    states[:] = view(state)

    def work(part: slice) -> None:
        for index in range(part.start, part.stop):
            row, head = divmod(index, heads)
            loops.gated_delta(
                *(each[row] for each in inputs), counted[row], head, states[row, head], out[row]
            )

    spread(work, rows * heads, length * states.size)
    return result.astype(q.dtype), final
