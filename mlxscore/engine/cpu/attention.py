"""Attention in small tiles, each over only the keys that one of its queries may see."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.matmul import matmul
from mlxscore.engine.cpu.pointwise import softmax
from mlxscore.engine.cpu.workers import Floats, output, scratch, spread, view

# A tile wastes the masked half of its own keys, and a small one makes slow matmuls.
TILE_QUERIES, KEYS_A_QUERY = (32, 128), 8
HIDDEN = np.float32(-1e30)  # finite, so that a padded query that sees nothing makes no NaN


class Tile(NamedTuple):
    row: int
    queries: slice
    keys: NDArray[np.intp] | slice
    bias: Floats  # [last keys, queries]; every query sees the keys before these


class SameMask:
    """Hashes a mask by identity: all layers get the same one, so it is tiled once a batch."""

    def __init__(self, mask: mx.array | str | None) -> None:
        self.mask = mask

    def __hash__(self) -> int:
        return id(self.mask)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SameMask) and other.mask is self.mask


def attend(
    queries: mx.array,
    keys: mx.array,
    values: mx.array,
    *,
    scale: float,
    mask: mx.array | str | None = None,
    sinks: mx.array | None = None,
    **others: object,
) -> Any:
    """Inputs are [rows, heads, tokens, size]."""
    if others:
        return NotImplemented
    mx.eval(queries, keys, values)  # in one trip to MLX's thread
    rows, heads, length, size = queries.shape
    if isinstance(mask, mx.array):
        needs_no_tiles = mask.dtype != mx.bool_ or mask.shape[-3:-2] > (1,)
        if sinks is None and (needs_no_tiles or length == 1 < rows):
            return _attend_untiled(queries, keys, values, scale, mask)
        if needs_no_tiles:
            return NotImplemented

    groups = keys.shape[1]
    tiles = _tiles(SameMask(mask), rows, length, keys.shape[2])
    q, k, v = (view(each).swapaxes(1, 2) for each in (queries, keys, values))
    q = q.reshape(rows, length, groups, -1, size)
    if sinks is None and length > 1:
        k = _centred(k)
    result, outputs = output(rows, length, groups, heads // groups, values.shape[-1])
    sink = np.full(heads, -np.inf, np.float32) if sinks is None else view(sinks)
    pending = iter(tiles)  # the cores take turns, since tiles differ in their keys

    def work(_: slice) -> None:
        for row, span, seen, bias in pending:
            _attend(q[row, span], k[row, seen], v[row, seen], scale, bias, sink, outputs[row, span])

    spread(work, len(tiles), q.size + k.size)
    return result.reshape(rows, length, heads, -1).swapaxes(1, 2).astype(queries.dtype)


def _centred(keys: Floats) -> Floats:
    """What all keys share changes no softmax, but adds rounding error: 2e-4 a token in Pythia."""
    out = scratch("centred", *keys.shape)

    def work(rows: slice) -> None:
        np.subtract(keys[rows], keys[rows, ::8].mean(1, keepdims=True), out=out[rows])

    spread(work, len(keys), keys.size)
    return out


def _attend(
    q: Floats, k: Floats, v: Floats, scale: float, bias: Floats, sinks: Floats, out: Floats
) -> None:
    """`q` and `out` are [queries, groups, heads a group, size]; `k`, `v` [keys, groups, size]."""
    queries, groups, heads, size = q.shape
    # A group's heads share their keys, so they go through one matmul as further queries.
    folded = np.multiply(q.transpose(1, 2, 0, 3), scale, order="C").reshape(groups, -1, size)
    weights = scratch("weights", groups, len(k), heads * queries)
    np.matmul(k.swapaxes(0, 1), folded.swapaxes(1, 2), out=weights)
    sums = np.empty((groups, heads * queries), np.float32)
    loops.exponentiate(weights, bias, np.repeat(sinks, queries).reshape(sums.shape), sums)
    mixed = weights.swapaxes(1, 2) @ v.swapaxes(0, 1)  # [groups, heads * queries, size]
    shape = groups, heads, queries, -1
    np.divide(mixed.reshape(shape), sums.reshape(shape), out=out.transpose(1, 2, 0, 3))


def _attend_untiled(q: mx.array, k: mx.array, v: mx.array, scale: float, mask: mx.array) -> Any:
    """For a step of generation, or a mask that adds to the scores or differs by head."""
    rows, heads, length, _ = q.shape
    folded = (q.astype(mx.float32) * scale).reshape(rows, k.shape[1], -1, q.shape[-1])
    scores = matmul(folded, k.swapaxes(2, 3)).reshape(rows, heads, length, -1)
    scores = mx.where(mask, scores, float(HIDDEN)) if mask.dtype == mx.bool_ else scores + mask
    mixed = matmul(softmax(scores, -1).reshape(*folded.shape[:3], -1), v)
    return mixed.reshape(rows, heads, length, -1).astype(q.dtype)


@lru_cache(maxsize=2)  # a model may alternate full and sliding-window layers
def _tiles(same: SameMask, rows: int, length: int, keys: int) -> list[Tile]:
    if isinstance(same.mask, mx.array):
        mask = np.asarray(same.mask)
    else:
        mask = np.tri(length, keys, keys - length if same.mask == "causal" else keys, dtype=bool)
    mask = np.broadcast_to(mask, (rows, 1, length, keys))[:, 0]

    tiles = []
    size = np.clip(mask[:, -1].sum() // rows // KEYS_A_QUERY, *TILE_QUERIES)
    step = math.ceil(length / math.ceil(length / size))
    for row in range(rows):
        for start in range(0, length, step):
            span = slice(start, start + step)
            seen = np.flatnonzero(mask[row, span].any(0))
            if seen.size:
                visible = mask[row, span][:, seen].T
                partly = np.ascontiguousarray(visible[visible.all(1).argmin() :])
                bias = np.where(partly, np.float32(0), HIDDEN)
                unbroken = seen[-1] - seen[0] == len(seen) - 1  # then they need no gathering
                tiles.append(
                    Tile(row, span, slice(seen[0], seen[-1] + 1) if unbroken else seen, bias)
                )
    return tiles
