"""The kernels that work token by token: activations, norms, the softmax and gathering."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.workers import (
    Floats,
    in_blocks,
    output,
    output_rows,
    rows_of,
    spread,
    view,
)


def by_rows(loop: Callable[..., object], x: mx.array, *arguments: object) -> mx.array:
    """Share out the rows of `x` among the cores, which each call `loop(rows, *arguments, out)`."""
    inputs = rows_of(x if x.ndim else x[None])
    result, out = output_rows(x, inputs.shape[1])
    spread(lambda part: loop(inputs[part], *arguments, out[part]), len(out), out.size)
    return result.reshape(x.shape).astype(x.dtype)


exp = partial(by_rows, np.exp)
tanh = partial(by_rows, np.tanh)
sigmoid = partial(by_rows, loops.sigmoid)
silu = partial(by_rows, loops.silu)
gelu = partial(by_rows, loops.gelu)
gelu_tanh = partial(by_rows, loops.gelu_tanh)
to_float16_values = partial(by_rows, loops.to_float16_values)


def rms_norm(x: mx.array, weight: mx.array | None, eps: float) -> mx.array:
    return by_rows(loops.rms_norm, _promoted(x, weight), _filled(weight, 1, x), eps)


def layer_norm(x: mx.array, weight: mx.array | None, bias: mx.array | None, eps: float) -> mx.array:
    x = _promoted(_promoted(x, weight), bias)
    return by_rows(loops.layer_norm, x, _filled(weight, 1, x), _filled(bias, 0, x), eps)


def softmax(x: mx.array, axis: object = None, precise: bool = False) -> Any:
    def loop(rows: Floats, out: Floats) -> None:
        np.exp(np.subtract(rows, rows.max(1, keepdims=True), out=out), out=out)
        out /= out.sum(1, keepdims=True)

    return by_rows(loop, x) if axis in (-1, x.ndim - 1) else NotImplemented


def take_rows(x: mx.array, index: object) -> Any:
    """`x[index]`. MLX gathers number by number from an array that is part of a wider one."""
    if not (isinstance(index, mx.array) and mx.issubdtype(index.dtype, mx.integer) and index.size):
        return NotImplemented
    if x.ndim < 2 or x.dtype != mx.float32:
        return NotImplemented
    inputs, rows = view(x), np.array(index).ravel()
    result, out = output(len(rows), *x.shape[1:])

    def work(part: slice) -> None:
        if inputs.flags.c_contiguous:  # `take` would first copy any other array whole
            np.take(inputs, rows[part], 0, out[part], mode="wrap")
        else:
            for some in in_blocks(part):
                out[some] = inputs[rows[some]]

    spread(work, len(rows), out.size)
    return result.reshape(*index.shape, *x.shape[1:])


def normalise(logits: mx.array) -> tuple[mx.array, mx.array]:
    """As `head.normalise`."""
    inputs = rows_of(logits)
    peaks, sums = np.empty((2, len(inputs)), np.float32)

    def work(part: slice) -> None:
        for row in range(part.start, part.stop):
            peaks[row] = inputs[row].max()
            sums[row] = loops.sum_of_exponentials(inputs[row], peaks[row])

    spread(work, len(inputs), inputs.size)
    return mx.array(peaks), mx.log(mx.array(sums))


def logsumexp(x: mx.array, axis: object = None, keepdims: bool = False) -> Any:
    """For generation, which takes it over the vocabulary at every step."""
    if x.ndim != 2 or axis not in (-1, 1) or not keepdims:
        return NotImplemented
    return mx.add(*normalise(x))[:, None].astype(x.dtype)


def _promoted(x: mx.array, parameter: mx.array | None) -> mx.array:
    return x if parameter is None else x.astype(mx.result_type(x, parameter))


def _filled(parameter: mx.array | None, default: float, x: mx.array) -> Floats:
    if parameter is None:
        return np.full(x.shape[-1], default, np.float32)
    return np.ascontiguousarray(view(parameter)).reshape(x.shape[-1])
