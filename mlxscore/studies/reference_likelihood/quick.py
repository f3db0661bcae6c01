"""What `mlxscore likelihood` runs: one file of examples under a base model and its adapters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_examples
from mlxscore.stats.means import clustered_means
from mlxscore.studies.contract import Analysis, Dtype, Evidence, Job, ModelSpec, Plan, Section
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


class QuickDesign(Section):
    study: Literal["likelihood"] = "likelihood"
    model: ModelSpec
    examples: str
    adapters: dict[str, str]  # by name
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
    longest = examples.frame.select(pl.col("reference").str.len_bytes().max()).item()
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
            generate_tokens=longest + OUTER_WHITESPACE if design.exact_match else None,
        )
        for arm, adapter in design.arms.items()
    ]
    return Plan(
        jobs,
        inputs={design.examples: frame_digest(examples.frame)},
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

    def estimates(by_arm: Mapping[str, Any]) -> list[dict[str, Any]]:
        changes, intervals = examples["change_id"].to_numpy(), design.intervals
        return [
            {"arm": arm, "metric": metric, **mean._asdict()}
            for arm, columns in by_arm.items()
            for metric, mean in zip(
                metrics,
                clustered_means(columns, changes, intervals.draws, intervals.seed),
                strict=True,
            )
        ]

    found = {
        "means": estimates(values),
        "differences": estimates({arm: values[arm] - values[BASE] for arm in design.adapters}),
    }
    results = {
        "study": design.study,
        "n": examples.height,
        "changes": examples["change_id"].n_unique(),
        **found,
    }
    return Analysis(results, {name: pl.DataFrame(rows) for name, rows in found.items() if rows})
