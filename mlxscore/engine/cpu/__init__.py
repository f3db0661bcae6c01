"""Tuned leaves for Linux CPUs, where MLX ships a reference BLAS and scalar, one-thread maths.

A leaf views its MLX inputs as numpy arrays, which copies nothing, and fills an MLX output in
place. Leaves are swapped into a copy of a model, never into mlx-lm's modules. They are opaque to
MLX's gradients, so nothing can be trained through them.
"""

import copy
from functools import cache
from types import FunctionType

import mlx.nn as nn

from mlxscore.engine.cpu import attention, matmul, mlp, pointwise, rope
from mlxscore.engine.cpu.pointwise import normalise

__all__ = ["normalise", "with_fast_matmul", "with_leaves"]

# The functions that mlx-lm's layers call by these global names.
FUNCTION_LEAVES = {
    "scaled_dot_product_attention": attention.attend,
    "swiglu": pointwise.swiglu,
}


def with_fast_matmul(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)  # the copy shares the weights
    for module in model.modules():
        module.__class__ = matmul.LEAVES.get(type(module), type(module))
    return model


def with_leaves(model: nn.Module) -> nn.Module:
    model = with_fast_matmul(model)
    rope.swap_in(model)
    for module in model.modules():
        kind: type = type(module)
        if kind is nn.RMSNorm:
            module.__class__ = pointwise.RMSNorm
        elif mlp.fits(module):
            module.__class__ = mlp.GatedMLP
        else:
            module.__class__ = _calling_leaves(kind)
    return model


@cache
def _calling_leaves(layer: type) -> type:
    """A subclass that runs the layer's own code, with our functions under the names it calls."""
    call = layer.__call__
    if not isinstance(call, FunctionType) or FUNCTION_LEAVES.keys().isdisjoint(
        call.__code__.co_names
    ):
        return layer
    names = call.__globals__ | FUNCTION_LEAVES
    rebound = FunctionType(call.__code__, names, None, call.__defaults__, call.__closure__)
    rebound.__kwdefaults__ = call.__kwdefaults__
    return type(layer.__name__, (layer,), {"__call__": rebound})
