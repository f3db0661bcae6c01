"""RoPE from a table, where MLX would compute every sine again in every layer."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.workers import Floats, output, rows_of, spread

# These turn a position by the same angles however long its text is.
STATIC_ROPES = {"RoPE", "Llama3RoPE", "YarnRoPE"}


def swap_in(model: nn.Module) -> None:
    tables: dict[bytes, Table] = {}
    for module in model.modules():
        rope = module.get("rope")
        if type(rope).__name__ in STATIC_ROPES and not rope.traditional:
            table = Table(rope)
            module.rope = Rope(rope, tables.setdefault(table.through(1).tobytes(), table))


def _measure(rope: nn.Module, positions: int) -> Floats:
    """The layer's own cosines and sines, scaling included: its rotation of (1, 0)."""
    unit = mx.repeat(mx.array([1.0, 0.0]), rope.dims // 2)
    return rows_of(rope(mx.tile(unit, (1, 1, positions, 1)))).reshape(positions, 2, -1)


class Table:
    """Shared by the layers that rotate alike, and grown on demand."""

    def __init__(self, rope: nn.Module) -> None:
        self._rope, self._angles = rope, _measure(rope, 2)

    def through(self, position: int) -> Floats:
        if position >= len(self._angles):
            self._angles = _measure(self._rope, 2 * position)
        return self._angles


class Rope(nn.Module):
    def __init__(self, rope: nn.Module, table: Table) -> None:
        super().__init__()
        self.inner, self.table = rope, table

    def __call__(self, x: mx.array, offset: int | mx.array = 0) -> Any:
        rows, heads, length, size = x.shape
        if size != self.inner.dims:  # only part of each head turns
            return self.inner(x, offset=offset)

        positions = (np.broadcast_to(np.array(offset), rows)[:, None] + np.arange(length)).ravel()
        positions = positions.clip(0)  # generation pads on the left, at negative positions
        table = self.table.through(positions.max())
        inputs = rows_of(x.swapaxes(1, 2)).reshape(rows * length, heads, 2, size // 2)
        result, out = output(*inputs.shape)
        spread(
            lambda part: loops.rotate(inputs[part], positions[part], table, out[part]),
            len(out),
            out.size,
        )
        return result.reshape(rows, length, heads, size).swapaxes(1, 2).astype(x.dtype)
