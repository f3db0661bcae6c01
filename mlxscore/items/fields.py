"""Finding the column that holds a field, under its own name or one that the user gave."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import polars as pl
import polars.selectors as cs

from mlxscore.errors import MlxscoreError
from mlxscore.items.limits import LONGEST_CELL, require_within_limits
from mlxscore.items.table import Table, column_name, uncompressed
from mlxscore.items.text import first_few


def require_known_fields(columns: Mapping[str, str], fields: Collection[str]) -> None:
    if unknown := sorted(set(columns) - set(fields)):
        raise MlxscoreError(
            f"There is no field {unknown[0]!r} to name a column for. "
            f"In FIELD=NAME, the field is one of {', '.join(fields)}."
        )


def missing_column(table: Table, field: str, name: str) -> MlxscoreError:
    found = table.frame.columns if table.has_header else table.frame.row(0)
    shown = first_few([repr(cell[:30]) for cell in found], 20)
    return MlxscoreError(
        f"{table.path} has no column {name!r}; it has {shown}. "
        f"Rename the column that holds the {field}, or name it with --column {field}=NAME "
        "(`columns` in a design)."
    )


def text_column(table: Table, field: str, name: str) -> pl.Series:
    """The column's text as written, null where a JSON or Parquet row has none."""
    column: pl.Series | None = table.frame.get_column(column_name(name), default=None)
    if column is None:
        raise missing_column(table, field, name)
    if column.dtype != pl.String:
        raise MlxscoreError(
            f"{table.path}: the column {name!r} holds {column.dtype} values. "
            f"Give each row's {field} as one text."
        )
    require_short(table, field, column.str.len_chars())
    return column


def require_short(table: Table, field: str, lengths: pl.Series) -> None:
    table.refuse(
        lengths > LONGEST_CELL,
        f"the cell with the {field} is longer than the limit of {LONGEST_CELL:,} characters. "
        "Shorten it, or delete the row.",
    )
    # Parquet stores a repeated text once, so a small file can hold any amount.
    require_within_limits(table.path, bytes=int(lengths.cast(pl.Int64).sum()))


def unused_columns(table: Table, used: Collection[str]) -> tuple[list[str], list[str]]:
    """The columns that hold no field, and a note that names any."""
    unused = [name for name in table.frame.columns if name not in used]
    return unused, [
        f"{table.path}: did not use the columns {first_few(unused, 20)}."
    ] if unused else []


def label_column(table: Table, field: str, columns: Mapping[str, str]) -> pl.Series | None:
    """An optional column of ids. Every row has one, or none does."""
    if field not in columns and field not in table.frame.columns:
        return None
    labels = text_column(table, field, columns.get(field, field))
    labels = labels.fill_null("").str.strip_chars().str.normalize("NFC")
    if (labels == "").all():
        return None
    table.refuse(labels == "", f"the {field} is empty. Give one to every row, or to none.")
    return labels


def require_unique(frame: pl.DataFrame, key: str) -> None:
    repeated = frame.filter(pl.col(key).is_duplicated()).sort(key, maintain_order=True)
    if repeated.height:
        first, second = repeated["place"][:2]
        raise MlxscoreError(
            f"{first} and {second} both have the id {repeated[key][0]!r}. Give each row its own "
            "id; if these are two languages or two copies, name only one of the files."
        )


def require_no_copies(texts: Mapping[Path, pl.Series]) -> None:
    """`quiz.csv` beside `quiz.xlsx` is usually an export of it, and would count each row twice."""
    first_by_stem: dict[Path, Path] = {}
    for path, column in texts.items():
        first = first_by_stem.setdefault(uncompressed(path).with_suffix(""), path)
        if first != path and not set(column).isdisjoint(texts[first]):
            raise MlxscoreError(
                f"{first} and {path} share rows, so one seems to be a copy of the other. "
                "Name one of them, or a glob that matches only one format."
            )


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Several files' columns of text or lists of text, null where a file lacks one."""
    kept = [frame.drop(~(cs.string() | cs.list(cs.string()))) for frame in frames]
    lists = {name for frame in kept for name, dtype in frame.schema.items() if dtype == pl.List}
    # Where one file has lists and another has texts, each text becomes a list of one.
    alike = [
        frame.with_columns(
            pl.when(pl.col(name).is_not_null()).then(pl.concat_list(name)).alias(name)
            for name in lists.intersection(frame.columns)
        )
        for frame in kept
    ]
    return pl.concat(alike, how="diagonal")
