"""The tree route: each distinct token runs once, and attends to its ancestors through a mask.

The model sees a step of batched generation, in which every token is a sequence with an offset of
its own. So its own code takes care of positions, learned or rotary. Only attention is rearranged.
"""

from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

from mlxscore.engine.batches import Batch, cut
from mlxscore.engine.body import Body, Step
from mlxscore.engine.layers import intercepting
from mlxscore.engine.limits import Limits
from mlxscore.engine.tree import Paths, Tree


def as_tree(body: Body, paths: Paths, limits: Limits) -> Iterator[Step]:
    tree = Tree(paths)
    caches = [TreeCache(getattr(cache, "max_size", None)) for cache in body.new_caches()]
    left = len(tree)
    for batch in cut(tree, limits):
        layout, tokens = Layout(batch), batch.tokens.reshape(-1, 1)
        for cache in caches:
            cache.layout = layout
        with intercepting(mx.fast, "scaled_dot_product_attention", layout.attend):
            step = body(tokens, caches, batch.reads, min(left, tokens.size), keep=True)
        left -= tokens.size
        yield step


class Layout:
    """A batch's indices on the device, made once for all layers."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.positions = mx.array(batch.positions.ravel())
        self.sources = mx.array(batch.sources, mx.int32)
        self.keep = mx.array(batch.keep, mx.int32)
        self._masks: dict[int | None, mx.array] = {}

    def mask(self, window: int | None) -> mx.array:
        """[rows, 1, length, keys]"""
        if window not in self._masks:
            mask = self.batch.mask if window is None else self.batch.mask_within(window)
            self._masks[window] = mx.array(mask.view(np.uint8)[:, None], mx.bool_)
        return self._masks[window]

    def attend(
        self, attend: Callable[..., Any], q: mx.array, k: mx.array, v: mx.array, **options: Any
    ) -> Any:
        """Inputs and result are [tokens, heads, 1, size]; `k` and `v` are the whole pool."""
        q = q.reshape(*self.batch.tokens.shape, q.shape[1], -1)  # [rows, length, heads, size]
        k, v = (pool.squeeze(2)[self.sources] for pool in (k, v))  # [rows, keys, heads, size]
        mixed = attend(q.swapaxes(1, 2), k.swapaxes(1, 2), v.swapaxes(1, 2), **options)
        return mixed.swapaxes(1, 2).flatten(0, 1)[:, :, None]


class TreeCache:
    """One layer's prefix cache, in place of mlx-lm's. Give it each batch's layout beforehand."""

    layout: Layout

    def __init__(self, window: int | None) -> None:
        self._window = window
        self.state: list[mx.array] = []  # keys and values, each [tokens, heads, 1, size]

    @property
    def offset(self) -> mx.array:
        return self.layout.positions

    def make_mask(self, _length: int, window_size: int | None = None, **_: object) -> mx.array:
        return self.layout.mask(window_size or self._window)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> list[mx.array]:
        """The pool: the cached keys and values, and then the batch's own."""
        pool = [keys, values]
        if self.state:
            pool = [mx.concatenate([old, new]) for old, new in zip(self.state, pool, strict=True)]
        self.state = [part[self.layout.keep] for part in pool] if self.layout.keep.size else []
        return pool
