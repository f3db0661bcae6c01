"""What each kind of run gives the pipeline, and gets from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PlainSerializer

from mlxscore.requests import Bos, Prompt

if TYPE_CHECKING:
    from mlxscore.report.terminal import Stack

Dtype = Literal["float32", "mixed", "bfloat16", "float16"]
# A path or a Hub name. `Design.settings` blanks it, since what is there is hashed instead.
Location = Annotated[str, PlainSerializer(lambda value, info: "" if info.context else value)]


def loaded_dtype(dtype: Dtype) -> Dtype:
    """What a model is loaded in. `mixed` narrows a float32 model's operands as it runs."""
    return "float32" if dtype == "mixed" else dtype


class Section(BaseModel):
    """A table of a design file. A misspelt key must not pass for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Design(Section):
    """All that is settled before any scoring."""

    study: str  # the kind of run

    def settings(self) -> dict[str, Any]:
        """Every value, defaults included, apart from how its locations are spelt."""
        return self.model_dump(mode="json", context="settings")


class ModelSpec(Section):
    path: Location  # a Hub id, a Hugging Face folder or an MLX folder
    revision: str | None = None
    tokenizer: Location | None = None  # the reference that its tokenizer is checked against
    tokenizer_revision: str | None = None
    bos: Bos = "tokenizer"
    continuation_alone: bool = False


class Intervals(Section):
    draws: int = Field(default=10_000, ge=1_000, le=100_000)  # of clusters, by the bootstrap
    seed: NonNegativeInt = 42


class Windowed(NamedTuple):
    """Whole documents, to be scored in windows. Without a size, the models decide it."""

    read: Callable[[], Iterator[tuple[int, str]]]  # each piece of text, after its document's number
    window: int | None
    stride: int | None


@dataclass(frozen=True)
class Job:
    """Prompts for one model under one adapter. Neighbouring jobs on one model load it once."""

    name: str  # unique in its plan; shown beside the progress bar
    model: ModelSpec
    prompts: Sequence[Prompt]
    # One row per continuation, in order, and no two in a table alike: saved scores are known by
    # them. Scoring adds `logprob` and `tokens`; under `mixed`, `exact` and `fast_logprob` too.
    keys: pl.DataFrame
    table: str = "scores"  # the rows go to `<table>.parquet`
    adapter: str | None = None
    dtype: Dtype = "float32"
    chat: bool = False
    end_of_turn: bool = False
    # Generate greedily after each context too, up to its number of tokens. Adds `generated`,
    # the text, and its `exact_match` and `exact_match_raw` with the continuation.
    generate_tokens: Sequence[int] = ()
    windowed: Windowed | None = None  # in place of prompts; `keys` then has a row for each piece


class Input(NamedTuple):
    """Data that a plan read: items, exclusions or imported scores."""

    role: str  # what it is to the design, such as "the shots of mmlu, en"; unique in its plan
    source: str  # as the user wrote it
    digest: str  # of the content as read, so a file that is saved again is the same file


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    inputs: Sequence[Input]  # registration freezes them, and a run folder resumes on no others
    # Tables that need no scoring (dropped items, imported scores), stored as `<name>.parquet`.
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()  # what reading and the audit found, told before scoring
    examples: Mapping[str, Prompt] = field(default_factory=dict)  # shown by a dry run


@dataclass(frozen=True)
class Evidence:
    """All that an analysis sees of a run."""

    tables: Mapping[str, pl.DataFrame]  # by name; an unfinished run lacks rows or whole tables
    registered: bool  # the design was frozen before scoring
    sesoi: Mapping[str, Any] | None = None  # the folder's `sesoi.json`, once it is committed
    with_text: bool = False  # the user has asked for the items' text in the report


@dataclass(frozen=True)
class Analysis:
    results: dict[str, Any]  # written as `results.json`
    tables: Mapping[str, pl.DataFrame]  # each written as `<name>.csv`


class Kind(NamedTuple):
    """An evaluation or a study. Its functions take its own class of design."""

    design: type[Design]
    plan: Callable[[Any, Path], Plan]  # the path is where the design's relative paths start
    analyze: Callable[[Any, Evidence], Analysis]
    summary: Callable[[Analysis], "Stack"]
    html: Callable[[Analysis, Mapping[str, Any]], str]  # the mapping is the manifest
    # From a folder's design and a command's: the command's, with what else the folder holds.
    grow: Callable[[Any, Any], Design] | None = None
    # Patterns of the keys whose values may change in an unregistered run, such as "*.limit".
    changeable: tuple[str, ...] = ()
    trial: Callable[[Any], Design] | None = None  # the design, cut down for `run --trial`
    # For `mixed`: the keys of the rows that decide a close call. In the evidence, the table of the
    # job in question has only its rows, with the most `error` that each may have, and the most
    # `own_error`, which leaves out what is common to the continuations of its prompt.
    close_calls: Callable[[Any, Evidence], pl.DataFrame] | None = None
