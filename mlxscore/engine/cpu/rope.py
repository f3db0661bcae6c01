"""RoPE from a table, where MLX would compute every sine again in every layer."""

from functools import lru_cache
from typing import Any

import mlx.core as mx
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.workers import Floats, in_blocks, output, rows_of, spread, view


def rope(
    x: mx.array,
    dims: int,
    *,
    traditional: bool,
    base: float | None,
    scale: float,
    offset: int | mx.array,
    freqs: mx.array | None = None,
) -> Any:
    if x.ndim != 4 or dims > x.shape[-1] or not isinstance(offset, int | mx.array):
        return NotImplemented
    rows, heads, length, size = x.shape
    positions = (np.broadcast_to(np.array(offset), rows)[:, None] + np.arange(length)).ravel()
    count = 1 << int(np.abs(positions).max()).bit_length()
    table = _table(count, dims, base, scale, None if freqs is None else view(freqs).tobytes())

    inputs = view(x).swapaxes(1, 2).reshape(rows * length, heads, size)
    result, out = output(*inputs.shape)

    def work(part: slice) -> None:
        for some in in_blocks(part):  # where they are part of a fused projection, they are copied
            turning = np.ascontiguousarray(inputs[some])
            loops.rotate(turning, positions[some], table, traditional, out[some])

    spread(work, len(out), out.size)
    return result.reshape(rows, length, heads, size).swapaxes(1, 2).astype(x.dtype)


@lru_cache(maxsize=8)
def _table(count: int, dims: int, base: float | None, scale: float, freqs: bytes | None) -> Floats:
    """MLX's own cosines and sines of the first `count` positions: its rotation of (1, 0)."""
    units = mx.tile(mx.repeat(mx.array([1.0, 0.0]), dims // 2), (1, 1, count, 1))
    periods = None if freqs is None else mx.array(np.frombuffer(freqs, np.float32))
    turned = mx.fast.rope(
        units, dims, traditional=False, base=base, scale=scale, offset=0, freqs=periods
    )
    return rows_of(turned).reshape(count, 2, -1).copy()
