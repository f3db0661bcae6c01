"""Telling training rows from held-out rows, by the names of their files or by a column."""

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.table import Table
from mlxscore.items.text import counted, first_few

_SPLITS = {
    "train": "train", "training": "train", "dev": "dev", "test": "test", "testing": "test",
    "val": "validation", "valid": "validation", "validation": "validation",
}  # fmt: skip
# Words end at anything but a letter, and where `quizTrain` or `MMLUTrain` changes case.
_BETWEEN_WORDS = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def splits_in(name: str) -> list[str]:
    words = (re.sub("(set|data)$", "", word.lower()) for word in _BETWEEN_WORDS.split(name))
    return [_SPLITS[word] for word in words if word in _SPLITS]


def split_of(name: str) -> str | None:
    """The last that is named, since `web_dev_test.csv` is a test file."""
    return next(reversed(splits_in(name)), None)


def choose_split(names: Collection[str], wanted: str) -> list[str] | None:
    """The names of the wanted split or of its stand-in, or None if that would be a guess."""
    splits = {name: split_of(name) for name in names}
    present = set(splits.values())
    if len(present) == 1:
        return list(names)
    if any(wanted in splits_in(name) and splits[name] != wanted for name in names):
        return None
    if wanted not in present:
        if wanted == "test":
            stand_ins = present - {"train"}
        else:
            stand_ins = present & {"train"} or present - {"test"}
        if None in present or len(stand_ins) != 1:
            return None
        return [name for name in names if splits[name] in stand_ins]
    chosen = [name for name in names if splits[name] == wanted]
    # Beside `Anatomy.csv`, `Blood Test.csv` and `software_testing.csv` may be subjects too.
    plainly_named = any(wanted in re.split(r"[\W_]+", name) for name in chosen)
    return chosen if plainly_named or present != {wanted, None} else None


def rows_of_split(table: Table, wanted: str) -> Table:
    """If a column `split` marks some rows for training and some not, those of the wanted split."""
    if table.frame.schema.get("split") != pl.String:
        return table
    column = table.frame["split"].fill_null("")
    names = column.unique().sort().to_list()
    if "train" not in (splits := set(map(split_of, names))) or len(splits) == 1:
        return table
    if (chosen := choose_split(names, wanted)) is None:
        raise MlxscoreError(
            f"{table.path} has rows of the splits {first_few(list(map(repr, names)))}. Save those "
            "to be read in a file of their own, or rename the column `split` to read them all."
        )
    kept = column.is_in(chosen)
    frame, rows = table.frame.filter(kept), pl.Series(table.rows).filter(kept).to_list()
    return replace(table, frame=frame, rows=rows).noting(
        f"{table.path}: read the rows whose split is {first_few(chosen)}, "
        f"and not {counted(len(kept) - len(rows), 'other row')}."
    )
