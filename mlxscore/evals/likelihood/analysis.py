"""Each arm's means, and each adapter's paired difference from the base."""

from collections.abc import Callable

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.likelihood.matching import OLD_RULE, follows_old_rule, judged_anew
from mlxscore.evals.likelihood.metrics import BASE, NAMES, PER_TOKEN
from mlxscore.evals.likelihood.plan import Design
from mlxscore.plans import Analysis, Evidence
from mlxscore.stats.bootstrap import Floats
from mlxscore.stats.intervals import Interval, difference_interval, share_interval
from mlxscore.stats.means import Mean, clustered_means


def analyze(design: Design, evidence: Evidence) -> Analysis:
    examples = evidence.tables["examples"].sort("id")
    scores = evidence.tables.get("scores", pl.DataFrame())
    if scores.height < (expected := examples.height * len(design.arms)):
        raise MlxscoreError(
            f"Only {scores.height:,} of {expected:,} references are scored. "
            "Repeat the `mlxscore likelihood` command to finish."
        )
    if "references" in evidence.tables:
        scores = judged_anew(scores, evidence.tables["references"], on=["id"])
    scores = scores.with_columns(PER_TOKEN).sort("id")
    metrics = [metric for metric in NAMES if metric in scores]
    values = {
        arm: scores.filter(arm=arm).select(pl.col(metrics).cast(pl.Float64)).to_numpy()
        for arm in design.arms
    }
    changes, intervals = examples["change_id"].to_numpy(), design.intervals

    def means(columns: Floats, of_matches: Callable[..., Interval]) -> dict[str, Mean]:
        by_column = clustered_means(columns, changes, intervals.draws, intervals.seed)
        found = dict(zip(metrics, by_column, strict=True))
        for metric, column in zip(metrics, columns.T, strict=True):
            if metric.startswith("exact_match"):  # a bootstrap is too narrow where matches are rare
                found[metric] = Mean(float(column.mean()), *of_matches(column, changes))
        return found

    found = {
        "means": {arm: means(columns, share_interval) for arm, columns in values.items()},
        "differences": {
            arm: means(values[arm] - values[BASE], difference_interval) for arm in design.adapters
        },
    }
    rows = {
        name: [
            {"arm": arm, "metric": metric, **mean._asdict()}
            for arm, by_metric in by_arm.items()
            for metric, mean in by_metric.items()
        ]
        for name, by_arm in found.items()
    }
    size = {"n": examples.height, "changes": examples["change_id"].n_unique()}
    tables = {name: pl.DataFrame(table) for name, table in rows.items() if table}
    warnings = [OLD_RULE] if follows_old_rule(evidence.tables) else []
    return Analysis({"study": design.study, **size, **rows, "warnings": warnings}, tables)
