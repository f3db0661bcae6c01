"""What can be said of one family of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from mlxscore.checkpoints.weights import Tensors
from mlxscore.errors import MlxscoreError

Config = dict[str, Any]


@dataclass(frozen=True)
class Family:
    """How mlx-lm's class for a `model_type` differs from transformers', and what mends it."""

    # Each gives keys to add to the language model's config, under the names that mlx-lm reads.
    settings: tuple[Callable[[Config], Config], ...] = ()
    # Each edits the stored tensors, given the model, before mlx-lm's `sanitize` sees them.
    # It may return some that are to pass `sanitize` by.
    tensors: tuple[Callable[[Tensors, nn.Module], Tensors | None], ...] = ()
    # Each edits the built model, given the language model's config.
    layers: tuple[Callable[[nn.Module, Config], None], ...] = ()
    # Fits the output rows of a PEFT update to the layer at a path, where `sanitize` changed it.
    adapter_rows: Callable[[nn.Module, str, mx.array], mx.array] | None = None
    # Keys that mlx-lm does not read, and that the corrections above take care of.
    handles: tuple[str, ...] = ()
    # The only values of a key that come out right, where those are not transformers' default.
    only: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # Values of a key that come out wrong, where all others come out right.
    never: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # Whether mlx-lm's class is right only with a head of its own, which may be a copy.
    needs_head: bool = False
    # mlx-lm's name for the family, where it has another.
    built_as: str | None = None
    # The families of language model that this multimodal one may hold, where there are several.
    holds: tuple[str, ...] = ()
    # Why no model of the family can be scored.
    refused: str | None = None


def text_part(config: Config) -> Config:
    """The language model's own settings, which a multimodal config nests."""
    return config.get("text_config") or config


def unsupported(config: Config, setting: str) -> MlxscoreError:
    return MlxscoreError(
        f"This {config['model_type']} model has {setting}, which mlx-lm does not compute as "
        "transformers does, so its scores would be wrong. Score it with transformers instead."
    )
