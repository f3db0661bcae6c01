"""The SwiGLU MLP as one kernel, so that its wide activations never become MLX arrays."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx_lm.models import granite, llama, ministral3, olmo3, qwen2, qwen3, qwen3_next

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.matmul import multiply
from mlxscore.engine.cpu.workers import output, rows_of, scratch, spread, view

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
FEATURES_AT_ONCE = 4608  # bounds each thread's scratch space


def gated_mlp(layer: nn.Module, x: mx.array) -> Any:
    parts = layer.gate_proj, layer.up_proj, layer.down_proj
    if not all(
        type(part) is nn.Linear and part.weight.dtype == mx.float32 and "bias" not in part
        for part in parts
    ):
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

    spread(expand, len(gate), gate.size + hidden.size)
    result, outputs = output(len(inputs), len(down))
    multiply(hidden.T, down, None, outputs)
    return result.reshape(*x.shape[:-1], -1)
