"""A task is a job made ready: its model found, its prompts encoded, and every limit checked."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import mlx.nn as nn
import numpy as np
import polars as pl

from mlxscore import checkpoints, tokens
from mlxscore.engine import Engine, Sweep, distinct_tokens
from mlxscore.engine.tree import Indices
from mlxscore.errors import MlxscoreError
from mlxscore.evals.likelihood.matching import matches
from mlxscore.pipeline.settling import marked
from mlxscore.plans import Design, Job, loaded_dtype
from mlxscore.report.progress import progress_bar
from mlxscore.requests import Encoding, Request, TokenIds
from mlxscore.scorer.encoder import Overlong, TooLong
from mlxscore.scorer.generation import Generation, generate
from mlxscore.scorer.model import Model, naming_overflow, open_model
from mlxscore.storage import json_digest

log = logging.getLogger(__name__)

MANY = 5_000  # prompts; fewer are tokenised too quickly to need a progress bar

Batches = Iterator[tuple[pl.DataFrame, int]]  # finished rows, with the work that they took


class Work(NamedTuple):
    """What one rank scores under one progress bar, whose `total` is that of all ranks."""

    title: str
    total: int
    unit: str
    table: str
    batches: Batches


@dataclass(frozen=True)
class Encoded:
    requests: Sequence[Request]
    digest: str
    distinct_tokens: int


@dataclass(frozen=True)
class Opened:
    """A job with its model and adapter, found and checked."""

    job: Job
    model: Model
    adapter: checkpoints.Adapter | None

    @property
    def encoding(self) -> Encoding:
        job = self.job
        return Encoding(job.chat, job.end_of_turn, job.model.bos, job.model.continuation_alone)

    def hashes(self) -> dict[str, str | None]:
        """Of the files that decide its scores."""
        tokenizer = self.model.tokenizer
        hashes = {
            "weights": self.model.checkpoint.weights_digest,
            "tokenizer": tokenizer.digest,
            "adapter": self.adapter.digest if self.adapter else None,
        }
        if self.job.generate_tokens:
            hashes["stop_tokens"] = json_digest(sorted(tokenizer.stop_ids))
        return hashes


@dataclass(frozen=True)
class Task(Opened):
    encoded: Encoded

    def describe(self) -> dict[str, Any]:
        """Its entry in the manifest."""
        return {
            "model": self.job.model.path,
            "revision": self.model.checkpoint.revision,
            **self.hashes(),
            "dtype": self.job.dtype,
            "token_ids": self.encoded.digest,
            "requests": len(self.encoded.requests),
            "distinct_tokens": self.encoded.distinct_tokens,
            "unchecked": self.model.checkpoint.unchecked,
        }

    def load_base(self) -> nn.Module:
        """Hours may have passed since the weights were hashed, and a trainer may have saved."""
        checkpoint = self.model.checkpoint
        if replace(checkpoint).weights_digest != checkpoint.weights_digest:  # a copy hashes anew
            raise MlxscoreError(
                f"{checkpoint.source} has changed since this run began. Restore it and repeat the "
                "command, or choose another --out."
            )
        return checkpoints.load_model(checkpoint, loaded_dtype(self.job.dtype))

    def requests(self, indices: Indices) -> Sequence[Request]:
        if np.array_equal(indices, np.arange(len(self.encoded.requests))):
            return self.encoded.requests  # sorted already
        return [self.encoded.requests[index] for index in indices.tolist()]

    def work(self, indices: Indices) -> int:
        """What `run` counts towards for these requests."""
        return len(indices) if self.job.generate_tokens else distinct_tokens(self.requests(indices))

    def run(self, engine: Engine, indices: Indices, fast: bool = False) -> Batches:
        if self.job.generate_tokens:
            return self._generate(engine, indices)
        return score_rows(self.job, engine, self.requests(indices), indices, fast)

    def _generate(self, engine: Engine, indices: Indices) -> Batches:
        """Scoring costs little beside generation, so each example is scored as it finishes.

        Under `mixed` both are in float32, since one turned token would change all that follows.
        """
        tokenizer = self.model.tokenizer
        prompts = [self.job.prompts[index] for index in indices.tolist()]  # one continuation each
        contexts = tokens.encode_contexts(tokenizer, prompts, self.encoding)
        room = [
            min(
                self.job.generate_tokens[index], self.model.checkpoint.context_length - len(ids) + 1
            )
            for index, ids in zip(indices.tolist(), contexts, strict=True)
        ]
        wanted = list(map(Generation, contexts, room))
        for place, generated in generate(engine, wanted, tokenizer.stop_ids):
            own = indices[place : place + 1]
            rows = pl.concat(r for r, _ in score_rows(self.job, engine, self.requests(own), own))
            rows = rows.with_columns(generated=pl.lit(self._decode(contexts[place], generated)))
            yield rows.with_columns(**matches(pl.lit(prompts[place].continuations[0]))), 1

    def _decode(self, context: TokenIds, generated: list[int]) -> str:
        """SentencePiece drops a leading space, which is right only where a chat template set it."""
        decode = self.model.tokenizer.decode
        before = decode(context)
        if self.job.chat and not before[-1:].isspace():
            return decode(generated)
        return decode([*context, *generated])[len(before) :]


def score_rows(
    job: Job, engine: Engine, requests: Sequence[Request], indices: Indices, fast: bool = False
) -> Batches:
    """`indices` gives the row of each request among the job's keys."""
    lengths = np.array([len(request.continuation) for request in requests], np.int32)
    with naming_overflow(job.prompts, indices):
        for done in engine.stream(requests, fast=fast):
            keys = job.keys[indices[done.indices]]
            rows = keys.with_columns(logprob=done.logprobs, tokens=lengths[done.indices])
            yield marked(rows, job, fast), done.tokens


def open_jobs(jobs: Sequence[Job], root: Path) -> list[Opened]:
    opened = cache(lambda spec: open_model(spec, root))
    models = [opened(job.model) for job in jobs]
    adapters = [
        checkpoints.read_adapter(job.adapter, model.checkpoint, root) if job.adapter else None
        for job, model in zip(jobs, models, strict=True)
    ]
    return list(map(Opened, jobs, models, adapters))


def hint_at_chat(design: Design, opened: Sequence[Opened]) -> None:
    if not hasattr(design, "chat"):
        return
    chatting = {each.model.name for each in opened if each.job.chat or each.job.prompts[0].messages}
    for name, model in {each.model.name: each.model for each in opened}.items():
        if model.expects_chat and name not in chatting:
            log.warning("%s seems tuned for chat, and gets plain text. Try --chat.", name)


def require_memory(opened: Sequence[Opened]) -> None:
    for each in {(each.job.model, each.job.dtype): each for each in opened}.values():
        checkpoints.require_memory(each.model.checkpoint, loaded_dtype(each.job.dtype))


def prepare(opened: Sequence[Opened]) -> list[Task]:
    """Whatever can be refused is refused here, before any job is scored."""
    require_memory(opened)
    tasks, encodings = [], {}
    overlong: list[Overlong] = []
    for each in opened:
        job, model = each.job, each.model
        # Arms that share a tokenizer and their prompts share the token ids too.
        key = id(job.prompts), model.encoding_key, each.encoding
        if key not in encodings:
            try:
                requests = _encode(each)
            except TooLong as error:  # name those of every job at once
                overlong += error.found
                requests = Sweep()
            encodings[key] = Encoded(requests, token_digest(requests), distinct_tokens(requests))
        tasks.append(Task(job, model, each.adapter, encodings[key]))
    if overlong:
        raise TooLong(overlong)
    return tasks


def _encode(opened: Opened) -> Sweep:
    job, total = opened.job, len(opened.job.prompts)
    with progress_bar(f"Tokenising for {job.name}", total, "prompts", total >= MANY) as advance:
        return Sweep(opened.model.encode(job.prompts, opened.encoding, advance))


def token_digest(requests: Sequence[Request]) -> str:
    digest, previous = hashlib.sha256(), b""
    for context, continuation in requests:
        current = context.tobytes()
        # Neighbours mostly repeat a context. No id is negative, so the marks cannot be mistaken.
        digest.update(b"" if current == previous else b"\xfe\xff\xff\xff" + current)
        digest.update(b"\xff\xff\xff\xff" + continuation.tobytes())
        previous = current
    return digest.hexdigest()
