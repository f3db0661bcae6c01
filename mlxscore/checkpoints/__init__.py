"""Models on disk: finding, checking, converting and loading them, and their adapters."""

from mlxscore.checkpoints.adapters import Adapter, read_adapter, with_adapter
from mlxscore.checkpoints.checkpoint import Checkpoint, open_tokenizer, resolve
from mlxscore.checkpoints.conversion import Conversion, convert
from mlxscore.checkpoints.loading import load_model, require_memory
from mlxscore.checkpoints.sources import resolve_tokenizer

__all__ = [
    "Adapter",
    "Checkpoint",
    "Conversion",
    "convert",
    "load_model",
    "open_tokenizer",
    "read_adapter",
    "require_memory",
    "resolve",
    "resolve_tokenizer",
    "with_adapter",
]
