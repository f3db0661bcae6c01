"""What every format is read into: named columns of text, and each row's place in its file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Self

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.limits import require_shape
from mlxscore.items.text import counted, first_few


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

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def respelt(self, wanted: Collection[str]) -> Self:
        """With a column such as `changeId` under the wanted name `change_id`."""
        absent = {_letters(name): column_name(name) for name in wanted}
        present = {_letters(name): name for name in self.frame.columns}
        renames = {
            present[letters]: name
            for letters, name in absent.items()
            if letters in present and name not in self.frame.columns
        }
        return replace(self, frame=self.frame.rename(renames))


def uncompressed(path: Path) -> Path:
    """`quiz.csv` for `quiz.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@lru_cache(maxsize=4096)
def column_name(written: str) -> str:
    """`Change ID`, `change-id` and `change_id` are one column."""
    return re.sub(r"[\s_-]+", "_", written.strip().lower())


def _letters(name: str) -> str:
    return column_name(name).replace("_", "")


def column_names(written: Sequence[str], place: str) -> list[str]:
    names = [column_name(name) or f"column_{number}" for number, name in enumerate(written, 1)]
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise MlxscoreError(
            f"{place}: two columns are named {name!r}, letter case and spaces aside. Rename one."
        )
    return names


def find_header(rows: Sequence[Sequence[str]], landmarks: Collection[str]) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header."""
    wanted = set(map(_letters, landmarks))

    def is_header(row: Sequence[str]) -> bool:
        return not wanted or any(_letters(cell.strip(' "')) in wanted for cell in row)

    wide = [index for index, row in enumerate(rows) if is_wide(row)]
    if (header := next((index for index in wide if is_header(rows[index])), None)) is not None:
        return header, True
    if not wide or is_header(rows[0]):  # a table of one column
        return 0, True
    return wide[0], False


def is_wide(row: Sequence[str]) -> bool:
    return sum(bool(cell.strip()) for cell in row) > 1


def from_rows(
    path: Path, rows: Sequence[Sequence[str]], top: int, has_header: bool, advice: str = ""
) -> Table:
    """The table that starts at `rows[top]`. `advice` mends a row with too many cells."""
    first = rows[top] if rows else []
    above = [cell for row in rows[:top] for cell in row if cell.strip()]
    numbered = enumerate(rows[top + has_header :], top + has_header + 1)
    body = {number: row for number, row in numbered if "".join(row).strip()}

    width = max((column for column, cell in enumerate(first, 1) if cell.strip()), default=0)
    require_shape(path, len(body), width)
    names = column_names(first[:width] if has_header else [""] * width, f"{path}, row {top + 1}")
    for number, row in body.items():
        if "".join(row[width:]).strip():
            raise MlxscoreError(
                f"{path}, row {number} has more cells than the {width} of row {top + 1}. "
                f"Name every column{advice}."
            )
        if has_header and row == first:
            raise MlxscoreError(f"{path}, row {number} repeats the header. Delete that row.")
    columns = zip_longest(names, *(row[:width] for row in body.values()), fillvalue="")
    frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, *cells in columns])

    notes = []
    if above:
        notes.append(f"{path}: skipped the text above row {top + 1}, from {above[0][:40]!r}.")
    if empty := [number for number in range(top + 2, max(body, default=0)) if number not in body]:
        notes.append(f"{path}: skipped {counted(len(empty), 'empty row')} ({first_few(empty)}).")
    return Table(path, frame, list(body), "row", notes, has_header)
