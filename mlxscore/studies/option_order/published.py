"""Reading published identity-order score rows, which serve only as a reproduction check."""

from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice import KIND as CHOICE
from mlxscore.evals.choice.tables import ITEM, schema
from mlxscore.items import Table, read_table
from mlxscore.plans import Input, Plan
from mlxscore.storage import json_digest
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.patched import read_patched

# "published": others' identity-order scores, one row per cell and item. Absent if there are none.
PUBLISHED = schema(ITEM, gold=pl.Int32, predicted=pl.Int32, logprobs=pl.List(pl.Float64))
_COLUMNS = ("tag", "benchmark", "pair_id", "lang", "gold", "pred", "logprobs")
_KINDS = {
    "source": "baseline",
    "target": "baseline",
    "source_swapped": "xscaffold",
    "target_swapped": "xscaffold",
    "assisted": "assist",
}


def plan(design: Design, root: Path) -> Plan:
    """The evaluation's plan, with the published rows and the ids that were patched."""
    general, (rows, notes) = CHOICE.plan(design, root), read_published(design, root)
    tables = {"published": rows, "patched": read_patched(design, root, general.tables)}
    tables = {name: table for name, table in tables.items() if table.height}
    roles = {"published": "published scores", "patched": "published discordant pairs"}
    inputs = [Input(roles[n], roles[n], json_digest(table.rows())) for n, table in tables.items()]
    return replace(
        general,
        inputs=[*general.inputs, *inputs],
        tables={**general.tables, **tables},
        notes=[*general.notes, *notes],
    )


def read_published(design: Design, root: Path) -> tuple[pl.DataFrame, list[str]]:
    """The "published" table, empty if the design names no files, and notes on what was left out."""
    frames = [PUBLISHED.to_frame()]
    notes: list[str] = []
    for name in design.published.scores:
        table = read_table(root / name)
        notes += table.notes
        rows = _read_rows(table)
        placed = rows.join(
            _cells(design), on=["tag", "benchmark", "kind", "lang"], maintain_order="left"
        )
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
    published = pl.concat(frames).unique([*ITEM, "gold", "predicted"], keep="first").sort(ITEM)
    # A baseline may be published twice, by two runs. If they differ, either choice is arbitrary.
    repeated = published.filter(pl.struct(ITEM).is_duplicated())
    if not repeated.is_empty():
        model, _, condition, item_id = repeated.row(0)[:4]
        raise MlxscoreError(
            f"published.scores gives different answers for {item_id} ({model}, {condition}). "
            "Keep the rows of one run for each cell."
        )
    return published, notes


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


def _read_rows(table: Table) -> pl.DataFrame:
    frame = table.frame
    if missing := [name for name in _COLUMNS if name not in frame.columns]:
        raise MlxscoreError(
            f"{table.path} lacks {', '.join(missing)}. Published rows need {', '.join(_COLUMNS)}."
        )
    slots = {letter: slot for slot, letter in enumerate(ascii_uppercase)}
    letters = pl.col("gold", "pred").str.strip_chars().str.to_uppercase()
    kind = pl.col("condition") if "condition" in frame.columns else pl.lit(None, pl.String)
    rows = frame.select(
        "tag",
        "lang",
        letters.replace_strict(slots, default=None, return_dtype=pl.Int32),
        benchmark=pl.col("benchmark").str.strip_suffix("_" + pl.col("lang")),
        kind=kind.fill_null("baseline"),
        item_id="pair_id",
        logprobs=pl.col("logprobs").cast(pl.List(pl.Float64), strict=False),
    ).rename({"pred": "predicted"})
    numbers = pl.col("logprobs").list.eval(pl.element().is_finite()).list.sum()
    table.refuse(
        rows.select(pl.any_horizontal(pl.all().is_null(), numbers < 2)).to_series(),
        "a value is missing or malformed. `gold` and `pred` are letters, and `logprobs` is a list "
        "with a number for each option.",
    )
    return rows
