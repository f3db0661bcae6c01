"""The SwiGLU MLP as one leaf, so that its wide activations never become MLX arrays."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu.matmul import Linear, multiply
from mlxscore.engine.cpu.pointwise import gated
from mlxscore.engine.cpu.workers import CACHED_FLOATS, output, spread, view

# All that the stock layer's code names: `down_proj(swiglu(gate_proj(x), up_proj(x)))`.
STOCK_NAMES = ("down_proj", "swiglu", "gate_proj", "up_proj")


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
        inputs = view(x).reshape(-1, x.shape[-1])
        gate, up, down = (view(p.weight) for p in (self.gate_proj, self.up_proj, self.down_proj))
        hidden = np.empty((len(gate), len(inputs)), np.float32)  # [features, tokens]
        step = max(1, CACHED_FLOATS // len(inputs))

        def expand(features: slice) -> None:
            gates = gate[features] @ inputs.T
            ups = np.matmul(up[features], inputs.T, out=hidden[features])
            for start in range(0, len(ups), step):
                rows = slice(start, start + step)
                gated(gates[rows], ups[rows], out=ups[rows])

        spread(expand, len(gate), gate.size + hidden.size)
        result, outputs = output(len(inputs), len(down))
        multiply(hidden.T, down, None, outputs)
        return result.reshape(*x.shape[:-1], -1).astype(x.dtype)
