"""An item's options and its answer, from the many ways in which files give them."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Literal

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.fields import missing_column, text_column
from mlxscore.items.table import Table, column_name

AnswerFormat = Literal["letter", "zero-based", "one-based", "text"]

_PREFIXES = (
    "", "option", "option_", "options.", "choice", "choice_", "choices.", "answer", "answer_",
    "mc_answer",
)  # fmt: skip
_LABELS = (LETTERS.lower() + "_", range(100), range(1, 100))


def folded(text: pl.Expr) -> pl.Expr:
    """Equal for texts that look the same. Case is kept: `AA` and `Aa` are two genotypes."""
    return text.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()


def option_columns(table: Table, named: str | None) -> list[str]:
    """One column of lists, or a column for each option: `A`, `option_a`, `choice1` and the like."""
    present = table.frame.columns
    if named:
        return [column_name(name) for name in named.split(",")]
    for name in ("choices", "options", "choices.text"):
        if name in present:
            return [name]
    for prefix in _PREFIXES:
        for labels in _LABELS:
            names = [f"{prefix}{label}" for label in labels]
            count = next(index for index, name in enumerate(names) if name not in present)
            if count and set(names[count : count + 2]) & set(present):
                raise MlxscoreError(
                    f"{table.path} has the columns {names[count - 1]!r} and {names[count + 1]!r} "
                    f"but not {names[count]!r}. Add it, or list the options' columns with "
                    "--column choices=NAME,NAME."
                )
            if count > 1:
                return names[:count]
    raise missing_column(table, "choices", "choices")


def read_options(table: Table, names: Sequence[str], ragged: bool) -> pl.Series:
    """Lists of text as written. If `ragged`, empty last columns mean an item with fewer options."""
    if len(names) > 1:
        cells = pl.DataFrame({name: text_column(table, "choices", name) for name in names})
        options = cells.select(pl.concat_list(pl.all().fill_null(""))).to_series()
        if ragged:
            from_last = pl.element().reverse().str.strip_chars() != ""
            options = options.list.eval(pl.element().filter(from_last.cum_max().reverse()))
    elif table.frame.schema.get(names[0]) == pl.List(pl.String):
        options = table.frame[names[0]]
    else:
        written = text_column(table, "choices", names[0]).fill_null("[]")
        options = pl.Series([_parse_list(cell) for cell in written], dtype=pl.List(pl.String))
        table.refuse(
            options.is_null(),
            'the choices are not a list such as ["red", "green"]. Write them so, or as columns '
            "A, B, ...",
        )
    table.refuse(
        ~options.list.len().fill_null(0).is_between(2, len(LETTERS)),
        f"an item needs 2 to {len(LETTERS)} options. Mend its options, or delete the row.",
    )
    return options.list.eval(pl.element().fill_null(""))


def _parse_list(cell: str) -> list[str] | None:
    """A list in a cell is JSON, or Python's own notation where pandas wrote it."""
    value = None
    with suppress(ValueError, SyntaxError, TypeError):
        try:
            value = json.loads(cell, parse_int=str, parse_float=str)
        except json.JSONDecodeError:
            value = ast.literal_eval(cell.strip())
    return value if isinstance(value, list) and all(isinstance(v, str) for v in value) else None


def read_gold(
    table: Table, answers: pl.Series, options: pl.Series, formats: Sequence[AnswerFormat]
) -> pl.Series:
    """The right option's index, under the one of `formats` that fits every row."""
    frame = pl.DataFrame({"answer": answers.fill_null(""), "options": options})
    readings = {name: frame.select(_reading(name)).to_series() for name in formats}
    best = min(formats, key=lambda name: readings[name].null_count())
    if len(unread := readings[best].is_null().arg_true()):
        answer, row_options = frame.row(unread[0])
        count = len(row_options)
        expected = {
            "letter": f"a letter from A to {LETTERS[count - 1]}",
            "zero-based": f"a number from 0 to {count - 1}",
            "one-based": f"a number from 1 to {count}",
            "text": "the text of an option",
        }
        table.refuse(
            readings[best].is_null(),
            f"the answer {answer!r} is not {expected[best]}. Write all answers in one way, "
            f"which --answer-format can name: {', '.join(expected)}.",
        )
    for name, reading in readings.items():
        if not reading.has_nulls() and len(differing := (reading != readings[best]).arg_true()):
            row = differing[0]
            raise MlxscoreError(
                f"{table.place(row)}: the answer {answers[row]!r} is option "
                f"{LETTERS[readings[best][row]]} if answers are {best} and option "
                f"{LETTERS[reading[row]]} if they are {name}, and every row fits both. "
                "Say which with --answer-format (`answer_format` in a design)."
            )
    return readings[best]


def _reading(answer_format: AnswerFormat) -> pl.Expr:
    answer, options = pl.col("answer"), pl.col("options")
    if answer_format == "text":
        texts = options.list.eval(folded(pl.element()))
        # `list.eval` sees no other column, so the answer rides along as the first element.
        matches = pl.concat_list(folded(answer), texts).list.eval(
            (pl.element().slice(1) == pl.element().first()).arg_true()
        )
        return pl.when(folded(answer) != "").then(matches.list.first()).cast(pl.Int32)
    label = answer.str.normalize("NFKC").str.strip_chars().str.to_uppercase()
    if answer_format == "letter":
        letter = label.str.extract(r"^\(?([A-Z])[.)]?$")
        index = letter.replace_strict(list(LETTERS), range(len(LETTERS)), default=None)
    else:
        number = label.str.strip_chars("()").cast(pl.Float64, strict=False)
        index = pl.when(number % 1 == 0).then(number - (answer_format == "one-based"))
    return (
        pl.when(index.is_between(0, options.list.len(), closed="left")).then(index).cast(pl.Int32)
    )
