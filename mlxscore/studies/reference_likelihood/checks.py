"""The gate on own minus sibling, and the two checks that must hold before H1 is read."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from mlxscore.evals.likelihood.matching import RAW
from mlxscore.evals.likelihood.metrics import BASE
from mlxscore.stats.means import clustered_means
from mlxscore.studies.reference_likelihood.scores import (
    IS_SIBLING,
    METRICS,
    PRIMARY,
    SECONDARY,
    ScoredRun,
)

GATE = ("fail", "mixed", "pass")  # by the number of halves whose binding interval is above 0


def own_minus_sibling(run: ScoredRun, draws: int) -> pl.DataFrame:
    """A row per half, seed and metric. The row of the seed with the median estimate binds."""
    rows = []
    differences = run.minus(IS_SIBLING)
    for (half,), in_half in differences.group_by("half", maintain_order=True):
        by_seed = in_half.partition_by("seed")
        # Side by side, all seeds and metrics share one set of draws.
        columns = [
            (part["seed"][0], metric, part[metric]) for part in by_seed for metric in METRICS
        ]
        values = pl.DataFrame({f"{seed} {metric}": column for seed, metric, column in columns})
        changes = by_seed[0]["change_id"]
        means = clustered_means(values.to_numpy(), changes.to_numpy(), draws, run.bootstrap_seed)
        size = {"n": len(changes), "changes": changes.n_unique()}
        for (seed, metric, _), mean in zip(columns, means, strict=True):
            rows.append({"half": half, "seed": seed, "metric": metric, **size, **mean._asdict()})
    is_median = pl.col("estimate").rank("ordinal") == (pl.len() + 1) // 2
    return pl.DataFrame(rows).with_columns(binding=is_median.over("half", "metric"))


def gate(contrasts: pl.DataFrame, metric: str) -> str:
    return GATE[contrasts.filter(pl.col("low") > 0, metric=metric, binding=True).height]


def arm_means(run: ScoredRun) -> pl.DataFrame:
    """Each arm on each half. One that matches no reference, or all of them, is degenerate."""
    means = pl.DataFrame(
        {"arm": arm, "half": half, "n": rows.height}
        | {metric: float(rows[metric].to_numpy().mean()) for metric in (*METRICS, RAW)}
        for (half, arm), rows in run.scores.group_by("half", "arm", maintain_order=True)
    ).fill_nan(None)
    # A plant rewrites the references in a way that the base model never learnt.
    is_exempt = (pl.col("arm") == BASE) & (run.planted > 0)
    return means.with_columns(degenerate=pl.col(SECONDARY).is_in([0.0, 1.0]) & ~is_exempt)


def checks(runs: Sequence[Mapping[str, Any]], fraction: float) -> dict[str, Any]:
    """Checks 5 and 6 over one organization's runs, each with its `gate` and `degenerate` arms."""
    planted = [run for run in runs if run["planted"] == fraction]
    missed = [run["name"] for run in planted if run["gate"][PRIMARY] != "pass" or run["degenerate"]]
    degenerate = [run["name"] for run in runs if run["degenerate"]]
    return {
        "check_5": {"passed": bool(planted) and not missed, "runs": len(planted), "failed": missed},
        "check_6": {
            "passed": bool(runs) and not degenerate,
            "runs": len(runs),
            "failed": degenerate,
        },
    }
