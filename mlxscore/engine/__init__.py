"""A loaded model and token ids in, log-probabilities out."""

import os

# M5 and CUDA otherwise round the inputs of float32 products. MLX reads this at its first matmul.
os.environ.setdefault("MLX_ENABLE_TF32", "0")

from mlxscore.engine.batches import Limits
from mlxscore.engine.device import device_name
from mlxscore.engine.engine import Engine, NonFiniteScore, Scored
from mlxscore.engine.tree import distinct_tokens, share_out

__all__ = [
    "Engine",
    "Limits",
    "NonFiniteScore",
    "Scored",
    "device_name",
    "distinct_tokens",
    "share_out",
]
