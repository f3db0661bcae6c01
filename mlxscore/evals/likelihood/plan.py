"""The design of a likelihood run, from the command's arguments to the prompts that it scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from mlxscore import plans
from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Source, Sources, by_name, several
from mlxscore.evals.growth import merged_by_path
from mlxscore.evals.likelihood.matching import unmatchable
from mlxscore.evals.likelihood.metrics import BASE
from mlxscore.items import read_examples
from mlxscore.items.text import first_few
from mlxscore.plans import Dtype, Input, Intervals, Job, Location, ModelSpec, Plan
from mlxscore.requests import Bos, Prompt
from mlxscore.storage import json_digest

WRAPPING = 64  # tokens that a matching output may spend on a fence and a line of prose


class Design(plans.Design):
    study: Literal["likelihood"] = "likelihood"
    model: ModelSpec
    examples: Location
    adapters: dict[str, Location]  # by name
    chat: bool
    exact_match: bool
    dtype: Dtype
    columns: dict[str, str]
    exclude: tuple[str, ...] = ()  # the ids of examples to leave out
    intervals: Intervals = Intervals()

    @property
    def arms(self) -> dict[str, str | None]:
        return {BASE: None, **self.adapters}


def design_from(
    model: Source,
    examples: Source,
    adapters: Sources | None = None,
    *,
    chat: bool = False,
    bos: Bos = "tokenizer",
    exact_match: bool = False,
    exclude: Sequence[str] = (),
    dtype: Dtype = "float32",
    columns: Mapping[str, str] | None = None,
) -> Design:
    if BASE in (named := by_name(adapters)):
        raise MlxscoreError(
            f"An adapter is named {BASE!r}, which is the arm without one. Give it another name, "
            f"as in --adapter tuned={named[BASE]}."
        )
    return Design(
        model=ModelSpec(path=str(model), bos=bos),
        examples=str(examples),
        adapters=named,
        chat=chat,
        exact_match=exact_match,
        exclude=several(exclude),
        dtype=dtype,
        columns=dict(columns or {}),
    )


def grow(stored: Design, asked: Design) -> Design:
    adapters = merged_by_path(stored.adapters, asked.adapters, str)
    return asked.model_copy(update={"adapters": adapters})


def plan(design: Design, root: Path) -> Plan:
    read = read_examples(design.examples, root, design.columns)
    if unknown := sorted(set(design.exclude) - set(read.frame["id"])):
        raise MlxscoreError(f"--exclude names {first_few(unknown)}, which {design.examples} lacks.")
    examples = read.frame.remove(pl.col("id").is_in(design.exclude))
    if examples.is_empty():
        raise MlxscoreError("--exclude leaves no example to score.")
    prompts = prompts_of(examples, design.examples, excludable=True)
    # A token is at least a byte, so the reference itself always fits.
    room = (examples["reference"].str.len_bytes() + WRAPPING).to_list()
    jobs = [
        Job(
            arm,
            design.model,
            prompts,
            examples.select(pl.lit(arm).alias("arm"), "id", "change_id"),
            adapter=adapter,
            dtype=design.dtype,
            chat=design.chat,
            end_of_turn=design.chat,
            generate_tokens=room if design.exact_match else (),
        )
        for arm, adapter in design.arms.items()
    ]
    tables, notes = {"examples": examples.select("id", "change_id")}, list(read.notes)
    if design.exact_match:
        tables["references"] = examples.select("id", "reference")
        notes += unmatchable(examples, design.examples)
    return Plan(
        jobs,
        inputs=[Input("the examples", design.examples, frame_digest(read.frame))],
        tables=tables,
        notes=notes,
        examples={prompts[0].name: prompts[0]},
    )


def prompts_of(examples: pl.DataFrame, source: str, excludable: bool = False) -> list[Prompt]:
    return [
        Prompt(f"example {id} of {source}", text, (reference,), item_id=id if excludable else None)
        for id, text, reference in examples.select("id", "prompt", "reference").iter_rows()
    ]


def frame_digest(frame: pl.DataFrame) -> str:
    return json_digest(frame.to_dict(as_series=False))
