"""A stand-in for mlx-lm's key-value cache, through which its models attend over a tree."""

from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from mlxscore.engine.batches import Batch


@dataclass(frozen=True)
class TreePositions:
    """Stands where a model expects an offset. No number, so that only a tree's RoPE can use it."""

    of_tokens: mx.array  # [rows * length]


class Layout:
    """A batch's indices on the device, made once for all layers."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.positions = TreePositions(mx.array(batch.positions.ravel()))
        self.sources = mx.array(batch.sources, mx.int32)
        self.keep = mx.array(batch.keep, mx.int32)
        self._masks: dict[int | None, mx.array] = {}

    def mask(self, window: int | None) -> mx.array:
        """[rows, 1, length, keys]"""
        if window not in self._masks:
            mask = self.batch.mask if window is None else self.batch.mask_within(window)
            self._masks[window] = mx.array(mask.view(np.uint8)[:, None], mx.bool_)
        return self._masks[window]


class TreeCache:
    """One layer's prefix cache. Give it each batch's layout before the forward pass."""

    layout: Layout

    def __init__(self) -> None:
        self._kept: list[mx.array] = []  # keys and values, each [tokens, heads, size]

    @property
    def offset(self) -> TreePositions:
        return self.layout.positions

    def make_mask(self, _length: int, window_size: int | None = None, **_: object) -> mx.array:
        return self.layout.mask(window_size)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> list[mx.array]:
        """From each row's own [rows, heads, length, size] to all that it sees, [.., keys, size]."""
        pool = [own.transpose(0, 2, 1, 3).flatten(0, 1) for own in (keys, values)]
        if self._kept:
            pool = [mx.concatenate([old, new]) for old, new in zip(self._kept, pool, strict=True)]
        self._kept = [part[self.layout.keep] for part in pool] if self.layout.keep.size else []
        mx.async_eval(self._kept)  # or every layer's pool would stay alive to the batch's end
        return [part[self.layout.sources].transpose(0, 2, 1, 3) for part in pool]
