"""Hooks for MLX's attention and RoPE, where a GPU's own would cost memory or accuracy."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np

from mlxscore.engine.device import Pace, on_gpu
from mlxscore.engine.limits import floor_power

SCORES_AT_ONCE = 1 << 24  # 64 MB, and as much again for the mask's and the softmax's results
# Metal's RoPE uses fast sines, whose error grows with the angle.
FAST_SINES_UP_TO = 1024


def in_pieces(
    pace: Pace,
    attend: Callable[..., mx.array],
    q: mx.array,
    k: mx.array,
    v: mx.array,
    *,
    mask: mx.array | str | None = None,
    **options: Any,
) -> mx.array:
    """Without a fused kernel MLX makes the whole score matrix, so attend a few queries at once."""
    rows, heads, length, _ = q.shape
    step = floor_power(SCORES_AT_ONCE // (rows * heads * k.shape[2]))
    if length <= step or _is_fused(q, v):
        return attend(q, k, v, mask=mask, **options)

    pieces = []
    for start in range(0, length, step):
        queries, keys, own_mask = slice(start, start + step), slice(None), mask
        if isinstance(mask, str):  # causal, and the queries are the last of the keys
            keys = slice(k.shape[2] - length + min(queries.stop, length))
        elif mask is not None and mask.ndim > 1 and mask.shape[-2] > 1:
            own_mask = mask[..., queries, :]
        inputs = q[:, :, queries], k[:, :, keys], v[:, :, keys]
        pieces.append(attend(*inputs, mask=own_mask, **options))
        pace(pieces[-1])
    return mx.concatenate(pieces, 2)


def _is_fused(q: mx.array, v: mx.array) -> bool:
    """The sizes that both Metal and cuDNN take; cuDNN takes no float32. Decides no score."""
    usual = q.shape[-1] == v.shape[-1] in (64, 80, 128)
    return on_gpu() and usual and (mx.metal.is_available() or q.dtype != mx.float32)


def precise_rope(
    _: object,
    x: mx.array,
    dims: int,
    *,
    traditional: bool,
    base: float | None,
    scale: float,
    offset: int | mx.array,
    freqs: mx.array | None = None,
) -> mx.array:
    """As `mx.fast.rope`, from `mx.cos` and `mx.sin`, which are precise on every device."""
    if freqs is None:
        freqs = mx.array(np.float32(base) ** (np.arange(0, dims, 2, dtype=np.float32) / dims))
    starts = mx.array(offset).reshape(-1, *[1] * (x.ndim - 1))  # one, or one for each row
    angles = (starts + mx.arange(x.shape[-2])[:, None]) * (scale / freqs)
    cos, sin = mx.cos(angles), mx.sin(angles)

    pairs = (-1, 2) if traditional else (2, -1)  # neighbours, or the two halves
    axis = -1 if traditional else -2
    a, b = (part.squeeze(axis) for part in mx.unflatten(x[..., :dims], -1, pairs).split(2, axis))
    turned = mx.stack([a * cos - b * sin, a * sin + b * cos], axis).flatten(-2).astype(x.dtype)
    return turned if dims == x.shape[-1] else mx.concatenate([turned, x[..., dims:]], -1)
