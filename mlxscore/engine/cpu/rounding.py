"""Float16's rounding in float32 arrays, to try fast precision at the tuned kernels' speed."""

import mlx.core as mx
import numpy as np
from numpy import float32, int32

from mlxscore.engine.cpu.loops import compiled
from mlxscore.engine.cpu.workers import Floats, output, rows_of, spread

EXPONENT_BITS = int32(0x7F800000)
SMALLEST_NORMAL, LARGEST = float32(2**-14), float32(65504)
DROPPED_BITS = float32(2**13)


def to_float16_values(x: mx.array) -> mx.array:
    """Each number rounded to the nearest float16, or NaN where that would overflow."""
    inputs = rows_of(x)
    result, out = output(*inputs.shape)
    spread(lambda part: _round(inputs[part], out[part]), len(out), out.size)
    return result.reshape(x.shape)


@compiled
def _round(x: Floats, out: Floats) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            size = abs(x[row, i])
            power = int32(float32(size).view(int32) & EXPONENT_BITS).view(float32)
            # A sum with this has no room for the bits that float16 lacks.
            rounder = max(power, SMALLEST_NORMAL) * DROPPED_BITS
            size = size + rounder - rounder
            out[row, i] = np.copysign(size, x[row, i]) if size <= LARGEST else float32(np.nan)
