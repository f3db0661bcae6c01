"""Cutting a token tree into batches of equal rows, and saying which keys each token may see."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mlxscore.engine.limits import Limits
from mlxscore.engine.tree import Indices, Reads, Tree
from mlxscore.requests import TokenIds

DEEP = 2048  # from this depth attention costs enough to pad its keys more finely


@dataclass(frozen=True)
class Batch:
    """Keys come from a pool: those in the prefix cache, then this batch's own, row after row."""

    tokens: TokenIds  # [rows, length]
    positions: NDArray[np.int32]  # [rows, length]
    sources: Indices  # [rows, keys]: a row's ancestors in the pool, then its own tokens
    mask: NDArray[np.bool_]  # [rows, length, keys]
    keep: Indices  # the pool's entries that become the next batch's prefix cache
    reads: Reads

    def mask_within(self, window: int) -> NDArray[np.bool_]:
        """The mask of a sliding-window layer. A token's visible keys are one per position."""
        key_positions = self.mask.cumsum(-1, dtype=np.int32) - 1
        return np.where(self.positions[:, :, None] - key_positions < window, self.mask, False)


def cut(tree: Tree, limits: Limits) -> Iterator[Batch]:
    """Only the last batch has tokens for padding.

    In depth-first order all that a batch needs of earlier ones is its first token's ancestors.
    So the prefix cache is a single path, and never outgrows the longest prompt.
    """
    start = 0
    while left := max(0, len(tree) - start):
        deepest = int(tree.nodes(start, start + limits.tokens)[1].max())
        rows, length, width = _shape(deepest, left, limits)
        size = rows * length
        ahead = tree.nodes(start, start + size + 1)
        # Padding gets depth 0: a root of its own, which sees itself and nothing else.
        tokens, depths = (np.pad(column, (0, size + 1 - len(column))) for column in ahead)
        next_depth, depths = depths[-1], depths[:-1].reshape(rows, length)
        sources, mask, lineage = _link(depths, width)
        reads = tree.reads.between(start, start + size)
        yield Batch(
            tokens[:-1].reshape(rows, length), depths, sources, mask, lineage[:next_depth], reads
        )
        start += size


def _shape(depth: int, left: int, limits: Limits) -> tuple[int, int, int]:
    """The next batch's rows, their length, and the least room to leave for a row's ancestors."""
    depth = limits.at_least(depth, steps=1 if depth < DEEP else 2, smallest=2 * limits.row_length)
    keys = depth + limits.row_length
    most = limits.at_most(min(limits.tokens, limits.mask_cells // keys))
    if limits.few_shapes:
        tokens = min(most, limits.at_least(left, smallest=16))
    else:
        tokens = math.ceil(left / math.ceil(left / most))  # no runt at the end
    rows = min(math.ceil(tokens / limits.row_length), limits.at_most(limits.gathered_keys // keys))
    return rows, math.ceil(tokens / rows), depth if limits.few_shapes else 0


def _link(depths: NDArray[np.int32], width: int) -> tuple[Indices, NDArray[np.bool_], Indices]:
    """The batch's sources and mask, and the pool's entries from the root to its last token."""
    rows, length = depths.shape
    cached, width = depths[0, 0], max(width, depths[:, 0].max())

    # A token stays visible until a later one is as shallow as it, which starts another branch.
    earlier = np.tri(length, k=-1, dtype=bool)
    closes = (depths[:, :, None] <= depths[:, None, :]) & earlier
    sees_own = np.tri(length, dtype=bool) & ~np.logical_or.accumulate(closes, axis=1)
    sees_ancestors = np.arange(width) < np.minimum.accumulate(depths, axis=1)[:, :, None]
    mask = np.concatenate([sees_ancestors, sees_own], axis=-1)

    sources = np.zeros((rows, width + length), np.intp)
    sources[:, width:] = cached + np.arange(rows * length).reshape(rows, length)
    lineage = np.arange(cached)
    for row, depth in enumerate(depths[:, 0]):
        sources[row, :depth] = lineage[:depth]
        lineage = sources[row, mask[row, -1]]
    return sources, mask, lineage
