"""The layouts of the named benchmarks, as `data/benchmarks` describes them."""

import random
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from string import Formatter
from typing import Any, Literal

import polars as pl
from pydantic import Field

from mlxscore.errors import MlxscoreError
from mlxscore.items.fields import text_column
from mlxscore.items.options import AnswerFormat, read_options
from mlxscore.items.table import Table, column_name
from mlxscore.plans import Section


class Layout(Section):
    """Where a file holds its fields. One that is not named is in the column of its own name."""

    columns: dict[str, str] = Field(default={})  # the file may lack those of `id` and `subject`
    answer_formats: tuple[AnswerFormat, ...] = ("zero-based",)
    answer_among: str | None = None  # a column of lists in which the answer is looked up
    truths: str | None = None  # in place of an answer: a column of lists, 1 for a true option
    several_true: bool = False
    options: tuple[str, ...] = ()  # the same for every item
    question: str | None = None  # several columns joined, each named in braces
    capitalized: tuple[str, ...] = ()  # of those columns
    cleaned: tuple[Literal["question", "choices"], ...] = ()  # trimmed, and then given the
    replacements: tuple[tuple[str, str], ...] = ()  # of a regular expression, by a text
    sorted_by_truth: bool = False  # so that an option's place would give it away

    def required(self, columns: Mapping[str, str] | None = None) -> list[str]:
        """The columns by which a file is known to have this layout, given a user's `columns`."""
        named = {"question": "question", **self.columns, **(columns or {})}
        joined = [name for _, name, _, _ in Formatter().parse(self.question or "") if name]
        fields = [*(joined or [named["question"]]), *named.get("choices", "").split(",")]
        fields += [named.get("passage", ""), self.truths or named.get("answer", "answer")]
        return [column_name(name) for name in (*fields, self.answer_among) if name]

    def fits(self, table: Table, columns: Mapping[str, str]) -> bool:
        required = self.required(columns)
        return set(required) <= set(table.respelt(required).frame.columns)


@cache
def definitions() -> dict[str, dict[str, Any]]:
    """Each benchmark's file, by name. One that `extends` another has that one's other keys."""
    written = {
        file.name.removesuffix(".toml"): tomllib.loads(file.read_text(encoding="utf-8"))
        for file in (files("mlxscore") / "data" / "benchmarks").iterdir()
        if file.name.endswith(".toml")
    }
    return {
        name: written.get(keys.pop("extends", None), {}) | keys
        for name, keys in sorted(written.items())
    }


@cache
def layouts() -> dict[str, Layout]:
    return {name: Layout(**keys["layout"]) for name, keys in definitions().items()}


def with_fields(table: Table, layout: Layout, columns: Mapping[str, str]) -> Table:
    """The table with a column for each field that the layout derives, and `true_options`."""
    derived: dict[str, pl.Series | pl.Expr] = {}
    answer = column_name(columns.get("answer", "answer"))
    if layout.question:
        derived["question"] = _joined(table, layout.question, layout.capitalized)
    if layout.options:
        derived["choices"] = pl.concat_list(map(pl.lit, layout.options))
    if layout.answer_among:
        keys = _beside_options(table, layout.answer_among, columns)
        written = text_column(table, "answer", answer).str.strip_chars()
        places = [row.index(a) if a in row else None for a, row in zip(written, keys, strict=True)]
        derived[answer] = found = pl.Series(places, dtype=pl.Int32).cast(pl.String)
        table.refuse(
            found.is_null(),
            f"the answer is not among its {layout.answer_among}. Mend it, or name a split that "
            "has answers.",
        )
    if layout.truths:
        marks = _beside_options(table, layout.truths, columns)
        places_of = ([place for place, mark in enumerate(row) if mark == "1"] for row in marks)
        true = pl.Series(places_of, dtype=pl.List(pl.Int32))
        most, wanted = (None, "an") if layout.several_true else (1, "exactly one")
        table.refuse(
            true.list.len() != true.list.len().clip(1, most),
            f"{layout.truths} must mark {wanted} option with 1. Mend it.",
        )
        derived[answer] = true.list.first().cast(pl.String)
        if layout.several_true:
            derived["true_options"] = true
    return replace(table, frame=table.frame.with_columns(**derived))


def _joined(table: Table, pattern: str, capitalized: tuple[str, ...]) -> pl.Expr:
    parts = []
    for literal, name, _, _ in Formatter().parse(pattern):
        parts.append(pl.lit(literal))
        if name:
            texts = text_column(table, "question", name).fill_null("")
            parts.append(
                pl.lit(pl.Series(map(str.capitalize, texts)) if name in capitalized else texts)
            )
    return pl.concat_str(parts)


def _beside_options(table: Table, name: str, columns: Mapping[str, str]) -> list[list[str]]:
    """A column of lists that has an entry for each option."""
    if table.frame.schema.get(column_name(name)) != pl.List(pl.String):
        raise MlxscoreError(
            f"{table.path} has no column of lists {name!r}. Keep the published columns, in JSONL "
            "or Parquet."
        )
    lists = table.frame[column_name(name)]
    options = read_options(table, [column_name(columns["choices"])], ragged=False)
    table.refuse(
        lists.list.len().ne_missing(options.list.len()),
        f"{name} does not have one entry for each option. Mend it.",
    )
    return lists.to_list()


def cleaned(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    def clean(text: pl.Expr) -> pl.Expr:
        text = text.str.strip_chars()
        for pattern, replacement in layout.replacements:
            text = text.str.replace_all(pattern, replacement)
        return text

    fields = {
        "question": clean(pl.col("question")),
        "choices": pl.col("options").list.eval(clean(pl.element())),
    }
    return frame.with_columns(fields[name] for name in layout.cleaned)


def shuffled_options(frame: pl.DataFrame) -> pl.DataFrame:
    """One stream, row after row, from the seed that lm-eval shuffles GPQA with by default."""
    generator = random.Random(0)
    orders = [list(range(count)) for count in frame["options"].list.len()]
    for order in orders:
        generator.shuffle(order)
    moved: dict[str, pl.Expr | pl.Series] = {
        "options": pl.col("options").list.gather(pl.Series(orders)),
        "gold": pl.Series(map(list.index, orders, frame["gold"]), dtype=pl.Int32),
    }
    if "true_options" in frame.columns:
        rows = zip(orders, frame["true_options"].to_list(), strict=True)
        true = [sorted(map(order.index, options)) for order, options in rows]
        moved["true_options"] = pl.Series(true, dtype=pl.List(pl.Int32))
    return frame.with_columns(**moved)
