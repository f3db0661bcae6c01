"""Telling a file's layout from its columns and its name."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items import mmlu
from mlxscore.items.fields import text_column
from mlxscore.items.formats import read_table
from mlxscore.items.options import AnswerFormat
from mlxscore.items.published import Layout, layouts
from mlxscore.items.table import Table, uncompressed
from mlxscore.items.text import first_few

# What names an item in every language: a column of ids, or what a published layout has for one.
Keys = Literal["id", "link", "sample_id", "position"]
PLAIN = Layout(answer_formats=get_args(AnswerFormat))
_KEYED = {"link": "belebele", "sample_id": "global-mmlu", "position": "mmlu"}
_MMLU_FILE = re.compile(r"(?:hendrycks_)?(\w+?)(?:_[a-z]{2}(?:-[a-z]{2})?)?_(?:dev|val\w*|test)")


def recognise(
    path: Path, columns: Mapping[str, str], benchmark: str | None
) -> tuple[Layout, Keys, Table]:
    """A file with a plain one's question and answer is plain, unless it is given a benchmark."""
    keys, table = _keyed(read_table(path, [columns.get("question", "question")]))
    if keys != "id":
        return layouts()[_KEYED[keys]], keys, table
    if not benchmark and PLAIN.fits(table, columns):
        return PLAIN, keys, table
    known = [layouts()[benchmark]] if benchmark else list(layouts().values())
    headed = table if table.has_header else read_table(path, [each.required()[0] for each in known])
    if fitting := [each for each in known if each.fits(headed, columns)]:
        return fitting[0], keys, headed
    if benchmark:
        needed, present = known[0].required(columns), first_few(headed.frame.columns, 20)
        raise MlxscoreError(
            f"{path} does not have the layout of {benchmark}, which needs the columns "
            f"{', '.join(needed)}; it has {present}. "
            "Check --as, or name a field's column with --column FIELD=NAME."
        )
    return PLAIN, keys, table


def _keyed(table: Table) -> tuple[Keys, Table]:
    """The keys, and the table with what only its layout tells: its header or its subject."""
    frame, present = table.frame, set(table.frame.columns)
    named = _MMLU_FILE.fullmatch(uncompressed(table.path).stem.lower())
    subject = named[1] if named and named[1] in mmlu.TEST_SIZES else None
    if not table.has_header:
        if frame.width != 6 or not re.fullmatch(r"\s*[A-Da-d]\s*", frame.row(0)[-1]):
            return "id", table
        frame = frame.rename(dict(zip(frame.columns, ["question", *"abcd", "answer"], strict=True)))
        table = replace(table, frame=frame, has_header=True)
        if not subject:
            note = f"{table.path} has no header: read as question, options A to D and answer."
            return "id", table.noting(note)
    elif {"link", "question_number", "flores_passage"} <= present:
        return "link", table
    elif {"sample_id", "subject", "option_a"} <= present:
        return "sample_id", table
    elif not (subject and table.path.name.startswith("hendrycks_")):
        return ("position" if _is_cais_mmlu(table) else "id"), table
    return "position", replace(table, frame=frame.with_columns(subject=pl.lit(subject)))


def _is_cais_mmlu(table: Table) -> bool:
    """A plain file can have the same columns, and must not have its answers counted from 0."""
    if set(table.frame.columns) != {"question", "subject", "choices", "answer"}:
        return False
    subjects = text_column(table, "subject", "subject").fill_null("")
    if table.path.suffix.lower() == ".parquet":
        return subjects.is_in(list(mmlu.TEST_SIZES)).all()
    return bool(table.frame.select(mmlu.is_whole(pl.col("subject")).all()).item())
