"""The commands that score without a design file. Each builds one, and takes the path of `run`."""

from pathlib import Path
from typing import Any

import polars as pl

from mlxscore.evals.arguments import Source, Sources
from mlxscore.evals.choice.arguments import design_from as choice_design
from mlxscore.evals.likelihood.plan import design_from as likelihood_design
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import Planned, build_design, plan_design
from mlxscore.pipeline.scoring import check_out, score_plan
from mlxscore.pipeline.tasks import open_jobs, prepare


def score(models: Sources, items: Sources, out: Source, **options: Any) -> Results:
    """Score multiple-choice items. A mapping names models, or paired conditions.

    The options are the command's, such as `orders`, `shots` or `limit`.
    """
    check_out(out)
    return score_plan(plan_score(models, items, **options), Path(out))


def plan_score(models: Sources, items: Sources, **options: Any) -> Planned:
    return plan_design(build_design(choice_design, models, items, **options))


def likelihood(
    model: Source, examples: Source, out: Source, adapters: Sources | None = None, **options: Any
) -> Results:
    """Score each example's reference under a model and under each of its adapters.

    The options are the command's, such as `chat` or `exact_match`.
    """
    check_out(out)
    design = build_design(likelihood_design, model, examples, adapters, **options)
    return score_plan(plan_design(design), Path(out))


def costs(planned: Planned) -> pl.DataFrame:
    """Make every check that scoring would, and count each job's prompts and tokens."""
    return pl.DataFrame(
        {
            "job": task.job.name,
            "prompts": len(task.job.prompts),
            "scores": len(task.encoded.requests),
            "distinct_tokens": task.encoded.distinct_tokens,
            "longest": max(len(c) + len(t) - 1 for c, t in task.encoded.requests),
        }
        for task in prepare(open_jobs(planned.plan.jobs, planned.root))
    )
