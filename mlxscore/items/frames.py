"""Items that are in memory. They are read as a file would be, with all the same checks."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mlxscore.errors import MlxscoreError


def rows_of(items: Any) -> list[Mapping[str, Any]] | None:
    """From a frame of polars or pandas, a data set, or a list of dicts. None for anything else."""
    if hasattr(items, "to_dicts"):
        items = items.to_dicts()
    elif hasattr(items, "iloc"):
        items = items.to_dict("records")
    elif hasattr(items, "column_names"):
        items = list(items)
    is_listed = isinstance(items, list | tuple) and all(isinstance(row, Mapping) for row in items)
    # A list may also name files, as [{"en": "en.csv", "pl": "pl.csv"}] does. An item has options.
    return list(items) if is_listed and items and not all(map(_names_files, items)) else None


def as_jsonl(rows: list[Mapping[str, Any]]) -> bytes:
    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return "".join(json.dumps(dict(row), default=plain) + "\n" for row in rows).encode()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For such files. Errors do not speak of it, since the caller never named it."""
    with TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        except MlxscoreError as error:
            raise MlxscoreError(str(error).replace(f"{folder}/", "")) from None


def _names_files(entry: Mapping[str, Any]) -> bool:
    has_question = "question" in map(str.casefold, map(str, entry))
    return not has_question and all(
        isinstance(value, Path) or (isinstance(value, str) and ("/" in value or Path(value).suffix))
        for value in entry.values()
    )
