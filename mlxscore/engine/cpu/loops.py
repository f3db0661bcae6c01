"""The arithmetic between matmuls, compiled by numba: one vectorised pass each, without the GIL.

Arrays are float32 and contiguous. A NaN in is a NaN out, since the engine looks for them.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int32, uint64
from numpy.typing import NDArray

from mlxscore.engine.cpu.workers import Floats

compiled = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
# Lets a sum run in several lanes. Not for `exp`, whose rounding tricks it would undo.
compiled_sum = njit(nogil=True, cache=True, fastmath={"contract", "reassoc"})

LOG2_E, LN2_HIGH, LN2_LOW = float32(1.44269504), float32(0.693359375), float32(-2.12194440e-4)
ROUNDER = float32(1.5 * 2**23)  # adding it leaves the nearest integer in the lowest bits
TAYLOR = tuple(float32(1 / n) for n in (720, 120, 24, 6, 2, 1, 1))
EXP_RANGE = float32(80)
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
# The normal distribution's tail, within 7.5e-8: Abramowitz and Stegun, formula 26.2.17.
TAIL_SCALE, DENSITY_PEAK = float32(0.2316419), float32(0.39894228)
TAIL = tuple(map(float32, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)))
GELU_LINEAR, GELU_CUBIC = float32(2 * np.sqrt(2 / np.pi)), float32(0.044715)
EXPONENT_BITS, BITS_DROPPED = int32(0x7F800000), float32(2**13)
SMALLEST_FLOAT16, LARGEST_FLOAT16 = float32(2**-14), float32(65504)  # of the normal ones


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
def dot(x: Floats, y: Floats) -> float32:
    total = ZERO
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@compiled_sum
def mean(x: Floats) -> float32:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return float32(total / len(x))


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
def sigmoid(x: Floats, out: Floats) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, i] = ONE / (ONE + exp(-x[row, i]))


@compiled
def silu(x: Floats, out: Floats) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            out[row, i] = x[row, i] / (ONE + exp(-x[row, i]))


@compiled
def gelu(x: Floats, out: Floats) -> None:
    for row in range(len(x)):
        for i in range(x.shape[1]):
            value = x[row, i]
            t = ONE / (ONE + TAIL_SCALE * abs(value))
            series = ZERO
            for coefficient in TAIL:
                series = (series + coefficient) * t
            tail = DENSITY_PEAK * exp(-HALF * value * value) * series
            out[row, i] = value * (tail if value < ZERO else ONE - tail)


@compiled
def gelu_tanh(x: Floats, out: Floats) -> None:
    """(1 + tanh(z)) / 2 is the sigmoid of 2z."""
    for row in range(len(x)):
        for i in range(x.shape[1]):
            value = x[row, i]
            doubled = GELU_LINEAR * value * (ONE + GELU_CUBIC * value * value)
            out[row, i] = value / (ONE + exp(-doubled))


@compiled
def to_float16_values(x: Floats, out: Floats) -> None:
    """Each number rounded to the nearest float16, or NaN where that would overflow."""
    for row in range(len(x)):
        for i in range(x.shape[1]):
            size = abs(x[row, i])
            power = int32(float32(size).view(int32) & EXPONENT_BITS).view(float32)
            # A sum with this has no room for the bits that float16 lacks.
            rounder = max(power, SMALLEST_FLOAT16) * BITS_DROPPED
            size = size + rounder - rounder
            out[row, i] = np.copysign(size, x[row, i]) if size <= LARGEST_FLOAT16 else np.nan


@compiled
def rms_norm(x: Floats, weight: Floats, eps: float, out: Floats) -> None:
    for row in range(len(x)):
        scale = float32(1 / np.sqrt(dot(x[row], x[row]) / len(weight) + eps))
        for i in range(len(weight)):
            out[row, i] = x[row, i] * scale * weight[i]


@compiled
def layer_norm(x: Floats, weight: Floats, bias: Floats, eps: float, out: Floats) -> None:
    for row in range(len(x)):
        centre = mean(x[row])
        for i in range(len(weight)):
            out[row, i] = x[row, i] - centre
        scale = float32(1 / np.sqrt(dot(out[row], out[row]) / len(weight) + eps))
        for i in range(len(weight)):
            out[row, i] = out[row, i] * scale * weight[i] + bias[i]


@compiled
def rotate(
    x: Floats, positions: NDArray[np.intp], table: Floats, adjacent: bool, out: Floats
) -> None:
    """`x` is [tokens, heads, size], and `table` [positions, cosines and sines, pairs].

    A pair is two `adjacent` features, or one from each half. Those past the pairs do not turn.
    """
    pairs = table.shape[2]
    step, gap = (uint64(2), uint64(1)) if adjacent else (uint64(1), uint64(pairs))
    for token, position in enumerate(positions):
        row, sign = abs(position), ONE if position >= 0 else -ONE
        for head in range(x.shape[1]):
            for i in range(uint64(pairs)):  # unsigned indices need no check for wrapping round
                cos, sin = table[row, 0, i], sign * table[row, 1, i]
                first, second = x[token, head, i * step], x[token, head, i * step + gap]
                out[token, head, i * step] = first * cos - second * sin
                out[token, head, i * step + gap] = second * cos + first * sin
            for i in range(uint64(2 * pairs), uint64(x.shape[2])):
                out[token, head, i] = x[token, head, i]


@compiled
def exponentiate(scores: Floats, bias: Floats, sinks: Floats, sums: Floats) -> None:
    """The softmax over the keys of `scores`, in place but for the division by `sums`.

    `scores` is [groups, keys, heads * queries]; `bias`, [last keys, queries], is added first.
    `sinks` has one more score for each query, which counts only towards its sum.
    """
    groups, keys, queries = scores.shape
    peaks = np.empty(queries, float32)
    for group in range(groups):
        for i in range(queries):
            peaks[i] = sinks[group, i]
        for key in range(len(bias)):
            row = scores[group, keys - len(bias) + key]
            for head in row.reshape(-1, bias.shape[1]):
                for i in range(len(head)):
                    head[i] += bias[key, i]
        for key in range(keys):
            for i in range(queries):
                peaks[i] = max(peaks[i], scores[group, key, i])
        for i in range(queries):
            sums[group, i] = exp(sinks[group, i] - peaks[i])
        for key in range(keys):
            for i in range(queries):
                scores[group, key, i] = exp(scores[group, key, i] - peaks[i])
                sums[group, i] += scores[group, key, i]


@compiled
def dequantise(
    packed: NDArray[np.uint8], scales: Floats, biases: Floats, bits: int, out: Floats
) -> None:
    """`out` is [rows, groups, group size]. Each row is a stream of bits, the lowest first."""
    for row in range(len(out)):
        for group in range(out.shape[1]):
            scale, bias, weights = scales[row, group], biases[row, group], out[row, group]
            codes = packed[row, group * len(weights) * bits // 8 :]
            if bits == 8:  # the usual widths get loops that vectorise
                for i in range(len(weights)):
                    weights[i] = float32(codes[i]) * scale + bias
            elif bits == 4:
                for i in range(len(weights) // 2):
                    weights[2 * i] = float32(codes[i] & 15) * scale + bias
                    weights[2 * i + 1] = float32(codes[i] >> 4) * scale + bias
            else:
                for i in range(len(weights)):
                    first, last = i * bits // 8, ((i + 1) * bits - 1) // 8
                    code = (codes[first] | codes[last] << 8) >> (i * bits % 8) & ((1 << bits) - 1)
                    weights[i] = float32(code) * scale + bias


@compiled
def gated_delta(
    q: Floats,
    k: Floats,
    v: Floats,
    decay: Floats,
    beta: Floats,
    counted: NDArray[np.bool_],
    head: int,
    state: Floats,
    out: Floats,
) -> None:
    """One head of one row: inputs are [tokens, heads, ...], and `state` is updated in place.

    A token that is not `counted` is padding, and leaves the state as it was.
    """
    key_head = head // (v.shape[1] // k.shape[1])
    for token in np.flatnonzero(counted):
        query, key, kept = q[token, key_head], k[token, key_head], decay[token, head]
        for feature, memory in enumerate(state):
            delta = (v[token, head, feature] - kept * dot(memory, key)) * beta[token, head]
            for i in range(len(key)):
                memory[i] = kept * memory[i] + delta * key[i]
            out[token, head, feature] = dot(memory, query)
