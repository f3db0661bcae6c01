"""A job on whole texts made ready: its documents encoded, and cut into windows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlxscore.engine.tree import Indices
from mlxscore.engine.windows import Windows, window_bounds
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.tasks import Encoded, Opened, Task, require_memory
from mlxscore.requests import Request, TokenIds
from mlxscore.storage import json_digest
from mlxscore.tokens.encoding import start_id
from mlxscore.tokens.streaming import Stream, encode_stream

LONGEST_DEFAULT_WINDOW = 8192  # a context of 128,000 would need gigabytes of keys


@dataclass(frozen=True)
class TextTask(Task):
    """Its requests are the pieces of the text. Windows become token ids only as they are scored."""

    windows: Windows
    piece_bounds: Indices
    window: int
    stride: int
    tokens_key: str  # equal for tasks that choose from one vocabulary, for the same tokens

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"requests": self.job.keys.height}

    def requests(self, indices: Indices) -> list[Request]:
        return []

    def work(self, indices: Indices) -> int:
        return int(self.windows.lengths()[self.windows_of(indices)].sum())

    def windows_of(self, pieces: Indices) -> Indices:
        """Those that score a token of these pieces."""
        starts, stops = self.piece_bounds[pieces], self.piece_bounds[pieces + 1]
        first, last = (self.windows.holding(each[starts < stops]) for each in (starts, stops - 1))
        size = len(self.windows) + 1
        entered = np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size)
        return np.flatnonzero(entered.cumsum())


def prepare_texts(opened: Sequence[Opened]) -> list[Task]:
    """All models get the same window, or the one with the longer context would seem better."""
    require_memory(opened)
    windowed = opened[0].job.windowed
    assert windowed
    shortest = min((each.model for each in opened), key=lambda model: model.context_length)
    window = windowed.window or min(shortest.context_length, LONGEST_DEFAULT_WINDOW)
    if window > shortest.context_length:
        raise MlxscoreError(
            f"{shortest.name} reads at most {shortest.context_length:,} tokens, and the window is "
            f"{window:,}. Give a shorter --window."
        )
    if (stride := windowed.stride or window) > window:
        raise MlxscoreError(
            f"A stride of {stride:,} would skip tokens between windows of {window:,}. "
            "Give a --stride no longer than --window."
        )

    tasks: list[Task] = []
    streams: dict[str, Stream] = {}
    for each in opened:
        tokenizer = each.model.tokenizer
        if tokenizer.digest not in streams:
            streams[tokenizer.digest] = encode_stream(tokenizer, windowed.read())
        tasks.append(_task(each, streams[tokenizer.digest], window, stride))
    return tasks


def _task(opened: Opened, stream: Stream, window: int, stride: int) -> TextTask:
    model, tokenizer, bos = opened.model, opened.model.tokenizer, opened.job.model.bos
    if not len(stream.ids):
        raise MlxscoreError(f"The tokenizer of {model.name} drops all of the text. Check both.")
    model.require_embedded(stream.ids, "the texts")

    opening = np.array(tokenizer.opening_ids or [start_id(tokenizer)], np.int32)
    reopens = bos == "always" or (bos == "tokenizer" and bool(tokenizer.opening_ids))
    room = max(1, window - len(opening) + 1)
    bounds = window_bounds(stream.document_bounds, room, min(stride, room))
    windows = Windows(stream.ids, stream.document_bounds, bounds, room, opening, reopens)

    scored = _digest(stream.ids), _digest(stream.piece_bounds), _digest(bounds)
    digest = json_digest([*scored, window, opening.tolist(), reopens])
    encoded = Encoded([], digest, int(windows.lengths().sum()))
    key = json_digest([*scored, tokenizer.text_tokens])
    return TextTask(
        opened.job, model, None, encoded, windows, stream.piece_bounds, window, stride, key
    )


def _digest(numbers: TokenIds | Indices) -> str:
    return hashlib.sha256(np.ascontiguousarray(numbers).data).hexdigest()
