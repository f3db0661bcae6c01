"""Reading a design, and the study that it belongs to."""

import difflib
import inspect
import logging
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_text
from mlxscore.report import option_order as option_order_report
from mlxscore.report import reference_likelihood as likelihood_report
from mlxscore.runs import Frozen
from mlxscore.storage import json_digest
from mlxscore.studies import option_order, reference_likelihood
from mlxscore.studies.contract import Plan

log = logging.getLogger(__name__)

Design = option_order.Design | reference_likelihood.Design | reference_likelihood.QuickDesign


class Study(NamedTuple):
    design: type[Design]
    logic: ModuleType  # `plan` and `analyze`
    report: ModuleType  # `summary` and `html`


STUDIES = {
    "option-order": Study(option_order.Design, option_order, option_order_report),
    "reference-likelihood": Study(
        reference_likelihood.Design, reference_likelihood, likelihood_report
    ),
    "likelihood": Study(reference_likelihood.QuickDesign, reference_likelihood, likelihood_report),
}


@dataclass(frozen=True)
class Planned:
    design: Design
    root: Path  # where its relative paths start
    plan: Plan

    def freeze(self) -> Frozen:
        """Hashes what the design says, so that comments and line ends may change."""
        stated = self.design.model_dump(mode="json", exclude_unset=True)
        shared = {id(job.prompts): job.prompts for job in self.plan.jobs}
        prompts = [[p.context, *p.continuations] for each in shared.values() for p in each]
        return Frozen(
            {key: json_digest(value) for key, value in stated.items()},
            dict(self.plan.inputs),
            json_digest(prompts),
        )


def plan_design(design: Design, root: Path = Path()) -> Planned:
    plan: Plan = STUDIES[design.study].logic.plan(design, root)
    for note in plan.notes:
        log.warning("%s", note)
    return Planned(design, root, plan)


def read_design(path: Path) -> Design:
    try:
        return parse_design(tomllib.loads(read_text(path)), path)
    except tomllib.TOMLDecodeError as error:
        raise MlxscoreError(f"{path} is not valid TOML: {error}.") from error


def parse_design(fields: Mapping[str, Any], source: Path) -> Design:
    study = STUDIES.get(str(fields.get("study")))
    if study is None:
        raise MlxscoreError(
            f'{source} must begin with study = "option-order" or study = "reference-likelihood". '
            "`mlxscore init` writes a design to start from."
        )
    try:
        return study.design.model_validate(fields)
    except ValidationError as error:
        faults = [_explain(fault, study.design) for fault in error.errors()]
        raise MlxscoreError("\n  ".join([f"{source} needs mending:", *faults])) from error


def build_design(build: Callable[..., Design], *arguments: object, **options: object) -> Design:
    """A study's `quick_design`, with a caller's slips explained as those in a file are."""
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
