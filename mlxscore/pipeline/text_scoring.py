"""Scoring whole texts, a few windows at a time. A piece's row is saved once it is complete."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

import mlx.core as mx
import numpy as np

from mlxscore import runs
from mlxscore.checkpoints.loading import WORKING_BYTES, available_memory
from mlxscore.engine import Engine, NonFiniteScore
from mlxscore.engine.divergence import LoneHead, final_states
from mlxscore.engine.tree import Indices
from mlxscore.pipeline.ranks import Ranks
from mlxscore.pipeline.tally import Tally
from mlxscore.pipeline.tasks import Batches, Work
from mlxscore.pipeline.text_tasks import TextTask
from mlxscore.requests import Prompt, Request, TokenIds
from mlxscore.scorer.model import naming_overflow

BATCH_TOKENS = 1 << 14
STATE_BYTES = 1 << 28  # of the baseline's hidden states, held while the other models catch up


class Engines:
    """Keeps models loaded while memory allows, and otherwise only the one that is in use."""

    def __init__(self, folder: runs.RunFolder | None) -> None:
        self._folder = folder
        self._loaded: dict[str, Engine] = {}

    def __getitem__(self, task: TextTask) -> Engine:
        from mlx_lm.utils import get_total_parameters

        name = task.job.name
        if name not in self._loaded:
            in_float32 = 4 * get_total_parameters(task.model.checkpoint.lazy_model())
            if in_float32 + WORKING_BYTES > available_memory():
                self._loaded.clear()
            self._loaded[name] = Engine(task.load_base())
            if self._folder:
                self._folder.record(name, route=self._loaded[name].route)
        return self._loaded[name]


def work_on_texts(
    tasks: Sequence[TextTask],
    unscored: Mapping[str, Sequence[int]],
    ranks: Ranks,
    folder: runs.RunFolder | None,
    fast: bool,
) -> Iterator[Work]:
    """Models with the first one's tokens are scored beside it, and the rest one by one."""
    waiting = [task for task in tasks if unscored[task.job.name]]
    compared = [t for t in waiting if t is not tasks[0] and t.tokens_key == tasks[0].tokens_key]
    together = [tasks[0], *compared] if compared else []
    names = {task.job.name for task in together}
    for group in filter(None, [together, *([t] for t in waiting if t.job.name not in names)]):
        tallies, work = [], 0
        for task in group:
            pieces = np.array(unscored[task.job.name], np.intp)
            work += task.work(pieces)
            rank_of = pieces * ranks.size // task.job.keys.height
            tallies.append(Tally(task, pieces[rank_of == ranks.rank], fast))
        run = _beside_baseline if len(group) > 1 else _alone
        title = ", ".join(task.job.name for task in group)
        yield Work(title, work, "tokens", "scores", run(Engines(folder), *tallies))


def _alone(engines: Engines, tally: Tally) -> Batches:
    task = tally.task
    yield tally.without_tokens(), 0
    for batch in _batches(task, tally.windows):
        with _naming_overflow(task, batch):
            scores = engines[task].score_tokens(_requests(task, batch), fast=tally.fast)
        yield tally.add(batch, np.concatenate([each.logprobs for each in scores]))


def _beside_baseline(engines: Engines, first: Tally, *others: Tally) -> Batches:
    """In rounds, each of which needs one model at a time. No engine is kept in a variable here."""
    yield from ((tally.without_tokens(), 0) for tally in (first, *others))
    baseline, head = first.task, LoneHead(engines[first.task])
    windows = np.unique(np.concatenate([tally.windows for tally in (first, *others)]))
    waiting = _batches(baseline, windows)
    while waiting:
        held: list[tuple[Indices, mx.array]] = []
        while waiting and sum(states.nbytes for _, states in held) < STATE_BYTES:
            batch = waiting.pop(0)
            requests = _requests(baseline, batch)
            held.append((batch, final_states(engines[baseline], requests, first.fast)))
            logprobs = head.logprobs(held[-1][1], _targets(baseline, batch))
            _require_finite(first, batch, logprobs)
            yield first.add(batch, logprobs)
        for tally in others:
            yield from _catch_up(engines, tally, head, held)


def _catch_up(
    engines: Engines, tally: Tally, head: LoneHead, held: Sequence[tuple[Indices, mx.array]]
) -> Batches:
    task = tally.task
    for batch, theirs in held:
        if np.isin(batch, tally.windows).any():
            ours = final_states(engines[task], _requests(task, batch), tally.fast)
            found = LoneHead(engines[task]).against(head, theirs, ours, _targets(task, batch))
            # If the baseline overflowed, this model's row must be scored again too.
            logprobs = np.where(np.isfinite(found.kl), found.logprobs, np.nan)
            _require_finite(tally, batch, logprobs)
            yield tally.add(batch, logprobs, found.kl, found.same_top)


def _batches(task: TextTask, windows: Indices) -> list[Indices]:
    lengths = task.windows.lengths()[windows]
    numbers = (lengths.cumsum() - lengths) // BATCH_TOKENS
    return np.split(windows, np.flatnonzero(np.diff(numbers)) + 1) if len(windows) else []


def _requests(task: TextTask, batch: Indices) -> list[Request]:
    return [task.windows.request(index) for index in batch.tolist()]


def _targets(task: TextTask, batch: Indices) -> TokenIds:
    return task.windows.ids[task.windows.scored_by(batch)]


def _require_finite(tally: Tally, batch: Indices, values: np.ndarray) -> None:
    """Float16 may overflow: such rows are saved, and scored again when the job is settled."""
    task, finite = tally.task, np.isfinite(values)
    if not (tally.fast or finite.all()):
        windows = task.windows.holding(task.windows.scored_by(batch)[~finite])
        with _naming_overflow(task, windows):
            raise NonFiniteScore(0)


def _naming_overflow(task: TextTask, batch: Indices) -> AbstractContextManager[None]:
    names = (f"document {n + 1} under {task.job.name}" for n in task.windows.document_of(batch))
    return naming_overflow([Prompt(name, "", ()) for name in names], range(len(batch)))
