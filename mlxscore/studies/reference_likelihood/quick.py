"""What `mlxscore likelihood` runs: one file of examples under a base model and its adapters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_examples
from mlxscore.plans import Analysis, Design, Dtype, Evidence, Input, Job, Location, ModelSpec, Plan
from mlxscore.stats.bootstrap import Floats
from mlxscore.stats.means import Mean, clustered_means, clustered_share
from mlxscore.studies.reference_likelihood.design import Intervals
from mlxscore.studies.reference_likelihood.jobs import prompts_of
from mlxscore.studies.reference_likelihood.scores import (
    BASE,
    METRICS,
    PER_TOKEN,
    SECONDARY,
    frame_digest,
)

OUTER_WHITESPACE = 16  # tokens that a matching output may spend around the reference


class QuickDesign(Design):
    study: Literal["likelihood"] = "likelihood"
    model: ModelSpec
    examples: Location
    adapters: dict[str, Location]  # by name
    chat: bool
    exact_match: bool
    dtype: Dtype
    columns: dict[str, str]
    intervals: Intervals = Intervals()

    @property
    def arms(self) -> dict[str, str | None]:
        return {BASE: None, **self.adapters}


def quick_design(
    model: str,
    examples: str,
    adapters: Mapping[str, str] | None = None,
    chat: bool = False,
    exact_match: bool = False,
    dtype: Dtype = "float32",
    columns: Mapping[str, str] | None = None,
) -> QuickDesign:
    if adapters and BASE in adapters:
        raise MlxscoreError(
            f"An adapter is named {BASE!r}, which is the arm without one. Give it another name, "
            f"as in --adapter tuned={adapters[BASE]}."
        )
    return QuickDesign(
        model=ModelSpec(path=model),
        examples=examples,
        adapters=dict(adapters or {}),
        chat=chat,
        exact_match=exact_match,
        dtype=dtype,
        columns=dict(columns or {}),
    )


def plan_quick(design: QuickDesign, root: Path) -> Plan:
    examples = read_examples(design.examples, root, design.columns)
    prompts = prompts_of(examples.frame, design.examples)
    # A token is at least a byte, so no output that could match is cut short.
    room = (examples.frame["reference"].str.len_bytes() + OUTER_WHITESPACE).to_list()
    jobs = [
        Job(
            arm,
            design.model,
            prompts,
            examples.frame.select(pl.lit(arm).alias("arm"), "id", "change_id"),
            adapter=adapter,
            dtype=design.dtype,
            chat=design.chat,
            end_of_turn=design.chat,
            generate_tokens=room if design.exact_match else (),
        )
        for arm, adapter in design.arms.items()
    ]
    return Plan(
        jobs,
        inputs=[Input("the examples", design.examples, frame_digest(examples.frame))],
        tables={"examples": examples.frame.select("id", "change_id")},
        notes=examples.notes,
        examples={prompts[0].name: prompts[0]},
    )


def analyze_quick(design: QuickDesign, evidence: Evidence) -> Analysis:
    """Each arm's means, and each adapter's paired difference from the base."""
    examples = evidence.tables["examples"].sort("id")
    scores = evidence.tables.get("scores", pl.DataFrame())
    if scores.height < (expected := examples.height * len(design.arms)):
        raise MlxscoreError(
            f"Only {scores.height:,} of {expected:,} references are scored. "
            "Repeat the `mlxscore likelihood` command to finish."
        )
    scores = scores.with_columns(PER_TOKEN).sort("id")
    metrics = [metric for metric in METRICS if design.exact_match or metric != SECONDARY]
    values = {
        arm: scores.filter(arm=arm).select(pl.col(metrics).cast(pl.Float64)).to_numpy()
        for arm in design.arms
    }
    changes, intervals = examples["change_id"].to_numpy(), design.intervals

    def means(columns: Floats) -> dict[str, Mean]:
        by_column = clustered_means(columns, changes, intervals.draws, intervals.seed)
        return dict(zip(metrics, by_column, strict=True))

    found = {
        "means": {arm: means(columns) for arm, columns in values.items()},
        "differences": {arm: means(values[arm] - values[BASE]) for arm in design.adapters},
    }
    if design.exact_match:
        for arm, columns in values.items():
            matches = columns[:, metrics.index(SECONDARY)]
            found["means"][arm][SECONDARY] = clustered_share(matches, changes)
    rows = {
        name: [
            {"arm": arm, "metric": metric, **mean._asdict()}
            for arm, by_metric in by_arm.items()
            for metric, mean in by_metric.items()
        ]
        for name, by_arm in found.items()
    }
    size = {"n": examples.height, "changes": examples["change_id"].n_unique()}
    tables = {name: pl.DataFrame(table) for name, table in rows.items() if table}
    return Analysis({"study": design.study, **size, **rows}, tables)
