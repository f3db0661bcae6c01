"""A loaded model and token ids in, log-probabilities out."""

from mlxscore.engine.device import device_name
from mlxscore.engine.engine import Engine, NonFiniteScore, Scored, TokenScores
from mlxscore.engine.limits import Limits
from mlxscore.engine.tree import Sweep, distinct_tokens, share_out

__all__ = [
    "Engine",
    "Limits",
    "NonFiniteScore",
    "Scored",
    "Sweep",
    "TokenScores",
    "device_name",
    "distinct_tokens",
    "share_out",
]
