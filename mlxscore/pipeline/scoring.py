"""Scoring a plan into a run folder, from wherever an earlier attempt stopped."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from mlxscore import checkpoints, runs
from mlxscore.engine import Engine, device_name, share_out
from mlxscore.engine.tree import Indices
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.analysis import Results, analyze_folder
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.ranks import Ranks, join_ranks
from mlxscore.pipeline.stored import stored_design
from mlxscore.pipeline.tasks import Task, prepare
from mlxscore.report.progress import progress_bar
from mlxscore.runs.manifest import differences

log = logging.getLogger(__name__)


def score_plan(
    planned: Planned,
    out: Path,
    registration: dict[str, str | None] | None = None,
    exploratory: bool = False,
) -> Results:
    """Under `mlx.launch` only rank 0 returns: the others have no results, and exit when done."""
    design, plan = planned.design, planned.plan
    tasks = prepare(plan.jobs, planned.root)
    manifest = runs.new_manifest(
        study=design.study,
        design=design.model_dump(mode="json"),
        inputs={each.source: each.digest for each in plan.inputs},
        registration=registration,
        exploratory=exploratory,
        notes=list(plan.notes),
        tables=list(plan.tables),
        jobs={task.job.name: task.describe() for task in tasks},
        device=device_name(),
    )
    ranks = join_ranks()
    for rank, theirs in enumerate(manifests := ranks.gather(manifest)):
        if found := differences(manifests[0], theirs):
            raise MlxscoreError(
                f"Rank {rank} differs from rank 0 in {', '.join(found)}. "
                "Give every machine the same files and models."
            )
    if ranks.rank > 0:
        _score_tasks(tasks, ranks, None)
        raise SystemExit(0)

    out.mkdir(parents=True, exist_ok=True)
    with runs.locked(out) as folder:
        folder.claim(manifest, lambda stored: stored_design(stored, out).model_dump(mode="json"))
        for name, frame in plan.tables.items():
            folder.write_table(name, frame)
        _score_tasks(tasks, ranks, folder)
        folder.finish(Counter(task.job.table for task in tasks for _ in task.encoded.requests))
        return analyze_folder(folder)


def _score_tasks(tasks: Sequence[Task], ranks: Ranks, folder: runs.RunFolder | None) -> None:
    unscored = ranks.gather(_unscored(tasks, folder) if folder else None)[0]
    left, total = sum(map(len, unscored)), sum(len(task.encoded.requests) for task in tasks)
    if folder and left < total:
        log.info("%s of %s scores are saved already.", f"{total - left:,}", f"{total:,}")

    waiting = [number for number, indices in enumerate(unscored) if indices]
    for number, engine in _engines(tasks, waiting):
        task = tasks[number]
        shares = _shares(task, np.array(unscored[number]), ranks.size)
        batches = ranks.collect(task.run(engine, shares[ranks.rank]))
        unit = "examples" if task.job.generate_tokens else "tokens"
        work = sum(map(task.work, shares))
        with (
            folder.saving(task.job.table) if folder else nullcontext() as save,
            progress_bar(task.job.name, work, unit, shown=ranks.rank == 0) as advance,
        ):
            for rows, done in batches:
                if save:
                    keys = task.job.keys[rows["request"]]
                    save(keys.hstack(rows).with_columns(job=pl.lit(number, pl.Int64)))
                advance(done)
        del engine, batches  # frees the weights before the next model's are read


def _unscored(tasks: Sequence[Task], folder: runs.RunFolder) -> list[list[int]]:
    tables = {task.job.table for task in tasks}
    saved = {table: folder.saved_places(table) for table in tables if not folder.has_table(table)}
    return [
        np.setdiff1d(
            np.arange(len(task.encoded.requests)),
            saved[task.job.table].filter(job=number)["request"].to_numpy(),
        ).tolist()
        if task.job.table in saved
        else []
        for number, task in enumerate(tasks)
    ]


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
