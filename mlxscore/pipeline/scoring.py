"""Scoring a plan into a run folder: only what the folder does not hold already."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path

import numpy as np

from mlxscore import checkpoints, runs
from mlxscore.awake import staying_awake
from mlxscore.engine import Engine, device_name, share_out
from mlxscore.engine.tree import Indices
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.analysis import Results, analyze_folder
from mlxscore.pipeline.changes import changed_jobs, changed_keys
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.locks import Registration
from mlxscore.pipeline.ranks import Ranks, join_ranks
from mlxscore.pipeline.resuming import take_up
from mlxscore.pipeline.tasks import Task, hint_at_chat, open_jobs, prepare
from mlxscore.pipeline.text_scoring import score_texts
from mlxscore.pipeline.text_tasks import TextTask, prepare_texts
from mlxscore.report.progress import progress_bar
from mlxscore.storage import json_digest

log = logging.getLogger(__name__)

Unscored = Mapping[str, Sequence[int]]  # the requests of each job, by its name


def check_out(out: str | Path) -> None:
    """Refuse a folder that can take no run. A command calls this before it reads anything."""
    if join_ranks().rank == 0:
        runs.RunFolder(Path(out)).check_usable()


@staying_awake()
def score_plan(
    asked: Planned,
    out: Path,
    registration: Registration | None = None,
    exploratory: bool = False,
) -> Results:
    """Under `mlx.launch` only rank 0 returns: the others have no results, and exit when done."""
    check_out(out)
    ranks = join_ranks()
    before = ranks.gather(runs.RunFolder(out).manifest() if ranks.rank == 0 else None)[0]
    digest = registration.lock["digest"] if registration else None
    earlier = take_up(out, before, asked, digest) if before else None
    planned = earlier.planned if earlier else asked

    named = earlier.named if earlier else {job.name for job in asked.plan.jobs}
    unscored: Unscored = {job.name: range(job.keys.height) for job in planned.plan.jobs}
    if earlier:
        unscored = ranks.gather(earlier.unscored() if ranks.rank == 0 else None)[0]
    tasks = _tasks(planned, unscored, named, registration)
    manifest = _manifest(planned, tasks, before, registration, exploratory)
    _require_same_ranks(ranks, planned, tasks)
    if ranks.rank > 0:
        _score_tasks(tasks, unscored, ranks, None)
        raise SystemExit(0)

    if earlier:
        earlier.check(tasks)
    out.mkdir(parents=True, exist_ok=True)
    with runs.locked(out) as folder:
        folder.claim(manifest, before, planned.plan.tables, planned.keys)
        total = sum(keys.height for keys in planned.keys.values())
        if saved := total - sum(map(len, unscored.values())):
            log.info("%s of %s scores are saved already.", f"{saved:,}", f"{total:,}")
        _score_tasks(tasks, unscored, ranks, folder)
        folder.finish(planned.keys)
        return analyze_folder(folder)


def _tasks(
    planned: Planned, unscored: Unscored, named: set[str], registration: Registration | None
) -> list[Task]:
    jobs = [job for job in planned.plan.jobs if job.name in unscored]
    if others := [job.name for job in jobs if job.name not in named]:
        log.info("The run also holds %s, which must be opened to complete it.", ", ".join(others))
    opened = open_jobs(jobs, planned.root)
    if registration:
        registration.check(opened)
    hint_at_chat(planned.design, opened)
    return prepare_texts(opened) if any(job.windowed for job in jobs) else prepare(opened)


def _manifest(
    planned: Planned,
    tasks: Sequence[Task],
    before: runs.Manifest | None,
    registration: Registration | None,
    exploratory: bool,
) -> runs.Manifest:
    stored = before["jobs"] if before else {}
    described = {task.job.name: task.describe() for task in tasks}
    manifest = runs.new_manifest(
        study=planned.design.study,
        design=planned.design.model_dump(mode="json"),
        inputs=planned.inputs,
        registration=registration
        and {"digest": registration.lock["digest"], "commit": registration.commit},
        lock=registration and registration.lock,
        exploratory=exploratory,
        notes=list(planned.plan.notes),
        tables=list(planned.plan.tables),
        jobs={
            name: stored.get(name, {}) | described.get(name, {}) | {"prompts": prompts}
            for name, prompts in planned.prompt_digests.items()
        },
        device=device_name(),
    )
    # These say how the run began. A commit made since would claim too much.
    return manifest | {key: before[key] for key in ("registration", "device", "versions") if before}


def _require_same_ranks(ranks: Ranks, planned: Planned, tasks: Sequence[Task]) -> None:
    """Versions and devices may differ: they change only rounding."""
    jobs = {task.job.name: task.describe() for task in tasks}
    hashes = {f"the prompts of {task.job.name}": task.encoded.digest for task in tasks}
    hashes |= planned.inputs | {"its design": json_digest(planned.design.settings())}
    gathered = ranks.gather([hashes, jobs])
    for rank, (hashes, jobs) in enumerate(gathered):
        if found := changed_keys(gathered[0][0], hashes) + changed_jobs(gathered[0][1], jobs):
            raise MlxscoreError(
                f"Rank {rank} differs from rank 0 in {', '.join(found)}. "
                "Give every machine the same files and models."
            )


def _score_tasks(
    tasks: Sequence[Task], unscored: Unscored, ranks: Ranks, folder: runs.RunFolder | None
) -> None:
    if on_texts := [task for task in tasks if isinstance(task, TextTask)]:
        score_texts(on_texts, unscored, ranks, folder)
        return
    waiting = [number for number, task in enumerate(tasks) if unscored[task.job.name]]
    for number, engine in _engines(tasks, waiting):
        task = tasks[number]
        shares = _shares(task, np.array(unscored[task.job.name]), ranks.size)
        batches = ranks.collect(task.run(engine, shares[ranks.rank]))
        unit = "examples" if task.job.generate_tokens else "tokens"
        work = sum(map(task.work, shares))
        if folder:
            folder.record(task.job.name, route=engine.route)
        with (
            folder.saving(task.job.table) if folder else nullcontext() as save,
            progress_bar(task.job.name, work, unit, shown=ranks.rank == 0) as advance,
        ):
            for rows, done in batches:
                if save:
                    save(task.job.keys[rows["request"]].hstack(rows.drop("request")))
                advance(done)
        del engine, batches  # frees the weights before the next model's are read


def _shares(task: Task, indices: Indices, ranks: int) -> list[Indices]:
    if ranks == 1:
        return [indices]
    return [indices[part] for part in share_out(task.requests(indices), ranks)]


def _engines(tasks: Sequence[Task], numbers: Sequence[int]) -> Iterator[tuple[int, Engine]]:
    """Neighbouring tasks on one model load it once, and under one adapter share an engine."""
    for _, on_model in groupby(numbers, lambda n: (tasks[n].job.model, tasks[n].job.dtype)):
        group = list(on_model)
        base = tasks[group[0]].load_base()
        for _, on_adapter in groupby(group, lambda n: tasks[n].job.adapter):
            arm = list(on_adapter)
            adapter = tasks[arm[0]].adapter
            engine = Engine(checkpoints.with_adapter(base, adapter) if adapter else base)
            yield from [(number, engine) for number in arm]
            del engine
        del base
