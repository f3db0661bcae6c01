"""The SwiGLU MLP as one leaf, so that its wide activations never become MLX arrays."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.matmul import Linear, multiply
from mlxscore.engine.cpu.workers import output, rows_of, scratch, spread, view

# All that the stock layer's code names: `down_proj(swiglu(gate_proj(x), up_proj(x)))`.
STOCK_NAMES = ("down_proj", "swiglu", "gate_proj", "up_proj")
FEATURES_AT_ONCE = 4608  # bounds each thread's scratch space


def fits(module: nn.Module) -> bool:
    code = getattr(type(module).__call__, "__code__", None)
    return (
        code is not None
        and code.co_names == STOCK_NAMES
        and all(
            type(part) is Linear and part.weight.dtype == mx.float32 and "bias" not in part
            for part in (module.gate_proj, module.up_proj, module.down_proj)
        )
    )


class GatedMLP(nn.Module):
    def __call__(self, x: mx.array) -> mx.array:
        inputs = rows_of(x)
        gate, up, down = (view(p.weight) for p in (self.gate_proj, self.up_proj, self.down_proj))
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
        return result.reshape(*x.shape[:-1], -1).astype(x.dtype)
