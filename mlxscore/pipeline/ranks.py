"""The processes that `mlx.launch` started. Rank 0 alone has the run folder; the rest send rows."""

import io
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np
import polars as pl

from mlxscore.errors import MlxscoreError

ROUND_SECONDS = 5  # of work between exchanges, at each of which the faster ranks wait
LAUNCHER_VARIABLES = ("MLX_RANK", "OMPI_COMM_WORLD_RANK")


@dataclass(frozen=True)
class Ranks:
    group: mx.distributed.Group | None  # None for a process on its own

    @property
    def rank(self) -> int:
        return self.group.rank() if self.group else 0

    @property
    def size(self) -> int:
        return self.group.size() if self.group else 1

    def gather(self, value: Any) -> list[Any]:
        """Every rank's JSON value, on every rank."""
        return [json.loads(each) for each in self._gather(json.dumps(value).encode())]

    def collect(
        self, batches: Iterator[tuple[pl.DataFrame, int]]
    ) -> Iterator[tuple[pl.DataFrame, int]]:
        """Every rank's rows and work, on every rank, until all have run out."""
        if self.size == 1:
            yield from batches
            return
        while True:
            frames, work, end = [], 0, time.monotonic() + ROUND_SECONDS
            for rows, done in batches:
                frames.append(rows)
                work += done
                if time.monotonic() >= end:
                    break
            buffer = io.BytesIO()
            if frames:
                pl.concat(frames).write_ipc(buffer)
            contents, works = self._gather(buffer.getvalue()), self.gather(work)
            if not any(contents):
                return
            yield pl.concat(pl.read_ipc(content) for content in contents if content), sum(works)

    def _gather(self, content: bytes) -> list[bytes]:
        if self.size == 1:
            return [content]
        sizes = self._all_gather(np.array([len(content)], np.int64))[:, 0]
        padded = np.frombuffer(content.ljust(max(1, sizes.max())), np.uint8)
        return [row[:n].tobytes() for row, n in zip(self._all_gather(padded), sizes, strict=True)]

    def _all_gather(self, mine: np.ndarray) -> np.ndarray:
        try:
            # On the CPU's stream: Metal times out while it waits for a slower rank.
            stream = mx.default_stream(mx.Device(mx.cpu))
            gathered = mx.distributed.all_gather(mx.array(mine), group=self.group, stream=stream)
            mx.eval(gathered)
        except RuntimeError as error:
            raise MlxscoreError(
                f"Another rank has stopped ({error}). The same command resumes the run."
            ) from error
        return np.array(gathered).reshape(self.size, -1)


def join_ranks() -> Ranks:
    launched = any(name in os.environ for name in LAUNCHER_VARIABLES)
    return Ranks(mx.distributed.init() if launched else None)
