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
# The errors of different tokens are about independent, so they add up as a random walk does.
_spread = pl.col("tokens").sqrt()
_errors = ((_fast - pl.col("logprob")) / _spread).filter(_measured).abs()
_allowance = SAFETY * _errors.max().fill_null(0)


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
    if (overflowed := _where(rows, ~pl.col("logprob").is_finite())).size:
        return overflowed
    inexact = _where(rows, ~_exact)
    if inexact.size and (close_calls := kind_of(design.study).close_calls):
        bounded = rows.with_columns(error=pl.when(~_exact).then(_allowance * _spread))
        close = close_calls(design, Evidence({**others, job.table: bounded}, registered=False))
        if (open_calls := np.intersect1d(inexact, runs.places(job.keys, [close]).to_list())).size:
            return open_calls
    return _sample(job, inexact, _where(rows, _measured))


def rescored(rows: pl.DataFrame) -> Indices:
    return _where(rows, _exact & _fast.is_not_null())


def describe(rows: pl.DataFrame, rescored_share: float) -> dict[str, Any]:
    """A settled job's entry under the manifest's `mixed`."""
    return rows.select(
        fast=_fast.count(),
        rescored=len(rescored(rows)),
        overflowed=(~_fast.is_finite()).sum(),
        rescored_share=rescored_share,
        largest_error=_errors.max(),
        rms_error=(_errors**2).mean().sqrt(),
        margin=2 * _allowance,
    ).row(0, named=True)


def _sample(job: Job, inexact: Indices, measured: Indices) -> Indices:
    """As many prompts, in a seeded order, as the measurement still lacks."""
    sizes = [len(prompt.continuations) for prompt in job.prompts] or [1] * job.keys.height
    owners = np.repeat(np.arange(len(sizes)), sizes)
    least = SAMPLE_PIECES if job.windowed else SAMPLE_PROMPTS
    lacking = max(least, math.ceil(SAMPLE_SHARE * len(sizes))) - len(np.unique(owners[measured]))
    order = np.random.default_rng(SEED).permutation(len(sizes))
    drawn = order[np.isin(order, owners[inexact])][: max(0, lacking)]
    return inexact[np.isin(owners[inexact], drawn)]


def _where(rows: pl.DataFrame, condition: pl.Expr) -> Indices:
    return rows.select(condition.arg_true()).to_series().to_numpy().astype(np.intp)
