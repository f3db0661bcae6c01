"""The leaves that work token by token: SwiGLU, RMS norm and the softmax's normaliser."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.cpu.workers import Floats, by_rows, output, view


def gated(gate: Floats, x: Floats, out: Floats) -> None:
    """`silu(gate) * x`; `out` may be `x`."""
    np.multiply(gate, x, out=out)
    denominator = np.negative(gate)
    np.exp(denominator, out=denominator)
    denominator += 1
    out /= denominator


def swiglu(gate: mx.array, x: mx.array) -> mx.array:
    gates, inputs = (view(each).reshape(-1, x.shape[-1]) for each in (gate, x))
    result, outputs = output(*inputs.shape)
    by_rows(lambda rows: gated(gates[rows], inputs[rows], outputs[rows]), *inputs.shape)
    return result.reshape(x.shape).astype(x.dtype)


class RMSNorm(nn.RMSNorm):
    def __call__(self, x: mx.array) -> mx.array:
        width = x.shape[-1]
        inputs, weight = view(x).reshape(-1, width), view(self.weight)
        result, outputs = output(*inputs.shape)

        def work(rows: slice) -> None:
            scale = (np.vecdot(inputs[rows], inputs[rows]) / width + self.eps) ** -0.5
            out = np.multiply(inputs[rows], scale[:, None], out=outputs[rows])
            out *= weight

        by_rows(work, *inputs.shape)
        return result.reshape(x.shape).astype(x.dtype)


def normalise(logits: mx.array) -> tuple[mx.array, mx.array]:
    """As `head.normalise`. numpy sums pairwise, so it needs no blocks."""
    inputs = view(logits)
    peaks, sums = np.empty((2, len(inputs)), np.float32)

    def work(rows: slice) -> None:
        peaks[rows] = inputs[rows].max(-1)
        terms = inputs[rows] - peaks[rows, None]
        sums[rows] = np.exp(terms, out=terms).sum(-1)

    by_rows(work, *inputs.shape)
    return mx.array(peaks), mx.log(mx.array(sums))
