"""The one reader of JSONL, JSON, CSV, TSV and Parquet files. Every value stays text."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from mlxscore.errors import MlxscoreError
from mlxscore.items.text import counted, first_few, read_json_values, read_text

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_SEPARATORS = ",;\t"
_HEADER_WITHIN = 50_000  # characters


@dataclass(frozen=True)
class Table:
    path: Path
    frame: pl.DataFrame  # text or lists of text; a nested field is a column `outer.inner`
    rows: Sequence[int]  # each row's place in the file, from 1, counted in `unit`s
    unit: str = "row"
    notes: Sequence[str] = ()
    has_header: bool = True  # without one, the columns are `column_1`, `column_2`, ...
    lost_indents: bool = False  # padding after separators was dropped, and may have been text

    def place(self, index: int) -> str:
        return f"{self.path}, {self.unit} {self.rows[index]}"

    def places(self) -> pl.Series:
        return f"{self.path}, {self.unit} " + pl.Series(self.rows).cast(pl.String)

    def refuse(self, faulty: pl.Series, problem: str) -> None:
        """Name the first of the faulty rows, if there are any."""
        if len(indices := faulty.arg_true()):
            more = f" (and {len(indices) - 1:,} more)" if len(indices) > 1 else ""
            raise MlxscoreError(f"{self.place(indices[0])}{more}: {problem}")


def read_table(path: Path, landmarks: Collection[str] = ()) -> Table:
    """In a CSV or TSV file, the header is the first row that names one of the `landmarks`."""
    match path.suffix.lower():
        case ".csv" | ".tsv":
            table = _read_delimited(path, {column_name(name) for name in landmarks})
        case ".jsonl" | ".ndjson" | ".json":
            table = _read_json(path)
        case ".parquet":
            table = _read_parquet(path)
        case _:
            raise MlxscoreError(
                f"{path} is not a JSONL, JSON, CSV, TSV or Parquet file, going by its extension. "
                'Rename it, or save it as one of those (in Excel, as "CSV UTF-8").'
            )
    if table.frame.is_empty():
        raise MlxscoreError(f"{path} has no rows of data. Check the export that wrote it.")
    return table


@cache
def column_name(written: str) -> str:
    """`Change ID`, `change-id` and `change_id` are one column."""
    return re.sub(r"[\s_-]+", "_", written.strip().lower())


def _column_names(written: Sequence[str], place: str) -> list[str]:
    names = [column_name(name) or f"column_{number}" for number, name in enumerate(written, 1)]
    if len(set(names)) < len(names):
        raise MlxscoreError(
            f"{place}: two columns are named {max(names, key=names.count)!r}, "
            "letter case and spaces aside. Rename one."
        )
    return names


def _read_parquet(path: Path) -> Table:
    try:
        frame = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise MlxscoreError(
            f"Cannot read {path} as Parquet: {error}. Download or export it again."
        ) from error
    frame = frame.unnest(cs.struct(), separator=".").with_columns(
        (~cs.nested() - cs.binary() - cs.duration()).cast(pl.String),
        (cs.list(~cs.nested()) | cs.array(~cs.nested())).cast(pl.List(pl.String)),
    )
    frame.columns = _column_names(frame.columns, str(path))
    return Table(path, frame, range(1, frame.height + 1))


def _read_json(path: Path) -> Table:
    values, unit = list(read_json_values(path)), "line"
    if len(values) == 1 and (array := _only_array(values[0][1])) is not None:
        values, unit = list(enumerate(array, 1)), "record"
    records = []
    for number, value in values:
        place = f"{path}, {unit} {number}"
        if not isinstance(value, dict):
            raise MlxscoreError(f"{place} is not a JSON object. Write one object for each row.")
        fields = dict(_flattened(value))
        records.append(dict(zip(_column_names(list(fields), place), fields.values(), strict=True)))
    names = dict.fromkeys(name for record in records for name in record)
    try:
        frame = pl.DataFrame([_json_column(name, records) for name in names])
    except UnicodeEncodeError as error:
        raise MlxscoreError(
            f"{path}: the text {error.object[: error.end][-40:]!a} ends in half a character. "
            "Complete or delete that escape."
        ) from error
    return Table(path, frame, [number for number, _ in values], unit)


def _only_array(document: Any) -> list[Any] | None:
    """The records of `[...]`, or of a wrapper such as `{"version": 1, "data": [...]}`."""
    if isinstance(document, dict):
        arrays = [v for v in document.values() if isinstance(v, list)]
        return arrays[0] if len(arrays) == 1 and set(map(type, arrays[0])) == {dict} else None
    return document if isinstance(document, list) else None


def _flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _json_column(name: str, records: Sequence[Mapping[str, Any]]) -> pl.Series:
    def text(value: Any) -> str | None:
        return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)

    values = [record.get(name) for record in records]
    present = [value for value in values if value is not None]
    if present and all(isinstance(v, list) and dict not in map(type, v) for v in present):
        lists = [value and [text(element) for element in value] for value in values]
        return pl.Series(name, lists, pl.List(pl.String))
    return pl.Series(name, [text(value) for value in values], pl.String)


def _read_delimited(path: Path, landmarks: Collection[str]) -> Table:
    text = read_text(path)
    separator, top, first, has_header = _find_top(text, landmarks)
    # Spaces can belong to the text, so they are padding only where the header has them too.
    padded = has_header and all(cell.startswith(" ") for cell in first[1:])
    rows = _split(path, text, separator, padded)
    above = [cell for row in rows[:top] for cell in row if cell.strip()]
    numbered = dict(enumerate(rows[top + has_header :], top + has_header + 1))
    body = {number: row for number, row in numbered.items() if "".join(row).strip()}

    width = max((column for column, cell in enumerate(first, 1) if cell.strip()), default=0)
    names = _column_names(first[:width] if has_header else [""] * width, f"{path}, row {top + 1}")
    for number, row in body.items():
        if "".join(row[width:]).strip():
            raise MlxscoreError(
                f"{path}, row {number} has more cells than the {width} of row {top + 1}. "
                f"Name every column, and put text that holds {separator!r} in double quotes."
            )
        if has_header and row == first:
            raise MlxscoreError(f"{path}, row {number} repeats the header. Delete that row.")
    columns = list(zip_longest(names, *body.values(), fillvalue=""))[:width]
    frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, *cells in columns])

    notes = []
    if above:
        notes.append(f"{path}: skipped the text above row {top + 1}, from {above[0][:40]!r}.")
    if empty := [number for number in range(top + 2, max(body, default=0)) if number not in body]:
        notes.append(f"{path}: skipped {counted(len(empty), 'empty row')} ({first_few(empty)}).")
    lost_indents = padded and f"{separator}  " in text
    return Table(path, frame, list(body), "row", notes, has_header, lost_indents)


def _find_top(text: str, landmarks: Collection[str]) -> tuple[str, int, list[str], bool]:
    """The separator, the index and cells of the table's first row, and whether it is a header."""
    starts = []
    for separator in _SEPARATORS:
        rows = enumerate(csv.reader(io.StringIO(text[:_HEADER_WITHIN]), delimiter=separator))
        wide = [(index, row) for index, row in rows if sum(bool(c.strip()) for c in row) > 1]
        named = [
            (index, row)
            for index, row in wide
            if not landmarks or any(column_name(c.strip(' "')) in landmarks for c in row)
        ]
        if wide:
            index, row = (named or wide)[0]
            # The right separator finds a header, and splits most rows alike.
            alike = sum(len(other) == len(row) for _, other in wide)
            starts.append(((bool(named), alike, len(row)), (separator, index, row, bool(named))))
    return max(starts)[1] if starts else (",", 0, text.split("\n", 1)[:1], True)


def _split(path: Path, text: str, separator: str, padded: bool) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=True
    )
    try:
        for row in reader:
            rows.append(row)
    except csv.Error as error:
        raise MlxscoreError(
            f"{path}, row {len(rows) + 1}: {error}. A cell that starts with a double quote must "
            "end with one, and any quote inside it must be doubled."
        ) from error
    return rows
