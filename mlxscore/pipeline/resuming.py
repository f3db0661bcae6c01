"""Taking up the run that a folder holds: what is added to it, and which of its rows still stand."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mlxscore import runs
from mlxscore.engine.tree import Indices
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.changes import changed_jobs, changed_settings, locations, respelt
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.kinds import kind_of
from mlxscore.pipeline.stored import stored_design
from mlxscore.pipeline.tasks import Task, token_digest
from mlxscore.plans import Design

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Earlier:
    """The run in a folder, and the plan that takes it further."""

    folder: runs.RunFolder
    manifest: runs.Manifest
    design: Design
    planned: Planned
    named: set[str]  # the jobs that the command asks for

    def unscored(self) -> dict[str, list[int]]:
        """The requests left to score, for each job whose model has to be opened.

        One that the command names is always opened, to see that it has not changed. So is each
        one on texts, since all share their windows.
        """
        saved: dict[str, Indices] = {}
        for table, keys in self.planned.keys.items():
            places = runs.places(keys, self.folder.saved(table))
            if places.has_nulls():
                _refuse(self.folder.path, [f"its items ({places.null_count():,} scores lack one)"])
            saved |= self.planned.by_job(table, places)
        left = {
            job.name: np.setdiff1d(np.arange(job.keys.height), saved[job.name]).tolist()
            for job in self.planned.plan.jobs
        }
        on_texts = {job.name for job in self.planned.plan.jobs if job.windowed}
        needed = self.named | set(self.unsettled()) | on_texts
        return {
            name: requests
            for name, requests in left.items()
            if requests or name in needed or not self._has_same_prompts(name)
        }

    def unsettled(self) -> list[str]:
        """The mixed jobs that may hold close calls. A table is finished only once it has none."""
        return [
            job.name
            for job in self.planned.plan.jobs
            if job.dtype == "mixed" and len(self._finished[job.name]) < job.keys.height
        ]

    def check(self, tasks: Sequence[Task]) -> None:
        """Refuse tasks that would not give the scores that are saved under their keys."""
        jobs = self.manifest["jobs"]
        changed = changed_jobs(jobs, {task.job.name: task.describe() for task in tasks})
        _refuse(self.folder.path, changed, can_add=bool(kind_of(self.design.study).grow))
        changed = [
            f"the prompts of {task.job.name}"
            for task in tasks
            if task.job.name in jobs and not self._has_same_tokens(task, jobs[task.job.name])
        ]
        _refuse(self.folder.path, changed)

    def _has_same_prompts(self, name: str) -> bool:
        """As far as can be told without the job's tokenizer."""
        job = self.manifest["jobs"].get(name, {})
        if "prompts" in job:
            return bool(job["prompts"] == self.planned.prompt_digests[name])
        # Format 1 hashed only the inputs, and of those from one source only the last.
        read = {(each.source, each.digest) for each in self.planned.plan.inputs}
        in_order = np.array_equal(self._finished[name], np.arange(job.get("requests", -1)))
        return in_order and len(dict(read)) == len(read)

    def _has_same_tokens(self, task: Task, job: Mapping[str, Any]) -> bool:
        if task.encoded.digest == job["token_ids"]:
            return True
        # The job has grown, or changed. The stored hash is of the requests that it had then.
        indices = self._finished[task.job.name]
        if len(indices) != job["requests"]:
            indices = self._replanned[task.job.name]
        return bool(token_digest(task.requests(indices)) == job["token_ids"])

    @cached_property
    def _finished(self) -> dict[str, Indices]:
        """Each job's requests that a finished table holds, in that table's order."""
        return {
            name: indices
            for table, keys in self.planned.keys.items()
            for name, indices in self.planned.by_job(
                table, runs.places(keys, self.folder.finished(table))
            ).items()
        }

    @cached_property
    def _replanned(self) -> dict[str, Indices]:
        """Each job's requests that the stored design plans too, in that plan's order."""
        design = respelt(self.design, self.planned.design)
        old = kind_of(design.study).plan(design, self.planned.root)
        keys = {job.name: [job.keys] for job in old.jobs}
        return {
            job.name: runs.places(job.keys, keys.get(job.name, [])).drop_nulls().to_numpy()
            for job in self.planned.plan.jobs
        }


def take_up(out: Path, manifest: runs.Manifest, asked: Planned, digest: str | None) -> Earlier:
    """Plan what is asked together with what `out` holds. `digest` is of the lock, if any."""
    stored, design = stored_design(manifest, out), asked.design
    kind = kind_of(design.study)
    registered = (manifest["registration"] or {}).get("digest")
    is_open = not (registered or digest) and stored.study == design.study
    if is_open and kind.grow:
        design = kind.grow(stored, design)
    changeable = kind.changeable if is_open else ()
    changed = changed_settings(stored, design, is_open and bool(kind.grow), changeable)
    _refuse(out, ["its registration"] * (registered != digest) + changed)

    planned = asked if design == asked.design else _plan_grown(design, asked, out)
    _refuse(out, list(_changed_inputs(manifest, stored, planned)))
    # Of two models in another order, the other would be the baseline.
    kept = [job.name for job in planned.plan.jobs if job.name in manifest["jobs"]]
    if kept != list(manifest["jobs"]):
        _refuse(out, ["the order of its models, adapters or benchmarks"])
    return Earlier(runs.RunFolder(out), manifest, stored, planned, _named(asked, planned))


def _named(asked: Planned, planned: Planned) -> set[str]:
    """A job may go by a name that the folder already has for it."""
    jobs = {job.name: (job.model, job.adapter) for job in planned.plan.jobs}
    renamed = [(job.model, job.adapter) for job in asked.plan.jobs if job.name not in jobs]
    names = {job.name for job in asked.plan.jobs}
    return {name for name, files in jobs.items() if name in names or files in renamed}


def _plan_grown(design: Design, asked: Planned, out: Path) -> Planned:
    try:
        plan = kind_of(design.study).plan(design, asked.root)
    except MlxscoreError as error:
        raise MlxscoreError(f"{out} holds a run that this command would add to. {error}") from error
    log.info("%s holds more than this command names. All of it is kept.", out)
    for note in plan.notes:
        if note not in asked.plan.notes:
            log.warning("%s", note)
    return Planned(design, asked.root, plan)


def _changed_inputs(manifest: runs.Manifest, stored: Design, planned: Planned) -> Iterator[str]:
    if manifest["format"] > 1:
        now = planned.inputs
        yield from (role for role, digest in manifest["inputs"].items() if now.get(role) != digest)
        return
    # Format 1 knew an input by its path, which the design may now spell otherwise.
    digests = defaultdict(set)
    for each in planned.plan.inputs:
        digests[each.source].add(each.digest)
    before, after = locations(stored), locations(planned.design)
    for source, digest in manifest["inputs"].items():
        spellings = {after.get(key, source) for key in before if before[key] == source} or {source}
        if any(digest not in digests[each] for each in spellings):
            yield f"the items of {source}"


def _refuse(out: Path, changed: Sequence[str], can_add: bool = False) -> None:
    if changed:
        mend = "give what is new a name of its own (NAME=PATH), " if can_add else ""
        raise MlxscoreError(
            f"{out} holds another run, which differs in {', '.join(changed[:6])}. "
            f"Undo the change, {mend}or choose another --out."
        )
