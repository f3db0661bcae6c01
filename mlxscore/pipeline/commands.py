"""The commands that score. Each builds or reads a design, and all take one path from there."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import Planned, build_design, plan_design
from mlxscore.pipeline.scoring import check_out, score_plan
from mlxscore.pipeline.tasks import open_jobs, prepare
from mlxscore.studies import option_order, reference_likelihood

Location = str | Path


def score(
    models: Location | Sequence[Location],
    items: Location | Sequence[Location] | Mapping[str, Location],
    out: Location,
    **options: Any,
) -> Results:
    """Score multiple-choice items; a mapping names paired conditions.

    The options are the command's: `orders`, `continuation`, `template`, `chat`, `shots`,
    `shots_from`, `limit`, `columns`, `answer_format` and `dtype`.
    """
    check_out(out)
    return score_plan(plan_score(models, items, **options), Path(out))


def plan_score(
    models: Location | Sequence[Location],
    items: Location | Sequence[Location] | Mapping[str, Location],
    **options: Any,
) -> Planned:
    if isinstance(items, Mapping):
        items = [f"{name}={source}" for name, source in items.items()]
    if not (models and items):
        raise MlxscoreError("Give at least one model and one file of items.")
    design = build_design(option_order.quick_design, _listed(models), _listed(items), **options)
    return plan_design(design)


def likelihood(
    model: Location,
    examples: Location,
    out: Location,
    adapters: Mapping[str, Location] | None = None,
    **options: Any,
) -> Results:
    """Score each example's reference under a model and under each of its adapters, by name.

    The options are the command's: `chat`, `exact_match`, `columns` and `dtype`.
    """
    check_out(out)
    if not isinstance(adapters, Mapping | None):
        raise MlxscoreError('Give adapters by name, as in adapters={"tuned": "path/to/lora"}.')
    named = {name: str(path) for name, path in (adapters or {}).items()}
    design = build_design(
        reference_likelihood.quick_design, str(model), str(examples), named, **options
    )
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


def _listed(locations: Location | Sequence[Location]) -> list[str]:
    return [str(locations)] if isinstance(locations, str | Path) else list(map(str, locations))
