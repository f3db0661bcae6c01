"""CSV and TSV files: finding the separator and the header, and catching stray quotes."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.items.limits import LIMITS, require_within_limits
from mlxscore.items.table import Table, find_header, from_rows, is_wide
from mlxscore.items.text import read_verbatim, with_plain_line_ends

_SEPARATORS = ",;\t"
_HEADER_WITHIN = 50_000  # characters
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_QUOTING = (
    "A cell that starts with a double quote must end with one, and any quote inside it must be "
    "doubled."
)


def read_delimited(path: Path, landmarks: Collection[str], verbatim: bool) -> Table:
    text = read_verbatim(path)
    # If no line ends in a bare LF, a CR inside a cell may come from an editor or from git.
    if not verbatim and text.count("\r\n") == text.count("\n"):
        text = with_plain_line_ends(text)
    separator, top, first, has_header = _find_top(text, landmarks)
    require_within_limits(path, cells=max(map(text.count, (separator, "\n", "\r"))))
    # Spaces can belong to the text, so they are padding only where the header has them too.
    padded = has_header and len(first) > 1 and all(cell.startswith(" ") for cell in first[1:])
    rows, spans = _split(path, text, separator, padded)
    _require_no_swallowed_rows(path, rows, spans, separator + " " * padded, len(first))
    advice = f", and put text that holds {separator!r} in double quotes"
    table = from_rows(path, rows, top, has_header, advice)
    return replace(table, lost_indents=padded and f"{separator}  " in text)


def _find_top(text: str, landmarks: Collection[str]) -> tuple[str, int, list[str], bool]:
    """The separator, the index and cells of the table's first row, and whether it is a header."""
    starts = []
    for separator in _SEPARATORS:
        head = io.StringIO(text[:_HEADER_WITHIN], newline=None)
        rows = list(csv.reader(head, delimiter=separator))
        if wide := list(filter(is_wide, rows)):
            top, named = find_header(rows, landmarks)
            # The right separator finds a header, and splits most rows alike.
            width = len(rows[top])
            merit = (named and width > 1, named, sum(len(row) == width for row in wide), width)
            starts.append((merit, (separator, top, rows[top], named)))
    return max(starts)[1] if starts else (",", 0, [""], True)


def _split(
    path: Path, text: str, separator: str, padded: bool
) -> tuple[list[list[str]], dict[int, list[str]]]:
    """The rows, and by index the lines of each row that has several."""
    csv.field_size_limit(max(csv.field_size_limit(), LIMITS["bytes"]))
    lines = _LINE.findall(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    rows: list[list[str]] = []
    spans, start = {}, 0
    try:
        for row in reader:
            if reader.line_num - start > 1:
                spans[len(rows)] = lines[start : reader.line_num]
            start = reader.line_num
            rows.append(row)
            require_within_limits(path, rows=len(rows))
    except csv.Error as error:
        raise MlxscoreError(f"{path}, row {len(rows) + 1}: {error}. {_QUOTING}") from error
    return rows, spans


def _require_no_swallowed_rows(
    path: Path, rows: Sequence[Sequence[str]], spans: dict[int, list[str]], gap: str, width: int
) -> None:
    """Two stray quotes are valid CSV, and make one cell of all the rows between them."""
    suspects = [i for i, lines in spans.items() if _could_be_rows(lines, rows[i], gap, width)]
    # With few columns, lines of text resemble rows by chance. Other quoted lines then show that
    # a program wrote the quotes.
    if suspects and (width > 3 or len(suspects) == len(spans)):
        first = suspects[0] + 1
        last = first + len(spans[suspects[0]]) - 1
        raise MlxscoreError(
            f"{path}, rows {first} to {last}: a double quote in row {first} and one in row {last} "
            f"make one cell of what look like separate rows. {_QUOTING} If it is one cell, "
            "save the file as JSONL or XLSX."
        )


def _could_be_rows(lines: Sequence[str], row: Sequence[str], gap: str, width: int) -> bool:
    """Whether each of a row's lines has as many separators as a row of its own would."""
    # A tab that starts a line is an indent, and a comma before a space is punctuation.
    separator = re.compile(r"(?<=.)\t" if gap == "\t" else f"{gap}(?! )")
    counts = [len(separator.findall(line)) for line in lines if line.strip()]
    if width < 2 or len(counts) < 2:
        return False
    if set(counts) == {width - 1}:
        return True
    # Rows may omit their empty last cells.
    quoted = sum(len(separator.findall(cell)) for cell in row)
    return (gap == "\t" or len(row) < width) and min(quoted, *counts) >= 3 and max(counts) < width
