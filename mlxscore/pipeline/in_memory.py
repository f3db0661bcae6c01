"""Scoring with models that are in memory, which no run folder can find again or resume."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from mlxscore import runs
from mlxscore.engine import device_name
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.analysis import Results, store
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.kinds import kind_of
from mlxscore.plans import Evidence, Job
from mlxscore.scorer.scorer import Scorer, load


def score_with(scorers: Mapping[str, Scorer], planned: Planned, out: Path | None) -> Results:
    """`scorers` is by job. The model of any other job is loaded for it."""
    if out and runs.RunFolder(out).manifest():
        raise MlxscoreError(
            f"{out} holds a run, and a model in memory may have changed since. Choose a new `out`."
        )
    design, jobs = planned.design, planned.plan.jobs
    scores = pl.concat(_scored(job, scorers.get(job.name)) for job in jobs)
    tables = {**planned.plan.tables, "scores": scores}
    if not out:
        kind = kind_of(design.study)
        analysis = kind.analyze(design, Evidence(tables, registered=False))
        return Results(None, scores, analysis.tables, analysis.results, kind.summary(analysis))
    manifest = runs.new_manifest(
        study=design.study,
        design=design.model_dump(mode="json"),
        inputs=planned.inputs,
        registration=None,
        lock=None,
        exploratory=False,
        notes=list(planned.plan.notes),
        tables=list(tables),
        jobs={},
        device=device_name(),
    )
    return store(runs.RunFolder(out), manifest, None, tables)


def _scored(job: Job, scorer: Scorer | None) -> pl.DataFrame:
    if scorer and (job.adapter or job.dtype != "float32" or job.model.bos != "tokenizer"):
        raise MlxscoreError("A scorer has its own adapter, dtype and bos. Give them to `load`.")
    scorer = scorer or load(job.model.path, dtype=job.dtype, adapter=job.adapter, bos=job.model.bos)
    scores = scorer.score_prompts(job.prompts, job.chat)
    return job.keys.with_columns(
        logprob=pl.Series([score.logprob for score in scores]),
        tokens=pl.Series([score.tokens for score in scores], dtype=pl.Int32),
    )
