"""Matrix products on numpy's OpenBLAS: dense or quantised, with one matrix or one per expert."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.workers import Floats, output, output_rows, rows_of, scratch, spread, view

# The float32 [features, inputs] at an index into stored weights: some features, or an expert.
Weights = Callable[[slice | int], Floats]

WIDENED_FLOATS = 1 << 24  # of a narrow or quantised matrix at a time
FEW_TOKENS = 128


def linear(layer: nn.Linear, x: mx.array) -> mx.array:
    bias = view(layer.bias) if "bias" in layer else None
    return _linear(x, layer.weight, bias).astype(
        mx.result_type(x, layer.weight, layer.get("bias", x))
    )


def matmul(a: mx.array, b: mx.array) -> Any:
    if not isinstance(b, mx.array) or min(a.ndim, b.ndim) < 2 or not b.size:
        return NotImplemented
    product = _linear(a, b.T) if b.ndim == 2 else _batched(view(a), view(b))
    return product.astype(mx.result_type(a, b))


def quantized_matmul(
    x: mx.array,
    w: mx.array,
    scales: mx.array,
    biases: mx.array | None = None,
    transpose: bool = True,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
) -> Any:
    if w.ndim != 2 or not (transpose and group_size and bits):
        return NotImplemented
    weights = _quantised(w, scales, biases, group_size, bits, mode)
    return _in_blocks(x, weights, len(w), WIDENED_FLOATS // x.shape[-1]).astype(_dtype(x, biases))


def gather_mm(
    x: mx.array,
    w: mx.array,
    lhs_indices: mx.array | None = None,
    rhs_indices: mx.array | None = None,
    sorted_indices: bool = False,
) -> Any:
    if w.ndim != 3 or lhs_indices is not None or rhs_indices is None:
        return NotImplemented
    product = _by_expert(x, _dense(w.swapaxes(1, 2)), w.shape[2], rhs_indices)
    return product.astype(mx.result_type(x, w))


def gather_qmm(
    x: mx.array,
    w: mx.array,
    scales: mx.array,
    biases: mx.array | None = None,
    lhs_indices: mx.array | None = None,
    rhs_indices: mx.array | None = None,
    transpose: bool = True,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
    global_scale: mx.array | None = None,
    sorted_indices: bool = False,
) -> Any:
    plain = w.ndim == 3 and transpose and lhs_indices is None and global_scale is None
    if not (plain and group_size and bits) or rhs_indices is None:
        return NotImplemented
    weights = _quantised(w, scales, biases, group_size, bits, mode)
    return _by_expert(x, weights, w.shape[1], rhs_indices).astype(_dtype(x, biases))


def cost(inputs: Floats, weight: Floats) -> int:
    """Of their product, in the floats that a pointwise kernel would get through meanwhile."""
    return weight.size * (len(inputs) + 8) // 256  # reading the weights costs as much as 8 tokens


def multiply(inputs: Floats, weight: Floats, bias: Floats | None, outputs: Floats) -> None:
    def tile(tokens: slice, features: slice) -> None:
        out = outputs[tokens, features]
        if len(inputs) < FEW_TOKENS:  # OpenBLAS reads the weights up to twice as fast this way
            out[:] = (weight[features] @ inputs[tokens].T).T
        else:
            np.matmul(inputs[tokens], weight[features].T, out=out)
        if bias is not None:
            out += bias[features]

    # Each core repacks the whole of the operand that is not split, so split the larger one.
    every, floats = slice(None), cost(inputs, weight)
    if len(inputs) > len(weight):
        spread(lambda part: tile(part, every), len(inputs), floats)
    else:
        spread(lambda part: tile(every, part), len(weight), floats)


def _linear(x: mx.array, w: mx.array, bias: Floats | None = None) -> mx.array:
    features, inputs = w.shape
    step = features if w.dtype == mx.float32 else WIDENED_FLOATS // inputs
    return _in_blocks(x, _dense(w), features, step, bias)


def _in_blocks(
    x: mx.array, weights: Weights, features: int, step: int, bias: Floats | None = None
) -> mx.array:
    inputs = rows_of(x)
    result, outputs = output_rows(x, features)
    for start in range(0, features, step):
        block = slice(start, start + step)
        multiply(inputs, weights(block), None if bias is None else bias[block], outputs[:, block])
    return result


def _by_expert(x: mx.array, weights: Weights, features: int, experts: mx.array) -> mx.array:
    """`x` is [..., tokens, inputs], and `experts` names a matrix for each of the leading axes."""
    shape = (*np.broadcast_shapes(x.shape[:-2], experts.shape), x.shape[-2])
    chosen = np.broadcast_to(np.asarray(experts)[..., None], shape).ravel()
    inputs = rows_of(mx.broadcast_to(x, (*shape, x.shape[-1])))
    result, outputs = output(len(inputs), features)
    for expert in np.unique(chosen).tolist():
        rows = np.flatnonzero(chosen == expert)
        products = scratch("products", len(rows), features)
        multiply(inputs[rows], weights(expert), None, products)
        outputs[rows] = products
    return result.reshape(*shape, features)


def _batched(a: Floats, b: Floats) -> mx.array:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result, out = output(*batch, a.shape[-2], b.shape[-1])
    a, b, out = (
        each.swapaxes(0, int(np.argmax(batch)))  # the cores share out the longest axis
        for each in (*(np.broadcast_to(m, batch + m.shape[-2:]) for m in (a, b)), out)
    )
    spread(lambda part: np.matmul(a[part], b[part], out=out[part]), len(out), a.size + b.size)
    return result


def _dense(w: mx.array) -> Weights:
    return view(w).__getitem__ if w.dtype == mx.float32 else lambda index: view(w[index])


def _quantised(
    w: mx.array, scales: mx.array, biases: mx.array | None, group_size: int, bits: int, mode: str
) -> Weights:
    def widened(index: slice | int) -> Floats:
        if biases is None:  # the 4-bit and 8-bit floats; only `affine` has biases
            return view(mx.dequantize(w[index], scales[index], None, group_size, bits, mode))
        packed, scale, bias = np.asarray(w)[index], rows_of(scales[index]), rows_of(biases[index])
        packed = np.ascontiguousarray(packed).view(np.uint8)
        out = scratch("widened", *scale.shape, group_size)
        spread(
            lambda part: loops.dequantise(packed[part], scale[part], bias[part], bits, out[part]),
            len(out),
            out.size,
        )
        return out.reshape(len(out), -1)

    return widened


def _dtype(x: mx.array, biases: mx.array | None) -> mx.Dtype:
    return x.dtype if biases is None else mx.result_type(x, biases)
