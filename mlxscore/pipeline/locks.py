"""What a registration freezes, and holding a design to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlxscore import runs
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.changes import changed_jobs, changed_keys, changed_settings
from mlxscore.pipeline.designs import Planned, plan_design, read_design
from mlxscore.pipeline.stored import key_digests, locked_design
from mlxscore.pipeline.tasks import Opened, open_jobs
from mlxscore.plans import Design, ModelSpec, Plan
from mlxscore.runs.registration import OR_EXPLORE
from mlxscore.storage import json_digest, write_json

# Two arms on the same files still differ if these do.
READING = set(ModelSpec.model_fields) - {"path", "revision", "tokenizer", "tokenizer_revision"}


@dataclass(frozen=True)
class Registration:
    design: Path
    lock: runs.Lock
    commit: str | None

    def check(self, opened: Sequence[Opened]) -> None:
        """The rest was checked on planning. The weights wait until they are opened for scoring."""
        _refuse_changes(self.design, changed_jobs(self.lock.get("jobs", {}), _hashes(opened)))
        _refuse_twins(opened)


def write_lock(path: Path) -> Path:
    """A lock is never replaced."""
    file, design = runs.lock_path(path), read_design(path)
    if not file.exists():
        planned = plan_design(design, path.parent)
        opened = open_jobs(planned.plan.jobs, planned.root)
        _refuse_twins(opened)
        write_json(file, _freeze(planned, opened))
        return file
    lock = runs.read_lock(path)
    planned, changed = _plan_under(lock, design, path)
    if not changed and "jobs" in lock:
        changed = changed_jobs(lock["jobs"], _hashes(open_jobs(planned.plan.jobs, planned.root)))
    if changed:
        raise MlxscoreError(
            f"{file} registers another design: {', '.join(changed)} changed since. If nothing has "
            "been scored, delete it and register again; otherwise copy the design to a new name."
        )
    return file


def plan_registered(path: Path) -> tuple[Planned, Registration]:
    """Refuses a design that is not as it was registered."""
    design, lock = read_design(path), runs.read_lock(path)
    planned, changed = _plan_under(lock, design, path)
    _refuse_changes(path, changed)
    return planned, Registration(path, _with_stated(lock, design), runs.registered_commit(path))


def freeze_for(out: Path, design: Design, path: Path) -> tuple[Planned, Registration]:
    """Register a design with no lock file: now, or as it was when `out` began to run it."""
    before = runs.RunFolder(out).manifest()
    lock = before["lock"] if before else None
    if before and (lock or before)["format"] == 1:
        planned = _plan_format_1(design, path)
        lock = {"format": 1, **_format_1(design, planned.plan)}
        lock = _with_stated(lock | {"digest": runs.lock_digest(lock)}, design)
    else:
        planned = plan_design(design, path.parent)
    return planned, Registration(path, lock or _freeze(planned, ()), None)


def _freeze(planned: Planned, opened: Sequence[Opened]) -> runs.Lock:
    """Holds what the files say, so that comments and line ends may change."""
    return runs.new_lock(
        design=planned.design.model_dump(mode="json"),
        inputs=planned.inputs,
        prompts=_prompts(planned.plan),
        jobs=_hashes(opened),
    )


def _plan_under(lock: runs.Lock, design: Design, path: Path) -> tuple[Planned, list[str]]:
    """The plan, and what has changed since the lock was written."""
    if lock["format"] == 1:
        planned = _plan_format_1(design, path)
        now = _format_1(design, planned.plan)
        changed = [f"its {key}" for key in changed_keys(lock["design"], now["design"])]
    else:
        planned = plan_design(design, path.parent)
        now = _freeze(planned, ())
        changed = changed_settings(locked_design(lock, runs.lock_path(path)), design)
    changed += changed_keys(lock["inputs"], now["inputs"])
    return planned, changed + ["the prompts"] * (lock["prompts"] != now["prompts"])


def _plan_format_1(design: Design, path: Path) -> Planned:
    """With the defaults of the version that registered it."""
    return plan_design(locked_design(_with_stated({"format": 1}, design), path), path.parent)


def _format_1(design: Design, plan: Plan) -> dict[str, Any]:
    return {
        "design": key_digests(_stated(design)),
        "inputs": {each.source: each.digest for each in plan.inputs},
        "prompts": _prompts(plan),
    }


def _with_stated(lock: runs.Lock, design: Design) -> runs.Lock:
    return lock | {"stated": _stated(design)} if lock["format"] == 1 else lock


def _stated(design: Design) -> dict[str, Any]:
    return design.model_dump(mode="json", exclude_unset=True)


def _prompts(plan: Plan) -> str:
    shared = {id(job.prompts): job.prompts for job in plan.jobs}
    return json_digest([[p.context, *p.continuations] for each in shared.values() for p in each])


def _hashes(opened: Sequence[Opened]) -> dict[str, dict[str, str | None]]:
    return {each.job.name: each.hashes() for each in opened}


def _refuse_changes(path: Path, changed: Sequence[str]) -> None:
    if changed:
        raise MlxscoreError(
            f"{path} is not as it was registered: {', '.join(changed)} changed since. "
            f"Undo the change, {OR_EXPLORE}."
        )


def _refuse_twins(opened: Sequence[Opened]) -> None:
    """A contrast of an arm with itself is zero, and would pass for a finding."""
    first: dict[str, str] = {}
    for each in opened:
        job = each.job
        # Several runs of a study may each score the base on equal prompts, but not one adapter.
        prompts = _prompts(Plan([job], ())) if job.adapter else id(job.prompts)
        arm = json_digest([each.hashes(), job.model.model_dump(include=READING), job.chat, prompts])
        if (twin := first.setdefault(arm, job.name)) != job.name:
            raise MlxscoreError(
                f"{twin} and {job.name} have the same {'adapter' if job.adapter else 'weights'}, "
                f"so they would count as two arms and be one. Correct a path, {OR_EXPLORE}."
            )
