"""Reading published identity-order score rows, which serve only as a reproduction check."""

from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_table
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.tables import CELL, PUBLISHED

_COLUMNS = ("tag", "benchmark", "pair_id", "gold", "pred", "logprobs")
_KINDS = {
    "source": "baseline",
    "target": "baseline",
    "source_swapped": "xscaffold",
    "target_swapped": "xscaffold",
    "assisted": "assist",
}


def read_published(design: Design, root: Path) -> tuple[pl.DataFrame, list[str]]:
    """The "published" table, empty if the design names no files, and notes on what was left out."""
    frames, notes = [PUBLISHED.to_frame()], []
    for name in design.published.scores:
        rows = _read_rows(root / name)
        placed = rows.join(_cells(design), on=["tag", "benchmark", "kind", "lang"])
        if placed.is_empty():
            raise MlxscoreError(
                f"No row of {name} belongs to a cell of the design. Its tags are "
                f"{', '.join(rows['tag'].unique().sort())}: map them to models in published.tags, "
                "and check the names of the benchmarks and languages."
            )
        if unused := rows.height - placed.height:
            notes.append(
                f"{name}: {unused} rows are of cells that the design lacks, and are unused."
            )
        frames.append(placed.select(PUBLISHED.names()))
    table = pl.concat(frames).unique().sort(*CELL, "item_id")
    # A baseline may be published twice, by two runs. Either would be an arbitrary choice.
    repeated = table.filter(pl.struct(*CELL, "item_id").is_duplicated())
    if not repeated.is_empty():
        model, _, condition, item_id = repeated.row(0)[:4]
        raise MlxscoreError(
            f"published.scores gives different scores for {item_id} ({model}, {condition}). "
            "Keep the rows of one run for each cell."
        )
    return table, notes


def _cells(design: Design) -> pl.DataFrame:
    """The design's cells under the names that published rows give them."""
    tags = {name: name for name in design.models} | design.published.tags
    return pl.DataFrame(
        [
            (tag, model, benchmark, _KINDS[role], design.conditions[condition].language, condition)
            for tag, model in tags.items()
            for benchmark in design.benchmarks
            for role, condition in design.condition_roles.items()
        ],
        schema=dict.fromkeys(("tag", "model", "benchmark", "kind", "lang", "condition"), pl.String),
        orient="row",
    )


def _read_rows(path: Path) -> pl.DataFrame:
    table = read_table(path)
    frame = table.frame
    if missing := [name for name in (*_COLUMNS, "lang") if name not in frame.columns]:
        raise MlxscoreError(
            f"{path} lacks {', '.join(missing)}. Published rows have {', '.join(_COLUMNS)} and lang."
        )
    letters = {chr(ord("A") + index): index for index in range(26)}
    kind = pl.col("condition") if "condition" in frame.columns else pl.lit(None, pl.String)
    rows = frame.select(
        "tag",
        "lang",
        benchmark=pl.col("benchmark").str.strip_suffix("_" + pl.col("lang")),
        kind=kind.fill_null("baseline"),
        item_id="pair_id",
        gold=pl.col("gold").replace_strict(letters, default=None, return_dtype=pl.Int32),
        predicted=pl.col("pred").replace_strict(letters, default=None, return_dtype=pl.Int32),
        logprobs=pl.col("logprobs").cast(pl.List(pl.Float64), strict=False),
    )
    damaged = rows.select(
        pl.any_horizontal(pl.all().is_null(), pl.col("logprobs").list.drop_nulls().list.len() < 2)
    ).to_series()
    if damaged.any():
        raise MlxscoreError(
            f"{path}, {table.rows[damaged.arg_true()[0]]}: a value is missing or malformed. "
            "`gold` and `pred` are capital letters, and `logprobs` is a list of numbers."
        )
    return rows
