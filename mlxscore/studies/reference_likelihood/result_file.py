"""Result files in the published JSON form, which stand in for scoring a run, or generating."""

import json
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Generic, NotRequired, TypeVar

import polars as pl
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, ValidationError
from typing_extensions import TypedDict

from mlxscore.errors import MlxscoreError
from mlxscore.evals.likelihood.metrics import BASE, PER_TOKEN
from mlxscore.items import read_text
from mlxscore.studies.reference_likelihood.design import HALVES, Run
from mlxscore.studies.reference_likelihood.scores import PRIMARY, SCHEMA, adapter_arm

PLANT = re.compile(r"-plant[a-z]*([01](?:\.\d+)?)\b")
TEST_WINDOW = "-> test"
ROUNDING = 1e-3  # how far a stored mean per token may lie from the ratio

Label = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]

Match = Annotated[float, Field(ge=0, le=1, multiple_of=1)]


class _Matched(TypedDict):
    id: Label
    change_id: Label
    exact_match: Match
    exact_match_raw: NotRequired[Match | None]


class _Scored(_Matched):
    logprob: Annotated[FiniteFloat, Field(le=0)]
    tokens: PositiveInt
    logprob_per_token: FiniteFloat


Row = TypeVar("Row")


class _Content(BaseModel, Generic[Row]):
    results: dict[str, Annotated[list[Row], Field(min_length=1)]]
    corpora: dict[str, Any] = {}
    bootstrap_seed: NonNegativeInt | None = None


@dataclass(frozen=True)
class ResultFile:
    scores: pl.DataFrame
    planted: float
    bootstrap_seed: int | None


def read_result_file(path: Path, run: Run) -> ResultFile:
    """A run's `results`, or its `exact_matches`, whose rows need no likelihoods."""
    text, row = read_text(path), _Scored if run.results else _Matched
    form = _Content[_Scored] if run.results else _Content[_Matched]
    try:
        content = form.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"row {step + 1}" if isinstance(step, int) else step for step in first["loc"])
        raise MlxscoreError(
            f"{', '.join([str(path), *steps])}: {first['msg']}. A result file is JSON whose "
            f"`results` maps each arm to rows of {', '.join(sorted(row.__required_keys__))}."
        ) from error
    frames = []
    for key, labels in _arms(path, run, set(content.results)).items():
        rows = pl.DataFrame(content.results[key], {**SCHEMA, PRIMARY: pl.Float64}).sort("id")
        _check_rows(f"{path}, {key}", rows)
        frames.append(rows.with_columns(**{name: pl.lit(v) for name, v in labels.items()}))
    scores = pl.concat(frame.select(SCHEMA.names()).cast(SCHEMA) for frame in frames)
    _require_same_examples(path, scores)
    return ResultFile(scores, _planted(path, run, content.corpora), content.bootstrap_seed)


def _arms(path: Path, run: Run, keys: set[str]) -> dict[str, dict[str, str | int | None]]:
    """The keys that the file must have, each with the labels of its rows."""
    seeds = sorted({int(found[1]) for key in keys if (found := re.search(r"\|s(\d+)$", key))})
    if len(seeds) % 2 == 0:
        raise MlxscoreError(
            f"{path} has adapters for {len(seeds)} seeds. The gate reads the median seed, so "
            "give it an odd number, under keys of the form adapter:TRAINED|EVALUATED|sSEED."
        )
    arms: dict[str, dict[str, str | int | None]] = {}
    for half in HALVES:
        evaluated, common = f"{run.organization}-{half}", {"run": run.name, "half": half}
        arms[f"base|{evaluated}"] = {**common, "arm": BASE, "trained": None, "seed": None}
        for trained, seed in product(HALVES, seeds):
            key = f"adapter:{run.organization}-{trained}|{evaluated}|s{seed}"
            arm = adapter_arm(trained, seed)
            arms[key] = {**common, "arm": arm, "trained": trained, "seed": seed}
    faults = [
        f"{fault} {min(found)!r}"
        for fault, found in (("lacks", arms.keys() - keys), ("has the unknown", keys - set(arms)))
        if found
    ]
    if faults:
        raise MlxscoreError(
            f"{path}: `results` {' and '.join(faults)}. It must hold the base and both halves' "
            f"adapters on both halves of {run.organization!r}. Check the file, and the "
            f"organization of run {run.name!r}."
        )
    return arms


def _check_rows(where: str, rows: pl.DataFrame) -> None:
    faults = {
        "appears twice. Keep one row.": pl.col("id").is_duplicated(),
        f"has a {PRIMARY} that is not logprob / tokens. Correct the row.": (
            (pl.col(PRIMARY) - PER_TOKEN).abs() > ROUNDING
        ),
    }
    for fault, is_faulty in faults.items():
        if not (found := rows.filter(is_faulty)).is_empty():
            raise MlxscoreError(f"{where}: example {found['id'][0]!r} {fault}")


def _require_same_examples(path: Path, scores: pl.DataFrame) -> None:
    in_every_arm = pl.len().over("half", "id", "change_id") == scores["arm"].n_unique()
    if not (found := scores.filter(~in_every_arm)).is_empty():
        raise MlxscoreError(
            f"{path}: example {found['id'][0]!r} of half {found['half'][0]} is missing from an "
            "arm, or has another change_id there. Base, own and sibling must cover the same "
            "examples."
        )


def _planted(path: Path, run: Run, corpora: dict[str, Any]) -> float:
    """The planted fraction, refusing a run that the design takes for another kind."""
    sources = [json.dumps(corpus) for corpus in corpora.values()]
    fractions = {float(found[1]) if (found := PLANT.search(s)) else 0.0 for s in sources}
    if run.planted is not None:
        fractions.add(run.planted)
    if len(fractions) > 1:
        raise MlxscoreError(
            f"{path}: the paths under `corpora` and the design's `planted` give run {run.name!r} "
            f"the planted fractions {sorted(fractions)}. Make them agree."
        )
    planted = max(fractions, default=0.0)
    if planted and run.pilot:
        raise MlxscoreError(
            f"{path} is a planted run, which cannot be a pilot. Remove `pilot` from {run.name!r}."
        )
    if run.window != "test" and any(TEST_WINDOW in source for source in sources):
        raise MlxscoreError(
            f'{path} was scored on the test window. Give run {run.name!r} window = "test".'
        )
    return planted
