"""A model's files, found and checked, before any weights are loaded."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import mlx.nn as nn
from pydantic import BaseModel

from mlxscore import tokens
from mlxscore.checkpoints.architecture import (
    assemble,
    has_own_head,
    named_for_mlx,
    require_runnable,
)
from mlxscore.checkpoints.config import context_length, read_config
from mlxscore.checkpoints.families import FAMILIES, Config, text_part
from mlxscore.checkpoints.families.windows import sliding_caches
from mlxscore.checkpoints.sources import TOKENIZER_FILES, locate
from mlxscore.checkpoints.weights import Tensors, find_weight_files, open_tensors, remembered_digest
from mlxscore.errors import MlxscoreError
from mlxscore.storage import json_digest, read_versioned

RECORD = "mlxscore.json"  # in the folders that mlxscore writes
FORMAT = 1
MODEL_FILES = (*TOKENIZER_FILES, RECORD, "model*.safetensors", "model.safetensors.index.json")
PICKLES = ("pytorch_model*.bin", "pytorch_model.bin.index.json")


class _Record(BaseModel):
    source: str
    files: dict[str, str]


@dataclass(frozen=True)
class Checkpoint:
    source: str  # as the user gave it
    revision: str | None  # the commit, for a model from the Hub
    folder: Path
    files: tuple[Path, ...]  # of the weights
    config: Config  # means the same to transformers and to mlx-lm
    context_length: int

    @property
    def vocabulary_rows(self) -> int:
        return int(text_part(self.config)["vocab_size"])

    @property
    def unchecked(self) -> bool:
        """Whether no test holds this family against transformers, which usually lacks it."""
        return self.config["model_type"] not in FAMILIES

    @cached_property
    def weights_digest(self) -> str:
        """Covers the config too, since it decides what the weights compute."""
        files = (self.folder / "config.json", *self.files)
        return json_digest([remembered_digest(file) for file in files])

    def tensors(self) -> Tensors:
        """Fresh lazy arrays, as they are stored. A tied head is left out."""
        return named_for_mlx(open_tensors(self.files), self.config)

    def lazy_model(self, as_stored: bool = False) -> nn.Module:
        """A fresh module tree over `tensors()`."""
        return assemble(self.config, self.tensors(), self.source, as_stored)


def resolve(model: str | Path, revision: str | None = None, root: Path = Path()) -> Checkpoint:
    """Find a folder under `root` or a model on the Hub, and refuse what would not load rightly."""
    folder, commit = locate(model, revision, root, MODEL_FILES, PICKLES)
    record = read_record(folder)
    config = read_config(folder)
    files = tuple(find_weight_files(folder))
    stored = open_tensors(files)
    if record:
        require_intact(folder, record, [file.name for file in files])
    text = text_part(config)
    flags = {part.get("tie_word_embeddings") for part in (config, text)} - {None}
    if flags:  # a multimodal config has two, which often disagree
        tied = any(flags) and not has_own_head(stored)
        config["tie_word_embeddings"] = text["tie_word_embeddings"] = tied
    built = assemble(config, named_for_mlx(stored, config), str(model))
    require_runnable(built, str(model))
    longest = context_length(config, any(sliding_caches(built)))
    return Checkpoint(str(model), commit, folder, files, config, longest)


def open_tokenizer(checkpoint: Checkpoint, reference: Path | None = None) -> tokens.Tokenizer:
    tokenizer = tokens.load_tokenizer(checkpoint.folder, reference)
    # MLX does not check indices. A control token may lie past the rows, as Gemma 3 1B's for images
    # does: only a prompt that uses it is refused.
    rows = checkpoint.vocabulary_rows
    if tokenizer.size > rows and max(tokenizer.text_tokens.values()) >= rows:
        raise MlxscoreError(
            f"The tokenizer of {checkpoint.source} has {tokenizer.size:,} tokens, and its "
            f"embedding only {rows:,} rows. Save the model with the "
            "tokenizer that it was trained with, or fit it to this one with `mlxscore transfer`."
        )
    return tokenizer


def read_record(folder: Path) -> dict[str, Any] | None:
    """How mlxscore made this folder, if it did."""
    path = folder / RECORD
    return read_versioned(path, FORMAT, {1: _Record}) if path.exists() else None


def require_intact(folder: Path, record: dict[str, Any], names: list[str]) -> None:
    for name in names:
        path = folder / name
        if not path.exists() or remembered_digest(path) != record["files"].get(name):
            raise MlxscoreError(
                f"{path} has changed or gone since mlxscore wrote the folder. Delete the folder "
                f"and make it again from {record['source']}; or, if you meant the change, "
                f"delete only {RECORD}."
            )
