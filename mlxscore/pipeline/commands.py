"""The commands that score. Each reads a design or builds one, and has it planned and scored."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Source, Sources
from mlxscore.evals.choice.arguments import design_from as choice_design
from mlxscore.evals.likelihood.plan import design_from as likelihood_design
from mlxscore.evals.perplexity.plan import design_from as perplexity_design
from mlxscore.items.frames import as_jsonl, rows_of, scratch_folder
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import Planned, build_design, plan_design, read_design
from mlxscore.pipeline.in_memory import score_with
from mlxscore.pipeline.kinds import kind_of
from mlxscore.pipeline.locks import plan_registered
from mlxscore.pipeline.scoring import check_out, score_plan
from mlxscore.scorer.scorer import Scorer
from mlxscore.storage import write_atomically

log = logging.getLogger(__name__)


def score(models: Any, items: Any, out: Source | None = None, **options: Any) -> Results:
    """Score multiple-choice items. The options are the command's, such as `orders` or `limit`.

    `models` holds Hub ids, folders or scorers. `items` holds files, benchmarks' names, frames or
    lists of dicts. A mapping names models, or paired conditions. Without `out`, nothing is stored.
    """
    if out is not None:
        check_out(out)
    scorers: dict[str, Scorer] = {}
    with scratch_folder() as scratch:
        # Items in memory stay with the run, which reads them again when it grows.
        files = _saved(items, scratch if out is None else Path(out, "inputs"))
        planned = plan_score(_named(models, scorers), files, **options)
        if scorers:
            return score_with(scorers, planned, None if out is None else Path(out))
        results = score_plan(planned, scratch / "run" if out is None else Path(out))
    return replace(results, folder=None) if out is None else results


def _named(models: Any, scorers: dict[str, Scorer], name: str | None = None) -> Any:
    """With each scorer set aside under its name."""
    if isinstance(models, Scorer):
        name = name or PurePath(models.model.name).name
        scorers[name] = models
        return {name: models.model.name}
    if isinstance(models, Mapping):
        return {
            k: _named(v, scorers, k)[k] if isinstance(v, Scorer) else v for k, v in models.items()
        }
    return (
        [_named(each, scorers) for each in models] if isinstance(models, list | tuple) else models
    )


def _saved(items: Any, folder: Path) -> Any:
    """With each frame or list of dicts written to a file."""
    if rows := rows_of(items):
        content = as_jsonl(rows)
        file = folder / hashlib.sha256(content).hexdigest()[:12] / "items.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)
        return file
    if isinstance(items, Mapping):
        return {name: _saved(each, folder) for name, each in items.items()}
    return [_saved(each, folder) for each in items] if isinstance(items, list | tuple) else items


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


def perplexity(models: Sources, texts: Source, out: Source, **options: Any) -> Results:
    """Score whole texts under each model, and compare the others with the first.

    The options are the command's, such as `window` or `stride`.
    """
    check_out(out)
    design = build_design(perplexity_design, models, texts, **options)
    return score_plan(plan_design(design), Path(out))


def run(design: Source, out: Source, *, exploratory: bool = False, trial: bool = False) -> Results:
    """Score and analyse a registered design. An exploratory run needs no lock, and no verdict.

    A trial is an exploratory run of the design's first model on a few items.
    """
    check_out(out)
    if exploratory or trial:
        return score_plan(plan_run(design, trial), Path(out), exploratory=True)
    planned, registration = plan_registered(Path(design))
    if registration.commit is None:
        log.warning("The design is in no git repository, so no commit shows when it was frozen.")
    return score_plan(planned, Path(out), registration)


def plan_run(path: Source, trial: bool = False) -> Planned:
    design = read_design(Path(path))
    if trial:
        if not (cut_down := kind_of(design.study).trial):
            raise MlxscoreError("Only an option-order design has a trial. Use --exploratory.")
        design = cut_down(design)
    return plan_design(design, Path(path).parent)
