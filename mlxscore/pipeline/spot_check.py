"""Release 0.1.0 computed some families wrongly, so its scores are tried before they are kept."""

from collections.abc import Sequence

from mlxscore import runs
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.resuming import Earlier
from mlxscore.pipeline.runner import engines
from mlxscore.pipeline.tasks import Task

ROWS = 4
TOLERANCES = {"float32": 2e-3, "float16": 0.05, "bfloat16": 0.3}  # a token; beyond any rounding


def require_reproduced(earlier: Earlier, tasks: Sequence[Task]) -> None:
    """Score a few saved rows of each model again. Later releases record `unchecked` for a job."""
    jobs, trials = earlier.manifest["jobs"], {}
    for task in tasks:
        job = task.job
        if job.name in jobs and "unchecked" not in jobs[job.name] and job.model not in trials:
            numbered = job.keys.with_row_index("request")
            saved = runs.in_plan_order(
                earlier.planned.keys[job.table], earlier.folder.saved(job.table)
            )
            rows = numbered.join(saved, on=job.keys.columns, nulls_equal=True)
            if rows.height:
                trials[job.model] = task, rows.sample(min(ROWS, rows.height), seed=0)
    for task, rows in trials.values():
        [(_, engine)] = engines([task])
        scores = engine.score(task.requests(rows["request"].to_numpy()))
        errors = [
            abs(s.logprob - old) / s.tokens for s, old in zip(scores, rows["logprob"], strict=True)
        ]
        if max(errors) > TOLERANCES[task.job.dtype]:
            raise MlxscoreError(
                f"{earlier.folder.path} holds scores of {task.job.name} that are off by "
                f"{max(errors):.2g} a token: release 0.1.0 computed this family wrongly. "
                "Choose a new --out."
            )
        del engine
