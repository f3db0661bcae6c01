"""From the scores of windows' tokens to a row for each piece of text."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlxscore.engine.tree import Indices
from mlxscore.pipeline.settling import marked
from mlxscore.pipeline.text_tasks import TextTask

TOKEN = pl.Schema(
    {"place": pl.Int64, "logprob": pl.Float64, "kl": pl.Float32, "same_top": pl.Boolean}
)


class Tally:
    """Holds the tokens of one task's wanted pieces until each piece has all of its own."""

    def __init__(self, task: TextTask, pieces: Indices, fast: bool) -> None:
        self.task, self.windows, self.fast = task, task.windows_of(pieces), fast
        self._pieces, self._sizes = pieces, np.diff(task.piece_bounds)
        self._wanted = np.isin(np.arange(len(self._sizes)), pieces)
        self._lengths = task.windows.lengths()
        self._waiting = pl.DataFrame(schema=TOKEN)

    def without_tokens(self) -> pl.DataFrame:
        """The rows of pieces that no window reaches, such as the start of one long token."""
        return self._rows(self._pieces[self._sizes[self._pieces] == 0])

    def add(
        self,
        batch: Indices,
        logprobs: NDArray[np.float32],
        kl: NDArray[np.float32] | None = None,
        same_top: NDArray[np.bool_] | None = None,
    ) -> tuple[pl.DataFrame, int]:
        """The rows that these windows complete, and the work that was due for them."""
        tokens = self.task.windows.scored_by(batch)
        places = np.searchsorted(self.task.piece_bounds, tokens, "right") - 1
        new = pl.DataFrame({"place": places, "logprob": logprobs}).with_columns(
            kl=pl.lit(kl), same_top=pl.lit(same_top)
        )
        self._waiting = pl.concat([self._waiting, new.cast(TOKEN).filter(self._wanted[places])])
        seen, counts = np.unique(self._waiting["place"], return_counts=True)
        work = self._lengths[np.intersect1d(batch, self.windows, assume_unique=True)].sum()
        return self._rows(seen[counts == self._sizes[seen]]), int(work)

    def _rows(self, done: Indices) -> pl.DataFrame:
        task, is_done = self.task, pl.col("place").is_in(done.tolist())
        sums = (
            self._waiting.filter(is_done)
            .group_by("place")
            .agg(pl.sum("logprob"), pl.sum("same_top"), pl.col("kl").drop_nulls())
        )
        self._waiting = self._waiting.remove(is_done)
        window = np.minimum(task.windows.holding(task.piece_bounds[done]), len(task.windows) - 1)
        rows = pl.DataFrame({"place": done, "tokens": self._sizes[done], "window": window + 1})
        is_compared = pl.col("kl").list.len() > 0
        rows = rows.join(sums, "place", "left", maintain_order="left").select(
            pl.col("logprob").fill_null(0),
            "tokens",
            "window",
            window_length=task.window,
            stride=task.stride,
            same_top=pl.when(is_compared).then("same_top"),
            kl=pl.when(is_compared).then("kl"),
        )
        return task.job.keys[done].hstack(marked(rows, task.job, self.fast))
