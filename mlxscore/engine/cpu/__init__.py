"""Tuned kernels for Linux CPUs, where MLX ships a reference BLAS and scalar, one-thread maths.

Each kernel stands in for one function of MLX or mlx-lm and takes the same arguments. It views its
inputs as numpy arrays, which copies nothing, and fills an MLX output in place. For a case that it
does not cover it returns `NotImplemented`, and the original runs. No model is changed or copied.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models import gated_delta

from mlxscore.engine.cpu import attention, matmul, mlp, pointwise, recurrence, rope, workers
from mlxscore.engine.cpu.pointwise import normalise

__all__ = ["normalise", "tuned_kernels"]

KERNELS: list[tuple[object, str, Callable[..., Any]]] = [
    (nn.Linear, "__call__", matmul.linear),
    (mx.array, "__matmul__", matmul.matmul),
    (mx, "matmul", matmul.matmul),
    (mx, "quantized_matmul", matmul.quantized_matmul),
    (mx, "gather_mm", matmul.gather_mm),
    (mx, "gather_qmm", matmul.gather_qmm),
    (mx.fast, "scaled_dot_product_attention", attention.attend),
    (mx.fast, "rope", rope.rope),
    (mx.fast, "rms_norm", pointwise.rms_norm),
    (mx.fast, "layer_norm", pointwise.layer_norm),
    (mx.array, "__getitem__", pointwise.take_rows),
    (mx, "softmax", pointwise.softmax),
    (mx, "logsumexp", pointwise.logsumexp),
    (mx, "exp", pointwise.exp),
    (mx, "tanh", pointwise.tanh),
    (mx, "sigmoid", pointwise.sigmoid),
    (nn, "silu", pointwise.silu),
    (nn, "gelu", pointwise.gelu),
    (nn, "gelu_approx", pointwise.gelu_tanh),
    (nn.layers.activations, "gelu", pointwise.gelu),  # where `nn.GELU` looks for them
    (nn.layers.activations, "gelu_approx", pointwise.gelu_tanh),
    (gated_delta, "gated_delta_ops", recurrence.gated_delta),
    *((layer, "__call__", mlp.gated_mlp) for layer in mlp.LAYERS),
    *((layer, "__call__", mlp.gelu_mlp) for layer in mlp.GELU_LAYERS),
]
FLOATS = (mx.float32, mx.float16, mx.bfloat16)

_one_thread_at_a_time = threading.RLock()
_wanted = ContextVar("tuned kernels are wanted", default=False)


@contextmanager
def tuned_kernels() -> Iterator[None]:
    """Swap the kernels in for this thread, and put everything back afterwards.

    Gradients do not pass through them, so never yield to a caller's code inside this block.
    """
    with _one_thread_at_a_time, workers.one_blas_thread(), ExitStack() as undo:
        undo.callback(_wanted.reset, _wanted.set(True))
        if _compiles():  # `mx.compile` calls a function on placeholders, which have no values
            mx.disable_compile()
            undo.callback(mx.enable_compile)
        for owner, name, kernel in KERNELS:
            original = getattr(owner, name)
            setattr(owner, name, _stand_in(kernel, original))
            undo.callback(setattr, owner, name, original)
        yield


def _stand_in(kernel: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        first = next((each for each in args if isinstance(each, mx.array)), None)
        result = NotImplemented
        covered = first is not None and first.size and first.dtype in FLOATS
        if _wanted.get() and covered and "stream" not in kwargs:
            outer = _wanted.set(False)  # a kernel that calls MLX gets the original
            try:
                result = kernel(*args, **kwargs)
            finally:
                _wanted.reset(outer)
        return original(*args, **kwargs) if result is NotImplemented else result

    return call


def _compiles() -> bool:
    """MLX has no getter for this setting, but a compiled function's body runs only once."""
    runs: list[None] = []
    function = mx.compile(lambda: runs.append(None))
    function()
    function()
    return len(runs) == 1
