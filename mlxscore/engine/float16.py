"""Fast precision: weight matmuls and attention in float16, and all between them in float32.

Weights are narrowed as a layer runs, so the model keeps one copy of them. The tuned CPU kernels
have only float32: around those, inputs and results are rounded to the values that float16 has.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from mlxscore.engine.device import on_gpu
from mlxscore.engine.layers import DENSE, EXPERTS, in_head, intercept


class Float16:
    def __init__(self, emulated: bool) -> None:
        self._emulated = emulated

    def apply_to(self, model: nn.Module) -> None:
        """The head keeps its float32 results, since float16 logits would tie."""
        head = in_head(model)
        for module in model.modules():
            if isinstance(module, (*DENSE, *EXPERTS)) and id(module) not in head:
                intercept(module, partial(self._multiply, copy.copy(module)))

    def rounded(self, x: mx.array) -> mx.array:
        """Float32 with float16's values, which a GPU's TF32 products take exactly."""
        if not self._emulated:
            return _widen(_narrow(x))
        from mlxscore.engine.cpu.pointwise import to_float16_values  # needs numba

        return to_float16_values(x)

    def attend(
        self, attend: Callable[..., mx.array], q: mx.array, k: mx.array, v: mx.array, **options: Any
    ) -> mx.array:
        if self._emulated:
            return self.rounded(attend(*map(self.rounded, (q, k, v)), **options)).astype(q.dtype)
        options = {name: _narrow_if_float(each) for name, each in options.items()}
        return _widen(attend(*map(_narrow, (q, k, v)), **options)).astype(q.dtype)

    def _multiply(self, layer: nn.Module, _: object, x: mx.array, *args: Any, **kwargs: Any) -> Any:
        if self._emulated or (isinstance(layer, EXPERTS) and not on_gpu()):  # float32 only
            return self.rounded(layer(self.rounded(x), *args, **kwargs)).astype(x.dtype)
        layer = copy.copy(layer)
        for name in {"weight", "bias", "scales", "biases"} & layer.keys():
            layer[name] = _narrow_if_float(layer[name])
        return _widen(layer(_narrow(x), *args, **kwargs)).astype(x.dtype)


def _narrow(x: mx.array) -> mx.array:
    return x.astype(mx.float16)


def _narrow_if_float(x: Any) -> Any:
    return _narrow(x) if isinstance(x, mx.array) and mx.issubdtype(x.dtype, mx.floating) else x


@partial(mx.compile, shapeless=True)
def _widen(x: mx.array) -> mx.array:
    """An overflow becomes NaN. As infinity, a sigmoid or a cap would make it finite and wrong."""
    return mx.where(mx.abs(x) == mx.inf, mx.nan, x).astype(mx.float32)
