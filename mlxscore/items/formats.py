"""The one reader of JSONL, JSON, CSV, TSV, XLSX and Parquet files. Every value stays text."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from mlxscore.errors import MlxscoreError
from mlxscore.items.delimited import read_delimited
from mlxscore.items.limits import LONGEST_COLUMN_NAME, require_shape
from mlxscore.items.table import Table, column_names, uncompressed
from mlxscore.items.text import read_json_values, read_text
from mlxscore.items.workbook import read_workbook

FORMATS = "JSONL, JSON, CSV, TSV, XLSX or Parquet"
_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv")
SUFFIXES = (*_JSON, *_DELIMITED, ".xlsx", ".parquet")


def is_readable(path: Path) -> bool:
    is_text = uncompressed(path).suffix.lower() in (*_JSON, *_DELIMITED)
    return is_text or path.suffix.lower() in SUFFIXES


def read_table(path: Path, landmarks: Collection[str] = (), verbatim: bool = False) -> Table:
    """In a CSV, TSV or XLSX file, the header is the first row that names one of the `landmarks`.

    With `verbatim`, a CRLF inside a cell stays even if all the file's lines end in one.
    """
    suffix = uncompressed(path).suffix.lower()
    if not is_readable(path):
        if suffix == ".txt":
            read_text(path)  # Excel's "Unicode Text" needs more than a new name
        raise MlxscoreError(
            f"{path} is not a {FORMATS} file, going by its extension. Save it as one of those, "
            "or give it the right extension if it is one. Of compressed files, only text in .gz "
            "is read."
        )
    if suffix in _DELIMITED:
        table = read_delimited(path, landmarks, verbatim)
    elif suffix in _JSON:
        table = json_table(path, list(read_json_values(path)))
    else:
        table = read_workbook(path, landmarks) if suffix == ".xlsx" else _read_parquet(path)
    if table.frame.is_empty():
        raise MlxscoreError(f"{path} has no rows of data. Check the export that wrote it.")
    return table


def _read_parquet(path: Path) -> Table:
    try:
        stored = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        require_shape(path, stored.select(pl.len()).collect().item(), len(stored.collect_schema()))
        frame = stored.collect().unnest(cs.struct(), separator=".")
        frame = frame.with_columns(
            cs.float().fill_nan(None),
            cs.list(cs.float()).list.eval(pl.element().fill_nan(None)),
        ).with_columns(
            (~cs.nested() - cs.binary() - cs.duration()).cast(pl.String),
            (cs.list(~cs.nested()) | cs.array(~cs.nested())).cast(pl.List(pl.String)),
        )
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise MlxscoreError(
            f"Cannot read {path} as Parquet: {error}. Download or export it again."
        ) from error
    frame.columns = column_names(frame.columns, str(path))
    return Table(path, frame, range(1, frame.height + 1))


def json_table(path: Path, values: list[tuple[int, Any]]) -> Table:
    unit = "line"
    if len(values) == 1 and (array := _only_array(values[0][1])) is not None:
        require_shape(path, len(array), 1)
        values, unit = list(enumerate(array, 1)), "record"
    records = []
    names: dict[str, Any] = {}
    for number, value in values:
        place = f"{path}, {unit} {number}"
        if not isinstance(value, dict):
            raise MlxscoreError(f"{place} is not a JSON object. Write one object for each row.")
        fields = dict(_flattened(value, place))
        require_shape(path, 1, len(fields))
        records.append(dict(zip(column_names(list(fields), place), fields.values(), strict=True)))
        names |= records[-1]
        require_shape(path, len(values), len(names))
    frame = pl.DataFrame([_json_column(name, records) for name in names])
    return Table(path, frame, [number for number, _ in values], unit)


def _only_array(document: Any) -> list[Any] | None:
    """The records of `[...]`, or of a wrapper such as `{"version": 1, "data": [...]}`."""
    if isinstance(document, dict):
        arrays = [v for v in document.values() if isinstance(v, list)]
        return arrays[0] if len(arrays) == 1 and set(map(type, arrays[0])) == {dict} else None
    return document if isinstance(document, list) else None


def _flattened(
    record: Mapping[str, Any], place: str, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    if len(prefix) > LONGEST_COLUMN_NAME:
        raise MlxscoreError(
            f"{place}: the name of a nested field is over the limit of {LONGEST_COLUMN_NAME:,} "
            "characters. Write one flat object for each row."
        )
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, place, f"{prefix}{key}.")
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
