"""The leaves that work token by token: SwiGLU, RMS norm and the softmax's normaliser."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu import loops
from mlxscore.engine.cpu.workers import output, rows_of, spread, view


def swiglu(gate: mx.array, x: mx.array) -> mx.array:
    gates, inputs = rows_of(gate), rows_of(x)
    result, out = output(*inputs.shape)
    spread(lambda part: loops.swiglu(gates[part], inputs[part], out[part]), len(out), out.size)
    return result.reshape(x.shape).astype(x.dtype)


class RMSNorm(nn.RMSNorm):
    def __call__(self, x: mx.array) -> mx.array:
        inputs, weight = rows_of(x), view(self.weight)
        result, out = output(*inputs.shape)
        spread(
            lambda part: loops.rms_norm(inputs[part], weight, self.eps, out[part]),
            len(out),
            out.size,
        )
        return result.reshape(x.shape).astype(x.dtype)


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
