"""What every study gives the pipeline, and gets from it.

A study has a design, `plan(design, root) -> Plan` and `analyze(design, evidence) -> Analysis`.
`root` is the folder that the design's relative paths start from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict

from mlxscore.requests import Prompt

Dtype = Literal["float32", "bfloat16", "float16"]


class Section(BaseModel):
    """A table of a design file. A misspelt key must not pass for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSpec(Section):
    path: str  # a Hub id, a Hugging Face folder or an MLX folder
    revision: str | None = None
    tokenizer: str | None = None  # the reference that its tokenizer is checked against
    tokenizer_revision: str | None = None
    bos: Literal["tokenizer", "always", "never"] = "tokenizer"
    continuation_alone: bool = False


@dataclass(frozen=True)
class Job:
    """Prompts for one model under one adapter. Neighbouring jobs on one model load it once."""

    name: str  # unique in its plan; shown beside the progress bar
    model: ModelSpec
    prompts: Sequence[Prompt]
    # One row per continuation, in order. Scoring adds `logprob` and `tokens` to it.
    keys: pl.DataFrame
    table: str = "scores"  # the rows go to `<table>.parquet`
    adapter: str | None = None
    dtype: Dtype = "float32"
    chat: bool = False
    end_of_turn: bool = False
    # Generate greedily after each context too, up to its number of tokens. Adds `generated`,
    # the text, and `exact_match`: whether it equals the continuation, outer whitespace aside.
    generate_tokens: Sequence[int] = ()


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    # Hashes of the data as read (items, exclusions, imported files), by a name that a user would
    # recognise. Registration freezes them, and a run folder refuses to resume on others.
    inputs: Mapping[str, str]
    # Tables that need no scoring (dropped items, imported scores), stored as `<name>.parquet`.
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()  # what reading and the audit found, told before scoring
    examples: Mapping[str, Prompt] = field(default_factory=dict)  # shown by a dry run


@dataclass(frozen=True)
class Evidence:
    """All that an analysis sees of a run."""

    tables: Mapping[str, pl.DataFrame]  # by name; an unfinished run lacks rows or whole tables
    registered: bool  # the design was frozen before scoring


@dataclass(frozen=True)
class Analysis:
    results: dict[str, Any]  # written as `results.json`
    tables: Mapping[str, pl.DataFrame]  # each written as `<name>.csv`
