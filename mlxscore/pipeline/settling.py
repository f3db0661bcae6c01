"""Mixed precision: which of a job's float16 scores are scored again in float32.

The rows alone decide, so settling can stop and resume anywhere. A row that was scored both ways
keeps its `fast_logprob`, and so is a measurement of the error.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mlxscore import runs
from mlxscore.engine.tree import Indices
from mlxscore.pipeline.kinds import kind_of
from mlxscore.plans import Design, Evidence, Job

SAFETY = 1.5  # a score that is not exact may be off by so many times the largest error measured
# The least that the error is measured on. A piece of a long text costs a whole window.
SAMPLE_SHARE, SAMPLE_PROMPTS, SAMPLE_PIECES = 0.01, 32, 3
SEED = 42

_exact, _fast = pl.col("exact"), pl.col("fast_logprob")
_measured = _exact & _fast.is_finite() & (pl.col("tokens") > 0)
_off = pl.when(_measured).then(_fast - pl.col("logprob"))
# The errors of different tokens are about independent, so they add up as a random walk does.
_spread = pl.col("tokens").sqrt()
_errors = (_off / _spread).abs()
# Much of an error is common to a prompt's continuations, and changes no gap between them.
_own_errors = ((_off - ((_off.min() + _off.max()) / 2).over("prompt")) / _spread).abs()


def marked(rows: pl.DataFrame, job: Job, fast: bool) -> pl.DataFrame:
    """With the columns that a mixed job adds."""
    if job.dtype != "mixed":
        return rows
    return rows.with_columns(exact=not fast, fast_logprob=pl.when(fast).then("logprob"))


def in_doubt(
    design: Design, job: Job, rows: pl.DataFrame, others: Mapping[str, pl.DataFrame]
) -> Indices:
    """The requests to rescore next. `rows` are all the job's, and `others` the other tables.

    Ask again until there are none: each round measures more, which may widen the margin.
    """
    rows = _with_prompts(rows, job)
    # A prompt's scores are all of one precision, or they would have no error in common.
    is_due = (_exact | ~pl.col("logprob").is_finite()).any().over("prompt") & ~_exact
    if (due := _where(rows, is_due)).size:
        return due
    inexact = _where(rows, ~_exact)
    if inexact.size and (close_calls := kind_of(design.study).close_calls):
        bounded = rows.with_columns(error=_bound(_errors), own_error=_bound(_own_errors))
        close = close_calls(design, Evidence({**others, job.table: bounded}, registered=False))
        if (open_calls := np.intersect1d(inexact, runs.places(job.keys, [close]).to_list())).size:
            return open_calls
    # Only a prompt with several continuations shows the error of a gap.
    kinds = rows.with_row_index().group_by(pl.col("prompt").is_duplicated().alias("has_gaps"))
    least = SAMPLE_PIECES if job.windowed else SAMPLE_PROMPTS
    return np.sort(np.concatenate([_sample(each, least) for _, each in kinds]))


def rescored(rows: pl.DataFrame) -> Indices:
    return _where(rows, _exact & _fast.is_not_null())


def describe(job: Job, rows: pl.DataFrame, rescored_share: float) -> dict[str, Any]:
    """A settled job's entry under the manifest's `mixed`."""
    found = _with_prompts(rows, job).select(
        fast=_fast.count(),
        rescored=len(rescored(rows)),
        overflowed=(~_fast.is_finite()).sum(),
        rescored_share=rescored_share,
        largest_error=_errors.max(),
        rms_error=(_errors**2).mean().sqrt(),
        margin=2 * SAFETY * _own_errors.max().fill_null(0),
    )
    return found.row(0, named=True)


def _with_prompts(rows: pl.DataFrame, job: Job) -> pl.DataFrame:
    sizes = [len(prompt.continuations) for prompt in job.prompts] or [1] * rows.height
    return rows.with_columns(prompt=np.repeat(np.arange(len(sizes)), sizes))


def _bound(errors: pl.Expr) -> pl.Expr:
    return pl.when(_exact).then(0).otherwise(SAFETY * errors.max().fill_null(0) * _spread)


def _sample(rows: pl.DataFrame, least: int) -> Indices:
    """The rows of as many prompts, in a seeded order, as the measurement still lacks."""
    order = np.random.default_rng(SEED).permutation(rows["prompt"].unique().sort().to_numpy())
    wanted = max(least, math.ceil(SAMPLE_SHARE * len(order)))
    lacking = max(0, wanted - rows.filter(_measured)["prompt"].n_unique())
    inexact = rows.filter(~_exact)
    drawn = order[np.isin(order, inexact["prompt"])][:lacking]
    return inexact["index"].to_numpy().astype(np.intp)[np.isin(inexact["prompt"], drawn)]


def _where(rows: pl.DataFrame, condition: pl.Expr) -> Indices:
    return rows.select(condition.arg_true()).to_series().to_numpy().astype(np.intp)
