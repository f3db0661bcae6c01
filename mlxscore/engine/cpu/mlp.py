"""An MLP as one kernel, so that its wide activations never become MLX arrays."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx_lm.models import gpt2, granite, llama, ministral3, olmo3, qwen2, qwen3, qwen3_next

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.matmul import cost, multiply
from mlxscore.engine.cpu.workers import in_blocks, output_rows, rows_of, scratch, spread, view
from mlxscore.gelu_mlp import GeluMLP

# Each is `down_proj(swiglu(gate_proj(x), up_proj(x)))`. Other MLPs run on the separate kernels.
LAYERS = (
    granite.MLP,
    llama.MLP,
    ministral3.MLP,
    olmo3.Olmo3MLP,
    qwen2.MLP,
    qwen3.MLP,
    qwen3_next.Qwen3NextMLP,
)
GELU_LAYERS = (gpt2.MLP, GeluMLP)
FEATURES_AT_ONCE = 4608  # bounds each thread's scratch space


def gated_mlp(layer: nn.Module, x: mx.array) -> Any:
    parts = layer.gate_proj, layer.up_proj, layer.down_proj
    if not all(_is_plain(part) and "bias" not in part for part in parts):
        return NotImplemented

    inputs = rows_of(x)
    gate, up, down = (view(part.weight) for part in parts)
    hidden = scratch("hidden", len(gate), len(inputs))  # [features, tokens]

    def expand(features: slice) -> None:
        for start in range(features.start, features.stop, FEATURES_AT_ONCE):
            part = slice(start, min(start + FEATURES_AT_ONCE, features.stop))
            gates, ups = scratch("projections", 2, *hidden[part].shape)
            np.matmul(gate[part], inputs.T, out=gates)
            np.matmul(up[part], inputs.T, out=ups)
            loops.swiglu(gates, ups, hidden[part])

    spread(expand, len(gate), 2 * cost(inputs, gate))
    result, outputs = output_rows(x, len(down))
    multiply(hidden.T, down, None, outputs)
    return result


def gelu_mlp(layer: nn.Module, x: mx.array) -> Any:
    is_ours = isinstance(layer, GeluMLP)
    first, second = (
        (layer[layer.first], layer[layer.second]) if is_ours else (layer.c_fc, layer.c_proj)
    )
    if not all(_is_plain(part) and "bias" in part for part in (first, second)):
        return NotImplemented

    inputs, up, bias = rows_of(x), view(first.weight), view(first.bias)
    gelu = loops.gelu if is_ours and layer.exact else loops.gelu_tanh
    hidden = scratch("hidden", len(inputs), len(up))
    multiply(inputs, up, None, hidden)

    def activate(tokens: slice) -> None:
        for rows in (hidden[some] for some in in_blocks(tokens)):
            gelu(np.add(rows, bias, out=scratch("biased", *rows.shape)), rows)

    spread(activate, len(inputs), hidden.size)
    result, outputs = output_rows(x, len(second.weight))
    multiply(hidden, view(second.weight), view(second.bias), outputs)
    return result


def _is_plain(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear and layer.weight.dtype == mx.float32
