"""Saved rows are known by their keys, so they keep their worth when a plan grows around them."""

from collections.abc import Sequence

import polars as pl

PLACE = "_place"


def places(keys: pl.DataFrame, saved: Sequence[pl.DataFrame]) -> pl.Series:
    """For each saved row, the number of its row in `keys`, or null if it has none."""
    return _placed(keys, saved)[PLACE]


def in_plan_order(keys: pl.DataFrame, saved: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of `keys` that are saved, with their results."""
    rows = _best(_placed(keys, saved).drop_nulls(PLACE), [PLACE])
    return keys[rows[PLACE]].hstack(rows.drop(PLACE))


def without_repeats(saved: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """All saved rows, sorted by their keys, which are the columns before `logprob`."""
    keys = [name for name in saved[0].columns if all(name in rows.columns for rows in saved)]
    keys = keys[: keys.index("logprob")]
    return _best(pl.concat(saved, how="diagonal_relaxed"), keys)


def _best(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """One row for each key, in their order. An exact one takes the place of a float16 one."""
    if "exact" in rows:
        rows = rows.with_columns(pl.max("fast_logprob").over(keys))  # only one of them has it
        rows = rows.sort("exact", descending=True, maintain_order=True)
    return rows.unique(keys, keep="first").sort(keys)


def _placed(keys: pl.DataFrame, saved: Sequence[pl.DataFrame]) -> pl.DataFrame:
    numbered = keys.with_row_index(PLACE)
    placed = [numbered.select(PLACE).clear()]
    for rows in saved:
        # An earlier version may have written fewer keys.
        shared = {name: dtype for name, dtype in keys.schema.items() if name in rows.columns}
        joined = rows.cast(pl.Schema(shared)).join(
            numbered.select(PLACE, *shared),
            on=list(shared),
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        placed.append(joined.drop(*shared))
    return pl.concat(placed, how="diagonal_relaxed")
