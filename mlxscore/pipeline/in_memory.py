"""Scoring with models that are in memory, which no run folder can find again or resume."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlxscore import runs
from mlxscore.engine import device_name
from mlxscore.engine.tree import Indices
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline import settling
from mlxscore.pipeline.analysis import Results, store
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.kinds import kind_of
from mlxscore.pipeline.tasks import score_rows
from mlxscore.plans import Evidence, Job
from mlxscore.report import precision, terminal
from mlxscore.requests import Encoding
from mlxscore.scorer.precision import runs_fast
from mlxscore.scorer.scorer import Scorer, load


def score_with(scorers: Mapping[str, Scorer], planned: Planned, out: Path | None) -> Results:
    """`scorers` is by job. The model of any other job is loaded for it."""
    if out and runs.RunFolder(out).manifest():
        raise MlxscoreError(
            f"{out} holds a run, and a model in memory may have changed since. Choose a new `out`."
        )
    design, jobs = planned.design, planned.plan.jobs
    scored = {job.name: _scored(planned, job, scorers.get(job.name)) for job in jobs}
    scores = pl.concat((rows for rows, _ in scored.values()), how="diagonal")
    mixed = {name: found for name, (_, found) in scored.items() if found}
    tables = {**planned.plan.tables, "scores": scores}
    if not out:
        kind = kind_of(design.study)
        analysis = kind.analyze(design, Evidence(tables, registered=False))
        summary = terminal.stack(*kind.summary(analysis).blocks, *precision.summary(mixed))
        return Results(None, scores, analysis.tables, analysis.results, summary)
    manifest = runs.new_manifest(design, planned.inputs, planned.plan.notes, device_name())
    return store(runs.RunFolder(out), manifest | {"mixed": mixed}, None, tables)


def _scored(planned: Planned, job: Job, scorer: Scorer | None) -> tuple[pl.DataFrame, Any]:
    """The job's rows and, if it is mixed, what settling them took."""
    if scorer and (job.adapter or job.dtype != "float32" or job.model.bos != "tokenizer"):
        raise MlxscoreError("A scorer has its own adapter, dtype and bos. Give them to `load`.")
    scorer = scorer or load(job.model.path, dtype=job.dtype, adapter=job.adapter, bos=job.model.bos)
    job, engine = replace(job, dtype=scorer.dtype), scorer.engine
    requests = scorer.model.encode(job.prompts, Encoding(chat=job.chat, bos=scorer.bos))

    def rows_of(indices: Indices, fast: bool = False) -> tuple[pl.DataFrame, int]:
        asked = [requests[index] for index in indices.tolist()]
        rows, work = zip(*score_rows(job, engine, asked, indices, fast), strict=True)
        return runs.in_plan_order(job.keys, [pl.concat(rows)]), sum(work)

    rows, total = rows_of(np.arange(len(requests)), runs_fast(job.dtype))
    if job.dtype != "mixed":
        return rows, None
    rescored = 0
    while (wanted := settling.in_doubt(planned.design, job, rows, planned.plan.tables)).size:
        exact, work = rows_of(wanted)
        rows, rescored = runs.in_plan_order(job.keys, [rows, exact]), rescored + work
    return rows, settling.describe(job, rows, rescored / total)
