"""Reading a design, and the study that it belongs to."""

import difflib
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mlxscore.errors import MlxscoreError
from mlxscore.items.text import read_toml
from mlxscore.pipeline.kinds import KINDS, kind_of
from mlxscore.plans import Design, Plan
from mlxscore.storage import json_digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    design: Design
    root: Path  # where its relative paths start
    plan: Plan

    @property
    def inputs(self) -> dict[str, str]:
        """The hash of each, by its role."""
        digests = {each.role: each.digest for each in self.plan.inputs}
        assert all(digests[each.role] == each.digest for each in self.plan.inputs)
        return digests

    @cached_property
    def keys(self) -> dict[str, pl.DataFrame]:
        """Of each table that is scored."""
        keys = {
            table: pl.concat([j.keys for j in self.plan.jobs if j.table == table], how="diagonal")
            for table in dict.fromkeys(job.table for job in self.plan.jobs)
        }
        for rows in keys.values():  # hashes take far less memory to compare
            assert np.diff(np.sort(rows.hash_rows())).all() or rows.is_unique().all()
        return keys

    @cached_property
    def prompt_digests(self) -> dict[str, str]:
        """By job. Jobs that share their prompts are hashed once."""
        shared = {id(job.prompts): job.prompts for job in self.plan.jobs}
        digests = {
            key: json_digest([json_digest([p.context, *p.continuations]) for p in prompts])
            for key, prompts in shared.items()
        }
        return {job.name: digests[id(job.prompts)] for job in self.plan.jobs}

    def by_job(self, table: str, places: pl.Series) -> dict[str, NDArray[Any]]:
        """From rows of a table's `keys` to the requests of each of its jobs, in the same order."""
        rows, found = places.to_numpy().astype(np.int64), {}
        for job in (job for job in self.plan.jobs if job.table == table):
            found[job.name] = rows[(rows >= 0) & (rows < job.keys.height)]
            rows = rows - job.keys.height
        return found


def plan_design(design: Design, root: Path = Path()) -> Planned:
    plan = kind_of(design.study).plan(design, root)
    for note in plan.notes:
        log.warning("%s", note)
    return Planned(design, root, plan)


def read_design(path: Path) -> Design:
    return parse_design(read_toml(path), path)


def parse_design(fields: Mapping[str, Any], source: Path) -> Design:
    if str(fields.get("study")) not in KINDS:
        raise MlxscoreError(
            f'{source} must begin with study = "option-order" or study = "reference-likelihood". '
            "`mlxscore init` writes a design to start from."
        )
    study = kind_of(fields["study"])
    try:
        return study.design.model_validate(fields)
    except ValidationError as error:
        faults = [_explain(fault, study.design) for fault in error.errors()]
        raise MlxscoreError("\n  ".join([f"{source} needs mending:", *faults])) from error


def build_design(build: Callable[..., Design], *arguments: object, **options: object) -> Design:
    """An evaluation's `design_from`, with a caller's slips explained as those in a file are."""
    known = list(inspect.signature(build).parameters)[len(arguments) :]
    if unknown := [name for name in options if name not in known]:
        raise MlxscoreError(f"There is no option {unknown[0]!r}. {_suggest(unknown[0], known)}")
    try:
        return build(*arguments, **options)
    except ValidationError as error:
        faults = map(_describe, error.errors())
        raise MlxscoreError("\n  ".join(["The arguments need mending:", *faults])) from None


def _explain(fault: ErrorDetails, design: type[BaseModel]) -> str:
    if fault["type"] != "extra_forbidden":
        return _describe(fault)
    known = _keys_at(design.model_json_schema(), fault["loc"][:-1])
    return _describe(fault, f"unknown key. {_suggest(str(fault['loc'][-1]), known)}")


def _describe(fault: ErrorDetails, message: str | None = None) -> str:
    where = ".".join(map(str, fault["loc"]))
    message = message or fault["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def _suggest(name: str, known: list[str]) -> str:
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"The keys here are {', '.join(known)}."


def _keys_at(schema: dict[str, Any], location: tuple[int | str, ...]) -> list[str]:
    def forms(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for form in node.get("anyOf", [node]):
            yield schema["$defs"][form["$ref"].split("/")[-1]] if "$ref" in form else form

    nodes = [schema]
    for step in location:
        inner = (
            node.get("properties", {}).get(
                step, node.get("items", node.get("additionalProperties"))
            )
            for node in nodes
        )
        nodes = [form for node in inner if isinstance(node, dict) for form in forms(node)]
    return [key for node in nodes for key in node.get("properties", {})]
