"""Scoring a plan into a run folder: only what the folder does not hold already."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mlxscore import runs
from mlxscore.awake import staying_awake
from mlxscore.engine import device_name
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.analysis import Results, analyze_folder
from mlxscore.pipeline.changes import changed_jobs, changed_keys
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.locks import Registration
from mlxscore.pipeline.ranks import Ranks, join_ranks
from mlxscore.pipeline.resuming import take_up
from mlxscore.pipeline.runner import Runner, Unscored
from mlxscore.pipeline.spot_check import require_reproduced
from mlxscore.pipeline.tasks import Task, hint_at_chat, open_jobs, prepare
from mlxscore.pipeline.text_tasks import prepare_texts
from mlxscore.scorer.precision import tell_precision
from mlxscore.storage import json_digest

log = logging.getLogger(__name__)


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
    unsettled = [job.name for job in planned.plan.jobs if job.dtype == "mixed"]
    if earlier:
        left = (earlier.unscored(), earlier.unsettled()) if ranks.rank == 0 else None
        unscored, unsettled = ranks.gather(left)[0]
    tasks = _tasks(planned, unscored, named, registration)
    manifest = _manifest(planned, tasks, before, registration, exploratory)
    _require_same_ranks(ranks, planned, tasks)
    if ranks.rank > 0:
        Runner(planned, ranks, None).run(tasks, unscored, unsettled)
        raise SystemExit(0)

    if earlier:
        earlier.check(tasks)
        require_reproduced(earlier, tasks)
    out.mkdir(parents=True, exist_ok=True)
    with runs.locked(out) as folder:
        folder.claim(manifest, before, planned.plan.tables, planned.keys)
        total = sum(keys.height for keys in planned.keys.values())
        if saved := total - sum(map(len, unscored.values())):
            log.info("%s of %s scores are saved already.", f"{saved:,}", f"{total:,}")
        Runner(planned, ranks, folder).run(tasks, unscored, unsettled)
        del tasks  # their token ids would stand beside the analysis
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
    if jobs:
        tell_precision(planned.plan.jobs[0].dtype)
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
        planned.design,
        planned.inputs,
        planned.plan.notes,
        device_name(),
        registration=registration
        and {"digest": registration.lock["digest"], "commit": registration.commit},
        lock=registration and registration.lock,
        exploratory=exploratory,
        tables=list(planned.plan.tables),
        jobs={
            name: stored.get(name, {}) | described.get(name, {}) | {"prompts": prompts}
            for name, prompts in planned.prompt_digests.items()
        },
    )
    if before and "mixed" in before:
        manifest["mixed"] = before["mixed"]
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
