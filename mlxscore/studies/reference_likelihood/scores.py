"""The study's scores: a row per run, arm and example, whether scored here or imported."""

from dataclasses import dataclass

import polars as pl

from mlxscore.evals.likelihood.metrics import METRICS, PER_TOKEN
from mlxscore.plans import Evidence

PRIMARY, SECONDARY, SENSITIVITY = METRICS

# `trained` is the half that an adapter learnt from, `half` the one it is evaluated on.
SCHEMA = pl.Schema(
    {
        "run": pl.String(),
        "arm": pl.String(),
        "trained": pl.String(),
        "seed": pl.Int64(),
        "half": pl.String(),
        "id": pl.String(),
        "change_id": pl.String(),
        "logprob": pl.Float64(),
        "tokens": pl.Int64(),
        "exact_match": pl.Float64(),
    }
)
IS_BASE = pl.col("trained").is_null()
IS_OWN = pl.col("trained") == pl.col("half")
IS_SIBLING = pl.col("trained") != pl.col("half")


@dataclass(frozen=True)
class ScoredRun:
    name: str
    organization: str
    window: str
    pilot: bool
    planted: float  # 0 without a plant
    bootstrap_seed: int
    scores: pl.DataFrame  # sorted, so that no sum depends on the order of scoring
    complete: bool

    def minus(self, other: pl.Expr) -> pl.DataFrame:
        """Each metric under the own adapter less the `other` arm's, by half, seed and example."""
        others = self.scores.filter(other).select("seed", "id", *METRICS)
        # An adapter is paired with the sibling of its seed; the base has none.
        on = ["id"] if others["seed"].has_nulls() else ["seed", "id"]
        paired = self.scores.filter(IS_OWN).join(others, on=on, maintain_order="left")
        differences = (pl.col(metric) - pl.col(f"{metric}_right") for metric in METRICS)
        return paired.select("half", "seed", "id", "change_id", *differences)


def scored_runs(evidence: Evidence) -> list[ScoredRun]:
    """Every run of the design, in registered order."""
    found = [evidence.tables[name] for name in ("scores", "imported") if name in evidence.tables]
    frames = [frame.select(SCHEMA.names()).cast(SCHEMA) for frame in found if frame.height]
    scores = pl.concat([SCHEMA.to_frame(), *frames]).with_columns(PER_TOKEN)
    by_run = scores.sort("half", "trained", "seed", "id").partition_by("run", as_dict=True)
    runs = []
    for run in evidence.tables["runs"].to_dicts():
        rows, expected = by_run.get((run["name"],), scores.clear()), run.pop("rows")
        runs.append(ScoredRun(**run, scores=rows, complete=rows.height == expected))
    return runs


def adapter_arm(trained: str, seed: int) -> str:
    return f"{trained}-s{seed}"
