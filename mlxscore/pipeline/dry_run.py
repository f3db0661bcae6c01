"""Every check that scoring would make, with what the models would get and how much."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from mlxscore import tokens
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.tasks import Task, hint_at_chat, open_jobs, prepare
from mlxscore.report import formats, terminal
from mlxscore.requests import Prompt

HEADERS = ["job", "prompts", "scores", "distinct tokens", "longest"]


def dry_run(planned: Planned) -> Iterator[RenderableType]:
    opened = open_jobs(planned.plan.jobs, planned.root)
    hint_at_chat(planned.design, opened)
    tasks = prepare(opened)
    for name, prompt in planned.plan.examples.items():
        yield from _shown(name, prompt, tasks)
    costs = [[task.job.name, *map(formats.count, _cost(task))] for task in tasks]
    table = terminal.Table("To score", HEADERS, costs) if costs else "No run needs a model."
    yield terminal.stack(table, "Nothing was scored.")


def _cost(task: Task) -> tuple[int, ...]:
    requests = task.encoded.requests
    longest = max(len(context) + len(continuation) - 1 for context, continuation in requests)
    return len(task.job.prompts), len(requests), task.encoded.distinct_tokens, longest


def _shown(name: str, prompt: Prompt, tasks: Sequence[Task]) -> Iterator[RenderableType]:
    """Once, or once for each form in which the models get it."""
    jobs: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for task in tasks:
        # A job may have its own form of a prompt, such as one after a system message.
        if own := next((each for each in task.job.prompts if each.name == prompt.name), None):
            texts = tokens.as_text(task.model.tokenizer, own, task.encoding)
            jobs.setdefault(texts, []).append(task.job.name)
    for (context, continuations), names in jobs.items():
        yield terminal.text(name if len(jobs) == 1 else f"{name}, for {', '.join(names)}", "bold")
        scored = ", ".join(map(repr, continuations))
        yield terminal.Verbatim(f"{context}\nContinuations: {scored}\n\n")
