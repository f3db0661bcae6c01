"""H1 for one organization and metric: a half's own adapter predicts it better than its sibling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Literal

import numpy as np
import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.stats.bootstrap import MIN_CLUSTERS, percentile_interval
from mlxscore.stats.repeated_splits import crossed_bootstrap, runs_needed
from mlxscore.studies.reference_likelihood.design import HALVES, Design
from mlxscore.studies.reference_likelihood.scores import IS_SIBLING, ScoredRun

Unregistered = Literal["unregistered"]
UNREGISTERED: Unregistered = "unregistered"


@dataclass(frozen=True)
class Reading:
    """Without a verdict there is no estimate or interval either: they would give it away."""

    organization: str
    metric: str
    verdict: str = UNREGISTERED
    margin: float | Unregistered = UNREGISTERED
    k: int | Unregistered | None = UNREGISTERED
    k_unclamped: int | None = None  # above `k` where the cap binds
    pilots: int | None = None
    pilot_sd: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    examples_lost: int | None = None
    reason: str | None = None  # why there is no verdict
    runs: int | None = None  # that the estimate is on


def level(design: Design) -> float:
    return 1 - 0.05 / design.thresholds.hypotheses.value


def read_h1(design: Design, runs: Sequence[ScoredRun], blank: Reading, margin: float) -> Reading:
    """Size K on the pilots among `runs`, and decide on the runs of the design's window."""
    reading = replace(blank, margin=margin, k=None)
    try:
        reading = _sized(design, [run for run in runs if run.pilot], reading, margin)
        assert isinstance(reading.k, int)
        reading = estimated(design, runs, reading, reading.k)
    except MlxscoreError as refusal:
        return replace(reading, verdict="refused", reason=str(refusal))
    assert reading.low is not None and reading.high is not None
    return replace(reading, verdict=verdict(reading.low, reading.high, margin))


def verdict(low: float, high: float, margin: float) -> str:
    if low > 0:
        return "supported"
    return "bounded" if high < margin else "inconclusive"


def _sized(design: Design, pilots: Sequence[ScoredRun], reading: Reading, xi: float) -> Reading:
    if len(pilots) < 2:
        raise MlxscoreError(
            f"K needs 2 or more pilot runs, and {reading.organization} has {len(pilots)}. "
            "Mark them with pilot = true."
        )
    sd = stdev(
        fmean(fmean(half[reading.metric]) for half in run.minus(IS_SIBLING).partition_by("half"))
        for run in pilots
    )
    needed, limits = runs_needed(sd, len(pilots), xi), design.thresholds
    k = min(max(needed, limits.min_runs.value), limits.max_runs.value)
    return replace(reading, k=k, k_unclamped=needed, pilots=len(pilots), pilot_sd=sd)


def estimated(design: Design, runs: Sequence[ScoredRun], reading: Reading, k: int) -> Reading:
    """The mean effect of the first `k` runs, or of all, on the examples that they share."""
    first = [run for run in runs if run.window == design.window and not run.planted]
    if (design.window, design.development_runs) == ("development", "all"):
        k = len(first)
    first = first[:k]
    if len(first) < k:
        raise MlxscoreError(
            f"K is {k} on {reading.metric}, and {reading.organization} has {len(first)} unplanted "
            f"{design.window} runs. Add {k - len(first)} more."
        )
    differences = pl.concat(
        run.minus(IS_SIBLING).with_columns(run=index) for index, run in enumerate(first)
    )
    shared = differences.filter(pl.col("run").n_unique().over("id") == k)
    total, n = differences["id"].n_unique(), shared["id"].n_unique()
    if total - n > design.thresholds.max_examples_lost.exact * total:
        raise MlxscoreError(
            f"{total - n} of {reading.organization}'s {total} examples are missing from some of "
            f"its first {k} runs. Every run must split the same held-out examples."
        )
    if shared.n_unique(["id", "change_id"]) > n:
        raise MlxscoreError(
            f"An example of {reading.organization} has another change_id in another run. "
            "Give it the same one in all."
        )
    # Each half of each run is a cell; a row adds its difference and a count to one change in it.
    change = shared["change_id"].rank("dense").to_numpy().astype(int) - 1
    cell = len(HALVES) * shared["run"].to_numpy() + (shared["half"] == HALVES[1]).to_numpy()
    sums, sizes = np.zeros((2, change.max() + 1, k * len(HALVES)))
    np.add.at(sums, (change, cell), shared[reading.metric].to_numpy())
    np.add.at(sizes, (change, cell), 1)
    if np.count_nonzero(sizes, axis=0).min() < MIN_CLUSTERS:
        raise MlxscoreError(
            f"On the examples that {reading.organization}'s first {k} runs share, a half has "
            f"under {MIN_CLUSTERS} changes. Add held-out changes."
        )
    shape, intervals = (-1, k, len(HALVES)), design.intervals
    drawn = crossed_bootstrap(
        sums.reshape(shape), sizes.reshape(shape), intervals.draws, intervals.seed
    )
    low, high = percentile_interval(drawn, level(design))
    estimate = float(np.mean(sums.sum(axis=0) / sizes.sum(axis=0)))
    reading = replace(reading, runs=k, n=n, examples_lost=total - n)
    return replace(reading, estimate=estimate, low=low, high=high)
