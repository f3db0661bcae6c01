"""Sliding windows where transformers has them, in any family."""

import inspect
import math
from functools import cache
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from mlxscore.checkpoints.families.family import Config, unsupported


class Windowed(nn.Module):
    """Mixed into a decoder layer that mlx-lm would let see the whole context."""

    window: int

    def __call__(self, x: mx.array, *args: Any, **kwargs: Any) -> Any:
        from mlx_lm.models.base import create_attention_mask

        call = inspect.signature(super().__call__).bind(x, *args, **kwargs)
        as_array = isinstance(call.arguments["mask"], mx.array)
        mask = create_attention_mask(x, call.arguments.get("cache"), self.window, as_array)
        call.arguments["mask"] = mask
        return super().__call__(*call.args, **call.kwargs)


def correct_windows(model: nn.Module, text: Config) -> None:
    window = text.get("sliding_window")
    kinds = text.get("layer_types") or ["sliding_attention"] * len(model.layers)
    wanted = [bool(window) and kind == "sliding_attention" for kind in kinds]
    if window == 0 and "sliding_attention" in (text.get("layer_types") or ()):
        raise unsupported(text, "sliding layers whose window is 0")
    sliding = sliding_caches(model)
    if any(sliding):  # mlx-lm's class has windows, though perhaps in a pattern of its own
        if text.get("layer_types") and sliding != wanted[: len(sliding)]:
            raise unsupported(text, f"layer_types = {kinds}")
    elif window and window < (text.get("max_position_embeddings") or math.inf):
        for layer, slides in zip(model.layers, wanted, strict=False):
            if slides:
                kind: type = type(layer)
                layer.__class__, layer.window = _windowed(kind), window


def sliding_caches(model: nn.Module) -> list[bool]:
    """Which of its caches mlx-lm's own class gives a window."""
    caches = model.make_cache() if hasattr(model, "make_cache") else []
    return [bool(getattr(each, "max_size", None)) for each in caches]


@cache
def _windowed(layer: type) -> type:
    return type(f"Windowed{layer.__name__}", (Windowed, layer), {})
