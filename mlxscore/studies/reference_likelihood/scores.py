"""The study's scores: a row per run, arm and example, whether scored here or imported."""

from dataclasses import dataclass

import polars as pl

from mlxscore.evals.likelihood.matching import RAW, judged_anew
from mlxscore.evals.likelihood.metrics import PER_TOKEN
from mlxscore.evals.likelihood.plan import frame_digest
from mlxscore.plans import Evidence

METRICS = PRIMARY, SECONDARY, SENSITIVITY = "logprob_per_token", "exact_match", "logprob"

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
        RAW: pl.Float64(),  # decides nothing, and a result file may lack it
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


def scored_runs(evidence: Evidence, as_stored: bool = False) -> list[ScoredRun]:
    """Every run of the design, in registered order. `as_stored` judges no output anew."""
    tables, example = evidence.tables, ["run", "id"]
    scored = tables.get("scores", pl.DataFrame())
    if "generated" in scored and "references" in tables and not as_stored:
        scored = judged_anew(scored, tables["references"], on=example)
    parts = [SCHEMA.to_frame(), scored, tables.get("imported", pl.DataFrame())]
    scores = pl.concat(parts, how="diagonal_relaxed").select(SCHEMA.names()).cast(SCHEMA)
    if "exact_matches" in tables:
        scores = scores.update(tables["exact_matches"], on=[*example, "arm"])
    scores = scores.with_columns(PER_TOKEN)
    by_run = scores.sort("half", "trained", "seed", "id").partition_by("run", as_dict=True)
    runs = []
    for run in tables["runs"].to_dicts():
        rows, expected = by_run.get((run["name"],), scores.clear()), run.pop("rows")
        runs.append(ScoredRun(**run, scores=rows, complete=rows.height == expected))
    return runs


def scores_digest(scores: pl.DataFrame) -> str:
    """Without the raw match, as locks and `sesoi.json` have always hashed them."""
    return frame_digest(scores.drop(RAW))


def adapter_arm(trained: str, seed: int) -> str:
    return f"{trained}-s{seed}"
