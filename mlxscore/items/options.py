"""An item's options and its answer, from the many ways in which files give them."""

import ast
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Literal

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.fields import missing_column, require_short, text_column
from mlxscore.items.table import Table, column_name
from mlxscore.items.text import json_constant

AnswerFormat = Literal["letter", "zero-based", "one-based", "text"]

_PREFIXES = (
    "", "option", "option_", "options.", "choice", "choice_", "choices.", "answer", "answer_",
    "mc_answer",
)  # fmt: skip
_LABELS = (LETTERS.lower() + "_", range(100), range(1, 100))
_QUOTED = re.compile(r"""(['"])(?:(?!\1)[^\\]|\\.)*+(?:\1|\\?\Z)""", re.DOTALL)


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
        require_short(table, "choices", options.list.eval(pl.element().str.len_chars()).list.sum())
    else:
        written = text_column(table, "choices", names[0]).fill_null("[]")
        table.refuse(
            pl.Series([_lacks_commas(cell) for cell in written]),
            "the choices have no commas between them, which is how pandas writes a NumPy array. "
            "Save the table as JSONL or Parquet, or apply `list` to that column first.",
        )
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


def _lacks_commas(cell: str) -> bool:
    """Python would read `['Mars' 'Venus']` as the one text `MarsVenus`."""
    outline = _QUOTED.sub("0", cell).strip()
    return bool(re.fullmatch(r"\[[\w\s.,+-]*\]", outline) and re.search(r"[\d.]\s+-?\d", outline))


def _parse_list(cell: str) -> list[str | None] | None:
    """A list in a cell is JSON, or Python's own notation where pandas wrote it."""
    # Python's parser raises MemoryError for an expression that is too deep.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        try:
            value = json.loads(cell, parse_int=str, parse_float=str, parse_constant=json_constant)
        except json.JSONDecodeError:
            tree = ast.parse(cell.strip(), mode="eval").body
            if not isinstance(tree, ast.List):
                return None
            value = [None if ast.unparse(v) == "nan" else ast.literal_eval(v) for v in tree.elts]
        if isinstance(value, list) and all(isinstance(v, str | None) for v in value):
            "".join(filter(None, value)).encode()  # fails on half of a surrogate pair
            return value
    return None


def read_gold(
    table: Table,
    answers: pl.Series,
    options: pl.Series,
    labelled: pl.Series,
    formats: Sequence[AnswerFormat],
) -> pl.Series:
    """The right option's index, under the one of `formats` that fits every row.

    `labelled` are the options with any labels of their own, which an answer may repeat.
    """
    frame = pl.DataFrame(
        {"answer": answers.fill_null(""), "options": options, "labelled": labelled}
    )
    readings = {name: frame.select(_reading(name)).to_series() for name in formats}
    best = min(formats, key=lambda name: readings[name].null_count())
    if len(unread := readings[best].is_null().arg_true()):
        answer, row_options, _ = frame.row(unread[0])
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


def _matches(form: Callable[[pl.Expr], pl.Expr], options: pl.Expr) -> pl.Expr:
    """The indices of the options that equal the answer, once both are put in `form`."""
    # `list.eval` sees no other column, so the answer rides along as the first element.
    texts = pl.concat_list(form(pl.col("answer")), options.list.eval(form(pl.element())))
    return texts.list.eval((pl.element().slice(1) == pl.element().first()).arg_true())


def _plain_number(text: pl.Expr) -> pl.Expr:
    """`2` for `2.0`, `2,00`, `+2` and `02`; null for what is not a number. `2,000` is not 2."""
    number = folded(text).str.normalize("NFKC").str.replace(r"^([+-]?\d+),(\d\d?)$", "${1}.${2}")
    # Longer numbers can differ and still be one float.
    return pl.when(number.str.len_chars() <= 15).then(number.cast(pl.Float64, strict=False))


def _reading(answer_format: AnswerFormat) -> pl.Expr:
    answer, options = pl.col("answer"), pl.col("options")
    if answer_format == "text":
        as_number = _matches(_plain_number, options)
        index = pl.coalesce(
            _matches(folded, pl.col("labelled")).list.first(),
            _matches(folded, options).list.first(),
            pl.when(as_number.list.len() == 1).then(as_number.list.first()),
        )
        return pl.when(folded(answer) != "").then(index).cast(pl.Int32)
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
