"""Running tasks model by model, shared among the ranks, and saving their rows as they come."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from mlxscore import checkpoints, runs
from mlxscore.engine import Engine, share_out
from mlxscore.engine.tree import Indices
from mlxscore.pipeline import settling
from mlxscore.pipeline.designs import Planned
from mlxscore.pipeline.ranks import Ranks
from mlxscore.pipeline.tasks import Task, Work
from mlxscore.pipeline.text_scoring import work_on_texts
from mlxscore.pipeline.text_tasks import TextTask
from mlxscore.plans import loaded_dtype
from mlxscore.report.progress import progress_bar
from mlxscore.scorer.precision import runs_fast

Unscored = Mapping[str, Sequence[int]]  # the requests of each job, by its name


@dataclass(frozen=True)
class Runner:
    planned: Planned
    ranks: Ranks
    folder: runs.RunFolder | None  # only rank 0 has it

    def run(self, tasks: Sequence[Task], unscored: Unscored, unsettled: Collection[str]) -> None:
        """`unsettled` names the mixed jobs whose close calls have yet to be looked for."""
        if on_texts := [task for task in tasks if isinstance(task, TextTask)]:
            self._run_texts(on_texts, unscored, unsettled)
            return
        waiting = [task for task in tasks if unscored[task.job.name] or task.job.name in unsettled]
        for arm, engine in engines(waiting):
            for task in arm:
                if indices := unscored[task.job.name]:
                    self._score(task, engine, np.array(indices), runs_fast(task.job.dtype))
            for task in arm:  # only now, since a close call may rest on the arm's other jobs
                if task.job.name in unsettled:
                    self._settle(task, partial(self._score, task, engine))
            del engine  # frees the weights before the next model's are read

    def _run_texts(
        self, tasks: Sequence[TextTask], unscored: Unscored, unsettled: Collection[str]
    ) -> None:
        def score(wanted: Unscored, fast: bool = False) -> None:
            for work in work_on_texts(tasks, wanted, self.ranks, self.folder, fast):
                self._save(work)

        def rescore(name: str, pieces: Indices) -> None:
            score({job: pieces.tolist() if job == name else [] for job in unscored})

        score(unscored, runs_fast(tasks[0].job.dtype))
        for task in tasks:
            if task.job.name in unsettled:
                self._settle(task, partial(rescore, task.job.name))

    def _score(self, task: Task, engine: Engine, indices: Indices, fast: bool = False) -> None:
        job, ranks, shares = task.job, self.ranks, [indices]
        if ranks.size > 1:
            shares = [indices[part] for part in share_out(task.requests(indices), ranks.size)]
        title = f"{job.name}, in float32" if job.dtype == "mixed" and not fast else job.name
        unit = "examples" if job.generate_tokens else "tokens"
        if self.folder:
            self.folder.record(job.name, route=engine.route)
        batches = task.run(engine, shares[ranks.rank], fast)
        self._save(Work(title, sum(map(task.work, shares)), unit, job.table, batches))

    def _save(self, work: Work) -> None:
        with (
            self.folder.saving(work.table) if self.folder else nullcontext() as save,
            progress_bar(work.title, work.total, work.unit, self.ranks.rank == 0) as advance,
        ):
            for rows, done in self.ranks.collect(work.batches):
                if save and rows.height:
                    save(rows)
                advance(done)

    def _settle(self, task: Task, rescore: Callable[[Indices], None]) -> None:
        """Rank 0 says what is in doubt, round by round, and all ranks rescore it."""
        rounds = self._rounds(task, self.folder) if self.folder else iter(())
        while wanted := self.ranks.gather(next(rounds, None))[0]:
            rescore(np.array(wanted))

    def _rounds(self, task: Task, folder: runs.RunFolder) -> Iterator[list[int]]:
        job, planned = task.job, self.planned
        others = {
            table: runs.in_plan_order(keys, folder.saved(table))
            for table, keys in planned.keys.items()
            if table != job.table
        } | dict(planned.plan.tables)
        rows = folder.whole(job.table, job.keys)
        work = task.work(settling.rescored(rows))  # before an interruption, or before the run grew
        while (wanted := settling.in_doubt(planned.design, job, rows, others)).size:
            yield wanted.tolist()
            rows, work = folder.whole(job.table, job.keys), work + task.work(wanted)
        found = settling.describe(job, rows, work / task.encoded.distinct_tokens)
        folder.record(job.name, "mixed", **found)


def engines(tasks: Sequence[Task]) -> Iterator[tuple[list[Task], Engine]]:
    """Neighbouring tasks on one model load it once, and under one adapter share an engine."""
    for _, on_model in groupby(tasks, lambda task: (task.job.model, loaded_dtype(task.job.dtype))):
        group = list(on_model)
        base = group[0].load_base()
        for _, on_adapter in groupby(group, lambda task: task.job.adapter):
            arm = list(on_adapter)
            adapter = arm[0].adapter
            yield arm, Engine(checkpoints.with_adapter(base, adapter) if adapter else base)
        del base
