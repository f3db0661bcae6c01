"""Accuracy in each group of items, such as a subject, and its mean over the groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.estimates import Paired, accuracy
from mlxscore.evals.choice.tables import CELL, schema
from mlxscore.items.rows import OTHER
from mlxscore.items.table import column_name
from mlxscore.stats.intervals import share_interval

MEAN = "mean over groups"
_FIGURES = dict.fromkeys(("accuracy", "low", "high"), pl.Float64)
GROUPS = schema([*CELL, "endpoint", "group"], n=pl.Int64, **_FIGURES)


def with_groups(items: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """The items with their `group`: null where there is nothing to group by."""
    own = {name.removeprefix(OTHER): name for name in items.columns if name.startswith(OTHER)}
    known = own | {name: name for name in ("subject", "passage", "question", "options")}
    known = {column_name(k): v for k, v in known.items() if not items[v].dtype.is_nested()}
    if unknown := [name for name in by if column_name(name) not in known]:
        filled = [name for name in known if (items[known[name]].cast(pl.String) != "").any()]
        raise MlxscoreError(
            f"The items have no {unknown[0]!r} to group by. They have {', '.join(filled)}."
        )
    parts = [
        pl.col(known[column_name(name)]).cast(pl.String).replace("", None)
        for name in by or ["subject"]
    ]
    group = pl.concat_str([part.fill_null("(none)") for part in parts], separator=" / ")
    is_grouped = (
        pl.any_horizontal(part.is_not_null() for part in parts).any().over("benchmark", "condition")
    )
    return items.with_columns(group=pl.when(is_grouped).then(group))


def group_rows(
    benchmark: str, models: Sequence[str], items: pl.DataFrame, paired: Paired
) -> Iterator[tuple[object, ...]]:
    """Rows of `GROUPS`, for one benchmark's items."""
    placed = items.drop_nulls("group").join(paired.items.select("item_id", "row"), on="item_id")
    for (condition,), rows in placed.group_by("condition"):
        names = rows["group"].unique().sort().to_list()
        numbers = paired.lined_up(rows.with_columns(pl.col("group").rank("dense") - 1), "group")
        for model in models:
            for endpoint in (name for name in paired.endpoints if name != "shift"):
                values = paired.values(accuracy(model, condition), endpoint)
                kept = ~np.isnan(values)
                values, clusters, groups = (
                    values[kept],
                    paired.clusters[kept],
                    numbers[kept].astype(int),
                )
                cell, sizes = (model, benchmark, condition, endpoint), np.bincount(groups)
                for number in np.flatnonzero(sizes):
                    own = groups == number
                    interval = share_interval(values[own], clusters[own])
                    yield *cell, names[number], sizes[number], values[own].mean(), *interval
                if len(values):
                    weights = 1 / sizes[groups]
                    mean = np.average(values, weights=weights)
                    yield *cell, MEAN, len(values), mean, *share_interval(values, clusters, weights)
