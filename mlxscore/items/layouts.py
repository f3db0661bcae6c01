"""Reading items: a file's fields, and keying its rows so that languages can pair."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import polars.selectors as cs

from mlxscore.errors import MlxscoreError
from mlxscore.items import mmlu
from mlxscore.items.fields import (
    label_column,
    require_known_fields,
    require_no_copies,
    require_unique,
    stacked,
    text_column,
    unused_columns,
)
from mlxscore.items.labels import without_labels
from mlxscore.items.options import AnswerFormat, option_columns, read_gold, read_options
from mlxscore.items.published import Layout, cleaned, layouts, shuffled_options, with_fields
from mlxscore.items.recognition import PLAIN, Keys, recognise
from mlxscore.items.sources import find_files
from mlxscore.items.splits import rows_of_split
from mlxscore.items.table import Table, column_name
from mlxscore.items.text import counted, first_few

FIELDS = ("question", "choices", "answer", "id", "passage", "subject")
_SHOWN = ("question", "id", "passage", "subject")  # a template may have them
_STORED = ("key", "id", "subject", "passage", "question", "options", "gold")
_BELEBELE_SIZE = 900


@dataclass(frozen=True)
class Items:
    """One language's items, in the benchmark's own order."""

    source: str
    # `key` pairs languages, and is null in a plain file without ids. `id` is null where the file
    # is too partial to tell the published one. Then subject, passage, question, options, gold,
    # and `true_options` where several are true.
    frame: pl.DataFrame
    # If keys count rows within a subject, the number of rows that they count among.
    subject_sizes: Mapping[str, int]
    notes: Sequence[str]
    # The files' remaining columns, row for row with `frame`: text or lists of text.
    others: pl.DataFrame
    renamed: Mapping[str, str]  # the columns that hold a field under another name, to that field


def read_items(
    source: str,
    root: Path = Path(),
    columns: Mapping[str, str] | None = None,
    answer_format: AnswerFormat | None = None,
    split: str = "test",
    layout: str | None = None,
    lettered: bool = True,
) -> Items:
    """`layout` names a benchmark, whose text is then cleaned as lm-eval cleans it and no more.

    If the options are to be `lettered`, those that a layout sorts by their truth are shuffled.
    """
    columns = columns or {}
    require_known_fields(columns, FIELDS)
    files, notes = find_files(source, root, split)
    frames, others, kinds = [], [], {}
    for path in files:
        found, keys, table = recognise(path, columns, layout)
        named = _named_columns(table, found) | dict(columns)
        table = table.respelt([*FIELDS, *found.required(columns), *named.values()])
        if keys == "id":
            table = rows_of_split(table, split)
        frame, unused, remarks = _read_fields(table, found, keys, named, answer_format)
        frames.append(cleaned(frame, layouts()[layout] if layout else found))
        others.append(unused)
        kinds[id(found), keys, frame["key"].has_nulls()] = path
        notes += [*table.notes, *remarks]
    if len(kinds) > 1:
        raise MlxscoreError(
            f"{first_few(list(kinds.values()))} differ in their layout or in having ids, "
            "so they are not one set of items. Name the files that are, with a glob."
        )
    require_no_copies({path: frame["question"] for path, frame in zip(files, frames, strict=True)})
    frame = pl.concat(frames).with_row_index("row")
    require_unique(frame.drop_nulls("key"), "key")
    if lettered and found.sorted_by_truth:
        frame = shuffled_options(frame)
    ordered = _with_published_ids(frame, keys)
    frame = ordered.select(*_STORED, cs.by_name("true_options", require_all=False))
    if not layout:
        frame, tidied = _tidy(frame)
        if tidied:
            notes.append(
                f"{source}: trimmed outer spaces or composed accents in {counted(tidied, 'item')}."
            )
    sizes = {
        "position": dict(frame["subject"].value_counts().rows()),
        "sample_id": mmlu.TEST_SIZES if frame["key"].str.contains("/test/").all() else {},
    }
    renamed = {column_name(named[field]): field for field in _SHOWN if field in named}
    rest = stacked(others)[ordered["row"]]
    return Items(source, frame, sizes.get(keys, {}), notes, rest, renamed)


def _named_columns(table: Table, layout: Layout) -> dict[str, str]:
    """A copy of a benchmark may have dropped its ids or subjects."""
    present = table.respelt(layout.columns.values()).frame.columns
    return {
        field: name
        for field, name in layout.columns.items()
        if field not in ("id", "subject") or column_name(name) in present
    }


def _read_fields(
    table: Table,
    layout: Layout,
    keys: Keys,
    columns: Mapping[str, str],
    answer_format: AnswerFormat | None,
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The fields, the columns that hold none, and notes."""
    table = with_fields(table, layout, columns)
    names = {name: column_name(columns.get(name, name)) for name in FIELDS}
    texts = {
        name: text_column(table, name, names[name])
        if name in ("question", "answer", *columns) or name in table.frame.columns
        else pl.repeat("", table.frame.height, eager=True)
        for name in ("question", "answer", "passage", "subject")
    }
    choices = option_columns(table, columns.get("choices"))
    written = read_options(table, choices, ragged=layout is PLAIN)
    options = without_labels(written) if layout is PLAIN else written
    formats = [answer_format] if answer_format else layout.answer_formats
    frame = (
        pl.DataFrame(texts)
        .fill_null("")
        .with_columns(
            options=options,
            gold=read_gold(table, texts["answer"], options, written, formats),
            key=_keys(table, keys, columns),
            place=table.places(),
        )
    )
    used = {*names.values(), *choices, layout.truths or ""}
    if layout.several_true:
        frame, used = frame.with_columns(table.frame["true_options"]), {*used, "true_options"}

    unused, notes = unused_columns(table, used)
    others = table.frame.drop(set(table.frame.columns) - set(unused))
    notes = notes if layout is PLAIN else []
    if labelled := int((options != written).sum()):
        notes.append(
            f"{table.path}: removed the options' own labels in {counted(labelled, 'item')}."
        )
    if layout is PLAIN and len(counts := options.list.len().unique().sort()) > 1:
        notes.append(f"{table.path}: items have {counts[0]} to {counts[-1]} options.")
    return frame.drop("answer").cast({"key": pl.String}), others, notes


def _keys(table: Table, kind: Keys, columns: Mapping[str, str]) -> pl.Series | None:
    if kind == "link":
        links, numbers = (text_column(table, name, name) for name in ("link", "question_number"))
        keys = links.str.strip_chars() + "#" + numbers.str.strip_chars().str.strip_suffix(".0")
        table.refuse(keys.is_null(), "its link or question_number is missing. Fill it in.")
        return keys
    if kind == "position":
        words = re.split(r"[\W_]+", table.path.stem.lower())
        split = next((word[:3] for word in words if word in ("dev", "val", "validation")), "test")
        row = pl.int_range(pl.len()).over("subject")
        return table.frame.select(pl.format("{}/{}/{}", "subject", pl.lit(split), row)).to_series()
    return label_column(table, "id", columns)


def _with_published_ids(frame: pl.DataFrame, kind: Keys) -> pl.DataFrame:
    key = pl.col("key")
    if kind == "id":
        return frame.with_columns(id=key)
    # Keys end in a number, and 10 comes after 9.
    parts = key.str.extract_groups(r"^(.*?)[#/]?([0-9]{0,9})$").struct
    frame = frame.sort(parts[0], parts[1].cast(pl.Int64, strict=False), maintain_order=True)
    if kind == "link":
        index = pl.when(pl.len() == _BELEBELE_SIZE).then(pl.int_range(pl.len()))
        return frame.with_columns(id=pl.format("belebele-{}", index))
    trusted = mmlu.is_whole(pl.col("subject")) | (kind == "sample_id")
    return frame.with_columns(
        id=pl.when(trusted).then(pl.format("mmlu-{}", mmlu.published_index(key)))
    )


def _tidy(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Stray spaces and decomposed accents cannot be seen, yet they change the tokens."""
    texts = ["subject", "passage", "question"]
    tidy = frame.with_columns(
        pl.col(texts).str.strip_chars().str.normalize("NFC"),
        pl.col("options").list.eval(pl.element().str.strip_chars().str.normalize("NFC")),
    )
    changed = pl.any_horizontal(tidy[name] != frame[name] for name in (*texts, "options"))
    return tidy, pl.select(changed.sum()).item()
