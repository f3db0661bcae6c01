"""Reading items: recognising a file's layout, and keying its rows so that languages can pair."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

import polars as pl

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
from mlxscore.items.formats import read_table
from mlxscore.items.labels import without_labels
from mlxscore.items.options import AnswerFormat, option_columns, read_gold, read_options
from mlxscore.items.sources import find_files
from mlxscore.items.splits import rows_of_split
from mlxscore.items.table import Table, column_name, uncompressed
from mlxscore.items.text import counted, first_few

FIELDS = ("question", "choices", "answer", "id", "passage", "subject")
_BELEBELE_SIZE = 900
_MMLU_FILE = re.compile(r"(?:hendrycks_)?(\w+?)(?:_[a-z]{2}(?:-[a-z]{2})?)?_(?:dev|val\w*|test)")


@dataclass(frozen=True)
class Layout:
    name: str
    keys: Literal["id", "link", "sample_id", "position"]
    answer_formats: Sequence[AnswerFormat]
    columns: Mapping[str, str] = field(default_factory=dict)


PLAIN = Layout("plain", "id", get_args(AnswerFormat))
BELEBELE = Layout(
    "Belebele", "link", ["one-based"], {"passage": "flores_passage", "answer": "correct_answer_num"}
)
GLOBAL_MMLU = Layout("Global-MMLU", "sample_id", ["letter"], {"id": "sample_id"})
MMLU = Layout("MMLU", "position", ["zero-based", "letter"])  # cais/mmlu, mmlux, the first CSVs


@dataclass(frozen=True)
class Items:
    """One language's items, in the benchmark's own order."""

    source: str
    # `key` pairs languages, and is null in a plain file without ids. `id` is null where the file
    # is too partial to tell the published one. Then subject, passage, question, options, gold.
    frame: pl.DataFrame
    # If keys count rows within a subject, the number of rows that they count among.
    subject_sizes: Mapping[str, int]
    notes: Sequence[str]
    # The files' remaining columns, row for row with `frame`: text or lists of text.
    others: pl.DataFrame


def read_items(
    source: str,
    root: Path = Path(),
    columns: Mapping[str, str] | None = None,
    answer_format: AnswerFormat | None = None,
    split: str = "test",
) -> Items:
    columns = columns or {}
    require_known_fields(columns, FIELDS)
    files, notes = find_files(source, root, split)
    frames, others, layouts = [], [], {}
    for path in files:
        layout, table = _recognise(read_table(path, [columns.get("question", "question")]))
        named = {**layout.columns, **columns}
        table = table.respelt([*FIELDS, *named.values(), *named.get("choices", "").split(",")])
        if layout is PLAIN:
            table = rows_of_split(table, split)
        frame, unused, remarks = _read_fields(table, layout, named, answer_format)
        frames.append(frame)
        others.append(unused)
        layouts[layout.name, frame["key"].has_nulls()] = path
        notes += [*table.notes, *remarks]
    if len(layouts) > 1:
        raise MlxscoreError(
            f"{first_few(list(layouts.values()))} differ in their layout or in having ids, "
            "so they are not one set of items. Name the files that are, with a glob."
        )
    require_no_copies({path: frame["question"] for path, frame in zip(files, frames, strict=True)})
    frame = pl.concat(frames).with_row_index("row")
    require_unique(frame.drop_nulls("key"), "key")
    ordered = _with_published_ids(frame, layout)
    frame, tidied = _tidy(ordered)
    if tidied:
        notes.append(
            f"{source}: trimmed outer spaces or composed accents in {counted(tidied, 'item')}."
        )
    sizes = {
        "position": dict(frame["subject"].value_counts().rows()),
        "sample_id": mmlu.TEST_SIZES if frame["key"].str.contains("/test/").all() else {},
    }
    return Items(source, frame, sizes.get(layout.keys, {}), notes, stacked(others)[ordered["row"]])


def _recognise(table: Table) -> tuple[Layout, Table]:
    """The layout, and the table with what only the layout tells: its header or its subject."""
    frame, present = table.frame, set(table.frame.columns)
    named = _MMLU_FILE.fullmatch(uncompressed(table.path).stem.lower())
    subject = named[1] if named and named[1] in mmlu.TEST_SIZES else None
    if not table.has_header:
        if frame.width != 6 or not re.fullmatch(r"\s*[A-Da-d]\s*", frame.row(0)[-1]):
            return PLAIN, table
        frame = frame.rename(dict(zip(frame.columns, ["question", *"abcd", "answer"], strict=True)))
        table = replace(table, frame=frame, has_header=True)
        if not subject:
            note = f"{table.path} has no header: read as question, options A to D and answer."
            return PLAIN, table.noting(note)
    elif {"link", "question_number", "flores_passage"} <= present:
        return BELEBELE, table
    elif {"sample_id", "subject", "option_a"} <= present:
        return GLOBAL_MMLU, table
    elif not (subject and table.path.name.startswith("hendrycks_")):
        return (MMLU if _is_cais_mmlu(table) else PLAIN), table
    return MMLU, replace(table, frame=frame.with_columns(subject=pl.lit(subject)))


def _is_cais_mmlu(table: Table) -> bool:
    """A plain file can have the same columns, and must not have its answers counted from 0."""
    if set(table.frame.columns) != {"question", "subject", "choices", "answer"}:
        return False
    subjects = text_column(table, "subject", "subject").fill_null("")
    if table.path.suffix.lower() == ".parquet":
        return subjects.is_in(list(mmlu.TEST_SIZES)).all()
    return bool(table.frame.select(mmlu.is_whole(pl.col("subject")).all()).item())


def _read_fields(
    table: Table, layout: Layout, columns: Mapping[str, str], answer_format: AnswerFormat | None
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The fields, the columns that hold none, and notes."""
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
            key=_keys(table, layout, columns),
            place=table.places(),
        )
    )

    unused, notes = unused_columns(table, {*names.values(), *choices})
    others = table.frame.drop(set(table.frame.columns) - set(unused))
    notes = notes if layout is PLAIN else []
    if labelled := int((options != written).sum()):
        notes.append(
            f"{table.path}: removed the options' own labels in {counted(labelled, 'item')}."
        )
    if len(counts := options.list.len().unique().sort()) > 1:
        notes.append(f"{table.path}: items have {counts[0]} to {counts[-1]} options.")
    return frame.drop("answer").cast({"key": pl.String}), others, notes


def _keys(table: Table, layout: Layout, columns: Mapping[str, str]) -> pl.Series | None:
    if layout.keys == "link":
        links, numbers = (text_column(table, name, name) for name in ("link", "question_number"))
        keys = links.str.strip_chars() + "#" + numbers.str.strip_chars().str.strip_suffix(".0")
        table.refuse(keys.is_null(), "its link or question_number is missing. Fill it in.")
        return keys
    if layout.keys == "position":
        words = re.split(r"[\W_]+", table.path.stem.lower())
        split = next((word[:3] for word in words if word in ("dev", "val", "validation")), "test")
        row = pl.int_range(pl.len()).over("subject")
        return table.frame.select(pl.format("{}/{}/{}", "subject", pl.lit(split), row)).to_series()
    return label_column(table, "id", columns)


def _with_published_ids(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    key = pl.col("key")
    if layout.keys == "id":
        return frame.with_columns(id=key)
    # Keys end in a number, and 10 comes after 9.
    parts = key.str.extract_groups(r"^(.*?)[#/]?([0-9]{0,9})$").struct
    frame = frame.sort(parts[0], parts[1].cast(pl.Int64, strict=False), maintain_order=True)
    if layout.keys == "link":
        index = pl.when(pl.len() == _BELEBELE_SIZE).then(pl.int_range(pl.len()))
        return frame.with_columns(id=pl.format("belebele-{}", index))
    trusted = mmlu.is_whole(pl.col("subject")) | (layout.keys == "sample_id")
    return frame.with_columns(
        id=pl.when(trusted).then(pl.format("mmlu-{}", mmlu.published_index(key)))
    )


def _tidy(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Stray spaces and decomposed accents cannot be seen, yet they change the tokens."""
    texts = ["subject", "passage", "question"]
    tidy = frame.select(
        "key",
        "id",
        pl.col(texts).str.strip_chars().str.normalize("NFC"),
        pl.col("options").list.eval(pl.element().str.strip_chars().str.normalize("NFC")),
        "gold",
    )
    changed = pl.any_horizontal(tidy[name] != frame[name] for name in (*texts, "options"))
    return tidy, pl.select(changed.sum()).item()
