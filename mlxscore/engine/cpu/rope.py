"""RoPE from a table, where MLX would compute every sine again in every layer."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu.workers import Floats, by_rows, output, view

# These turn a position by the same angles however long its text is.
STATIC_ROPES = {"RoPE", "Llama3RoPE", "YarnRoPE"}


def swap_in(model: nn.Module) -> None:
    tables: dict[bytes, Table] = {}
    for module in model.modules():
        rope = module.get("rope")
        if type(rope).__name__ in STATIC_ROPES and not rope.traditional:
            table = tables.setdefault(_measure(rope, 2).tobytes(), Table(rope))
            module.rope = Rope(rope, table)


def _measure(rope: nn.Module, positions: int) -> Floats:
    """The layer's own cosines and sines, scaling included: its rotation of (1, 0)."""
    unit = mx.repeat(mx.array([1.0, 0.0]), rope.dims // 2)
    return view(rope(mx.tile(unit, (1, 1, positions, 1)))).reshape(positions, 2, -1)


class Table:
    """Shared by the layers that rotate alike, and grown on demand."""

    def __init__(self, rope: nn.Module) -> None:
        self._rope = rope
        self.cos = self.sin = np.empty(0, np.float32)  # [positions, 2, dims / 2]

    def reach(self, position: int) -> None:
        if position >= len(self.cos):
            cos, sin = _measure(self._rope, 2 * position + 1).swapaxes(0, 1)
            self.cos, self.sin = np.stack([cos, cos], 1), np.stack([-sin, sin], 1)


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
        self.table.reach(positions.max())
        inputs = view(x).swapaxes(1, 2).reshape(rows * length, heads, 2, size // 2)
        result, outputs = output(*inputs.shape)

        def work(tokens: slice) -> None:
            at = positions[tokens]
            out = np.multiply(inputs[tokens], self.table.cos[at, None], out=outputs[tokens])
            out += inputs[tokens, :, ::-1] * self.table.sin[at, None]

        by_rows(work, rows * length, heads * size)
        return result.reshape(rows, length, heads, size).swapaxes(1, 2).astype(x.dtype)
