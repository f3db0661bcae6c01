"""The commands that score without a design file. Each builds one, and takes the path of `run`."""

from pathlib import Path
from typing import Any

from mlxscore.evals.arguments import Source, Sources
from mlxscore.evals.choice.arguments import design_from as choice_design
from mlxscore.evals.likelihood.plan import design_from as likelihood_design
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import Planned, build_design, plan_design
from mlxscore.pipeline.scoring import check_out, score_plan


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
