"""Linear layers on numpy's OpenBLAS."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu.workers import Floats, output, rows_of, spread, view

WIDENED_FLOATS = 1 << 24  # of a narrow or quantised matrix at a time
FEW_TOKENS = 128


def linear(layer: nn.Module, x: mx.array) -> mx.array:
    inputs = rows_of(x)
    features = len(layer.weight)
    result, outputs = output(len(inputs), features)
    bias = view(layer.bias) if "bias" in layer else None

    step = features if layer.weight.dtype == mx.float32 else WIDENED_FLOATS // x.shape[-1]
    for start in range(0, features, step):
        block = slice(start, start + step)
        weight = view(layer.weight) if step == features else _widened(layer, block)
        multiply(inputs, weight, None if bias is None else bias[block], outputs[:, block])
    return result.reshape(*x.shape[:-1], features).astype(x.dtype)


def _widened(layer: nn.Module, block: slice) -> Floats:
    if "scales" not in layer:
        return view(layer.weight[block])
    parts = [layer[name][block] for name in ("scales", "biases") if layer.get(name) is not None]
    if layer.mode == "affine":
        parts = [part.astype(mx.float32) for part in parts]
    packing = {"group_size": layer.group_size, "bits": layer.bits, "mode": layer.mode}
    return view(mx.dequantize(layer.weight[block], *parts, **packing))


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
    every, floats = slice(None), inputs.size + weight.size
    if len(inputs) > len(weight):
        spread(lambda part: tile(part, every), len(inputs), floats)
    else:
        spread(lambda part: tile(every, part), len(weight), floats)


class Linear(nn.Linear):
    __call__ = linear


class QuantizedLinear(nn.QuantizedLinear):
    __call__ = linear


class Embedding(nn.Embedding):
    as_linear = linear


class QuantizedEmbedding(nn.QuantizedEmbedding):
    as_linear = linear


LEAVES = {leaf.__base__: leaf for leaf in (Linear, QuantizedLinear, Embedding, QuantizedEmbedding)}
