"""Excel workbooks: the one sheet that holds the table, with every cell as text."""

import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.limits import LIMITS, require_shape, require_within_limits
from mlxscore.items.table import Table, find_header, from_rows
from mlxscore.items.text import first_few

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^<>]*?\br=["']([A-Z]+)(\d{1,12})[^<>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_SHARED_TEXT_USE = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})""")
_NUMBER_FORMAT = re.compile(rb'<xf [^<>]*numFmtId="(?!0"|49")')  # neither General nor Text
# What zipfile raises for a damaged or encrypted archive, and fastexcel for a damaged workbook.
_DAMAGE = (
    OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error,
    fastexcel.FastExcelError,
)  # fmt: skip


def read_workbook(path: Path, landmarks: Collection[str]) -> Table:
    try:
        parts = _parts_within_limits(path)
        workbook = fastexcel.read_excel(path)
        sheets = {name: _visible_rows(workbook, name) for name in workbook.sheet_names}
    except _DAMAGE as error:
        raise MlxscoreError(
            f"Cannot read {path} as an Excel workbook: {str(error).partition(chr(10))[0]}. "
            "Save it again as .xlsx, without a password."
        ) from error
    tops = {name: find_header(rows, landmarks) for name, rows in sheets.items() if rows}
    headed = [name for name, (top, named) in tops.items() if named and len(sheets[name][top]) > 1]
    if len(candidates := headed or list(tops)) > 1:
        raise MlxscoreError(
            f"{path} has tables on the sheets {first_few(candidates)}. Hide the sheets that are "
            "not to be read, or save each as a file of its own."
        )
    if not candidates:
        return Table(path, pl.DataFrame(), [])
    [name] = candidates
    table = from_rows(path, sheets[name], *tops[name])
    if others := [other for other in sheets if other != name]:
        table = table.noting(f"{path}: read the sheet {name}, and not {first_few(others)}.")
    if _NUMBER_FORMAT.search(parts.get("xl/styles.xml", b"")):
        table = table.noting(
            f"{path}: numbers and dates are read without their format, so 25% is 0.25. "
            "Store a cell as text to keep it as shown."
        )
    return table


def _visible_rows(workbook: fastexcel.ExcelReader, name: str) -> list[list[str]]:
    texts, numbers = (
        workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
        for dtype in ("string", "float")
    )
    if texts.visible != "visible":
        return []
    rows = zip(texts.to_polars().iter_rows(), numbers.to_polars().iter_rows(), strict=True)
    return [list(map(_as_shown, *row)) for row in rows]


def _as_shown(text: str | None, number: float | None) -> str:
    """fastexcel writes TRUE in lower case, dates with a time, and only nine decimals."""
    if text is None or number is None:
        return re.sub(r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1", text or "")
    if text in ("true", "false"):
        return text.upper()
    rounded = re.fullmatch(r"-?[0-9.]+", text) and float(text) != number
    return f"{number:.15g}" if rounded else text


def _parts_within_limits(path: Path) -> dict[str, bytes]:
    """The archive's files. fastexcel would abort on a sheet that does not fit in memory."""
    with zipfile.ZipFile(path) as archive:
        require_within_limits(path, bytes=sum(part.file_size for part in archive.infolist()))
        parts = {name: archive.open(name).read(LIMITS["bytes"]) for name in archive.namelist()}
    # A text is stored once, however many cells hold it.
    shared = b"".join(part for name, part in parts.items() if "sharedstrings" in name.lower())
    lengths = dict(enumerate(map(len, _SHARED_TEXT.split(shared)[1:])))
    cells = size = 0
    for part in parts.values():
        # A sheet is loaded as one rectangle, out to its farthest cell.
        height = width = 0
        for cell in _FILLED_CELL.finditer(part):
            height, width = max(height, int(cell[2])), max(width, _column_number(cell[1][:8]))
        require_shape(path, height, width)
        cells += height * width
        size += sum(lengths.get(int(use[1]), 0) for use in _SHARED_TEXT_USE.finditer(part))
    require_within_limits(path, cells=cells, bytes=size)
    return parts


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
