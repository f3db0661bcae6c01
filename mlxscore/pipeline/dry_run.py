"""Every check that scoring would make, with what the models would get and how much."""

from collections.abc import Sequence

import polars as pl

from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.tasks import Task, hint_at_chat, open_jobs, prepare
from mlxscore.report.dry_run import DryRun, Shown
from mlxscore.requests import Prompt


def dry_run(planned: Planned) -> DryRun:
    opened = open_jobs(planned.plan.jobs, planned.root)
    hint_at_chat(planned.design, opened)
    tasks = prepare(opened)
    costs = pl.DataFrame(
        {
            "job": task.job.name,
            "prompts": len(task.job.prompts),
            "scores": len(task.encoded.requests),
            "distinct_tokens": task.encoded.distinct_tokens,
            "longest": max(len(c) + len(t) - 1 for c, t in task.encoded.requests),
        }
        for task in tasks
    )
    examples = planned.plan.examples.items()
    return DryRun(
        costs, [each for name, prompt in examples for each in _shown(name, prompt, tasks)]
    )


def _shown(name: str, prompt: Prompt, tasks: Sequence[Task]) -> list[Shown]:
    """Once, or once for each form in which the models get it."""
    jobs: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for task in tasks:
        # A job may have its own form of a prompt, such as one after a system message.
        if own := next((each for each in task.job.prompts if each.name == prompt.name), None):
            context = task.model.shown(own, task.encoding)
            continuations = task.model.shown_continuations(own, task.encoding)
            jobs.setdefault((context, continuations), []).append(task.job.name)
    return [
        Shown(name if len(jobs) == 1 else f"{name}, for {', '.join(names)}", *texts)
        for texts, names in jobs.items()
    ]
