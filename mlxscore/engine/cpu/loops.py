"""The arithmetic between matmuls, compiled by numba: one vectorised pass each, without the GIL.

Arrays are float32 and contiguous. A NaN in is a NaN out, since the engine looks for them.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int32
from numpy.typing import NDArray

from mlxscore.engine.cpu.workers import Floats

compiled = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
# Lets a sum run in several lanes. Not for `exp`, whose rounding tricks it would undo.
compiled_sum = njit(nogil=True, cache=True, fastmath={"contract", "reassoc"})

LOG2_E, LN2_HIGH, LN2_LOW = float32(1.44269504), float32(0.693359375), float32(-2.12194440e-4)
ROUNDER = float32(1.5 * 2**23)  # adding it leaves the nearest integer in the lowest bits
TAYLOR = tuple(float32(1 / n) for n in (720, 120, 24, 6, 2, 1, 1))
EXP_RANGE = float32(80)
ZERO, ONE = float32(0), float32(1)


@compiled
def exp(x: float32) -> Any:
    """Within 3e-7, as 2**n * exp(r) with a small r. The C library's would stop vectorisation."""
    clipped = EXP_RANGE if x > EXP_RANGE else x
    rounded = float32(clipped * LOG2_E + ROUNDER)
    n = rounded - ROUNDER
    r = clipped - n * LN2_HIGH - n * LN2_LOW
    series = ZERO
    for coefficient in TAYLOR:
        series = series * r + coefficient
    power = int32((float32(rounded).view(int32) + 127) << 23).view(float32)
    return ZERO if x < -EXP_RANGE else series * power


@compiled_sum
def sum_of_squares(x: Floats) -> float32:
    total = ZERO
    for i in range(len(x)):
        total += x[i] * x[i]
    return total


@compiled_sum
def sum_of_exponentials(x: Floats, peak: float32) -> float:
    total = 0.0  # float64, or a large vocabulary's tail is lost
    for i in range(len(x)):
        total += exp(x[i] - peak)
    return total


@compiled
def swiglu(gates: Floats, x: Floats, out: Floats) -> None:
    """`out` must not overlap the inputs, or the loop runs unvectorised."""
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, i] = x[row, i] * gates[row, i] / (ONE + exp(-gates[row, i]))


@compiled
def rms_norm(x: Floats, weight: Floats, eps: float, out: Floats) -> None:
    for row in range(len(x)):
        scale = float32(1 / np.sqrt(sum_of_squares(x[row]) / len(weight) + eps))
        for i in range(len(weight)):
            out[row, i] = x[row, i] * scale * weight[i]


@compiled
def rotate(x: Floats, positions: NDArray[np.intp], table: Floats, out: Floats) -> None:
    """`x` is [tokens, heads, 2, half], and `table` [positions, cosines and sines, half]."""
    for token, position in enumerate(positions):
        for head in range(x.shape[1]):
            for i in range(x.shape[3]):
                cos, sin = table[position, 0, i], table[position, 1, i]
                first, second = x[token, head, 0, i], x[token, head, 1, i]
                out[token, head, 0, i] = first * cos - second * sin
                out[token, head, 1, i] = second * cos + first * sin


@compiled
def exponentiate(scores: Floats, bias: Floats, sums: Floats) -> None:
    """The softmax over the keys of `scores`, in place but for the division by `sums`.

    `scores` is [groups, keys, heads * queries]; `bias`, [last keys, queries], is added first.
    """
    groups, keys, queries = scores.shape
    peaks = np.empty(queries, float32)
    for group in range(groups):
        peaks[:] = -np.inf
        sums[group] = ZERO
        for key in range(len(bias)):
            row = scores[group, keys - len(bias) + key]
            for head in row.reshape(-1, bias.shape[1]):
                for i in range(len(head)):
                    head[i] += bias[key, i]
        for key in range(keys):
            for i in range(queries):
                peaks[i] = max(peaks[i], scores[group, key, i])
        for key in range(keys):
            for i in range(queries):
                scores[group, key, i] = exp(scores[group, key, i] - peaks[i])
                sums[group, i] += scores[group, key, i]
