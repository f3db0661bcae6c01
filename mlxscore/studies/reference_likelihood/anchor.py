"""The smallest effect of interest (SESOI) on likelihood, anchored to that on exact match.

The exchange rate is what an adapter gains over the base on its own half. No sibling arm is read,
so it says nothing about H1.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from mlxscore.errors import MlxscoreError
from mlxscore.plans import Evidence
from mlxscore.studies.reference_likelihood.design import Design
from mlxscore.studies.reference_likelihood.scores import (
    IS_BASE,
    IS_OWN,
    PRIMARY,
    SECONDARY,
    ScoredRun,
    scored_runs,
    scores_digest,
)

FORMAT = 1


def sesoi(design: Design, evidence: Evidence) -> dict[str, Any]:
    """The content of `sesoi.json`."""
    return _anchor(design, scored_runs(evidence))


def registered_sesoi(
    design: Design, runs: Sequence[ScoredRun], committed: Mapping[str, Any] | None
) -> float:
    """The committed SESOI, if it is the one that these runs give."""
    if committed is None:
        raise MlxscoreError(
            "The SESOI is not committed. Run `mlxscore sesoi` on the run folder, commit its "
            "sesoi.json to git, then run `mlxscore analyze`."
        )
    expected, value = _anchor(design, runs), committed.get("sesoi")
    if (
        committed.get("inputs") != expected["inputs"]
        or not isinstance(value, float)
        or not math.isclose(value, expected["sesoi"])
    ):
        raise MlxscoreError(
            "The committed sesoi.json is not what this design and these scores give. Restore the "
            "right one, or remove it, run `mlxscore sesoi` and commit the new one."
        )
    return value


def _anchor(design: Design, runs: Sequence[ScoredRun]) -> dict[str, Any]:
    runs = [run for run in runs if run.window == "development" and not run.planted]
    if not runs:
        raise MlxscoreError("The SESOI needs unplanted development runs. Add some to the design.")
    if unfinished := [run.name for run in runs if not run.complete]:
        raise MlxscoreError(
            f"The SESOI needs run {unfinished[0]!r}, which is not fully scored. "
            "Finish it with `mlxscore run`."
        )
    arms = [arm for run in runs for arm in run.minus(IS_BASE).partition_by("half", "seed")]
    gains = {metric: fmean(fmean(arm[metric]) for arm in arms) for metric in (PRIMARY, SECONDARY)}
    if min(gains.values()) <= 0:
        raise MlxscoreError(
            f"There is no SESOI: on their own halves the adapters gain {gains[PRIMARY]:+.4f} in "
            f"{PRIMARY} and {gains[SECONDARY]:+.4f} in {SECONDARY} over the base, and both must "
            "be positive. Check the adapters' training."
        )
    anchor = design.thresholds.exact_match_sesoi.value
    return {
        "format": FORMAT,
        "sesoi": anchor * gains[PRIMARY] / gains[SECONDARY],
        "exact_match_sesoi": anchor,
        "adapter_minus_base": gains,
        "arms": len(arms),
        "inputs": {run.name: scores_digest(run.scores.filter(IS_BASE | IS_OWN)) for run in runs},
    }
