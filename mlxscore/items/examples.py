"""Examples for likelihood scoring: a prompt and its reference, whitespace and all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.fields import (
    label_column,
    require_known_fields,
    require_no_copies,
    require_unique,
    text_column,
    unused_columns,
)
from mlxscore.items.formats import read_table
from mlxscore.items.sources import find_files
from mlxscore.items.splits import rows_of_split
from mlxscore.items.table import Table, column_name
from mlxscore.items.text import first_few

FIELDS = ("id", "change_id", "prompt", "reference")


@dataclass(frozen=True)
class Examples:
    frame: pl.DataFrame  # the FIELDS, as text
    notes: Sequence[str]


def read_examples(
    source: str, root: Path = Path(), columns: Mapping[str, str] | None = None
) -> Examples:
    """Examples without ids are numbered from 1, and one without a change is a change of its own."""
    columns = columns or {}
    require_known_fields(columns, FIELDS)
    files, notes = find_files(source, root)
    names = [column_name(columns.get(field, field)) for field in FIELDS]
    frames = {}
    for path in files:
        table = read_table(path, ["prompt", "reference", *columns.values()], verbatim=True)
        table = rows_of_split(table.respelt(names), "test")
        frames[path] = _fields(table, columns)
        notes += [*table.notes, *unused_columns(table, names)[1]]
    require_no_copies({path: frame["reference"] for path, frame in frames.items()})
    frame = (
        pl.concat(frames.values())
        .with_columns(pl.col("id").fill_null(pl.int_range(1, pl.len() + 1).cast(pl.String)))
        .with_columns(pl.col("change_id").fill_null(pl.col("id")))
    )
    require_unique(frame, "id")
    if bare := frame.filter(prompt="")["id"].to_list():
        notes.append(f"{source}: the prompt is empty for {first_few(bare)}.")
    return Examples(frame.select(FIELDS), notes)


def _fields(table: Table, columns: Mapping[str, str]) -> pl.DataFrame:
    prompt, reference = (text_column(table, f, columns.get(f, f)) for f in ("prompt", "reference"))
    if table.lost_indents:
        raise MlxscoreError(
            f"{table.path} has spaces after its separators, which cannot be told from a "
            "reference's own indent. Save it without them, or as JSONL."
        )
    table.refuse(prompt.is_null(), "the prompt is missing. Fill it in, or delete the row.")
    table.refuse(
        reference.fill_null("") == "", "the reference is empty. Fill it in, or delete the row."
    )
    frame = pl.DataFrame({"prompt": prompt, "reference": reference, "place": table.places()})
    labels = {field: label_column(table, field, columns) for field in ("id", "change_id")}
    return frame.with_columns(**labels).cast(pl.String)
