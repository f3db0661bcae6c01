"""How large a batch may be, for a model on this device, and the sizes that it is rounded to."""

from dataclasses import dataclass

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten

from mlxscore.engine.device import on_gpu
from mlxscore.engine.layers import EXPERTS, LINEAR, layers_of

SMALL_MODEL_BYTES = 1 << 31
LAYER_BYTES = 3 << 28  # of activations; `Pace` lets two layers hold theirs at once
GATHERED_BYTES = 1 << 27
EXPERTS_A_TOKEN = 8  # few models use more


@dataclass(frozen=True)
class Limits:
    """What bounds a batch. No limit changes a score by more than rounding."""

    tokens: int = 2048  # enough for a large matmul to repay reading its weights
    row_length: int = 64  # short rows keep key sets short: attention pays for masked keys too
    gathered_keys: int = 1 << 15  # rows times keys; deep trees get fewer, longer rows
    mask_cells: int = 1 << 25  # tokens times keys; very deep trees get fewer tokens
    # Pad to a few sizes. A GPU plans attention anew, and allocates anew, for each shape.
    few_shapes: bool = False

    def at_least(self, size: int, *, steps: int = 1, smallest: int = 1) -> int:
        """The size to pad to: one of `steps` sizes from each power of two to the next."""
        if not self.few_shapes:
            return size
        step = max(smallest, floor_power(size) // steps)
        return max(1, -(-size // step)) * step

    def at_most(self, size: int) -> int:
        return floor_power(size) if self.few_shapes else max(1, size)


@dataclass(frozen=True)
class Attention:
    """What a forward pass showed of a model's attention."""

    key_bytes: int  # of one token's keys and values, in the layer that has most
    by_hand: bool  # the model makes the whole score matrix itself, in some layer
    keys_only: bool  # each cache holds one layer's keys and values, and no other state


def floor_power(size: int) -> int:
    """The largest power of two that is at most `size`, or 1."""
    return 1 << (max(1, int(size)).bit_length() - 1)


def limits_for(model: nn.Module, attention: Attention, tuned: bool) -> Limits:
    mask_cells = Limits.mask_cells // (16 if attention.by_hand else 1)
    if tuned:
        weights = sum(each.nbytes for _, each in tree_flatten(model.parameters()))
        return Limits(
            # Small matrices need more tokens to reach full speed, and leave the memory for them.
            tokens=Limits.tokens * (2 if weights < SMALL_MODEL_BYTES else 1),
            # Tuned attention skips masked keys, so longer rows cost it nothing, and gather less.
            row_length=Limits.row_length * 4,
            mask_cells=mask_cells,
        )
    token_bytes = max(map(_activation_bytes, layers_of(model)), default=1)
    token_bytes *= 1 if attention.keys_only else 2  # a recurrence has wide workings of its own
    most = Limits.tokens * (1 if not on_gpu() else 2 if mx.metal.is_available() else 4)
    return Limits(
        tokens=min(most, max(256, floor_power(LAYER_BYTES // max(1, token_bytes)))),
        gathered_keys=min(1 << 16, GATHERED_BYTES // max(1, attention.key_bytes)),
        mask_cells=mask_cells,
        few_shapes=True,
    )


def _activation_bytes(layer: nn.Module) -> int:
    """For one token: each matmul's float32 output, and as much again for the work between."""
    return 8 * sum(
        module.weight.shape[-2] * (EXPERTS_A_TOKEN if isinstance(module, EXPERTS) else 1)
        for module in layer.modules()
        if isinstance(module, LINEAR)
    )
