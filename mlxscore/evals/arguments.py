"""What the evaluations' arguments share: things given singly, in a list, or by name."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.items.sources import short_names

Source = str | Path
Sources = Source | Mapping[str, Source] | Sequence[Source | Mapping[str, Source]]


def listed(sources: Sources | None) -> list[tuple[str | None, str]]:
    """Each source in order, with its name if it has one."""
    found: list[tuple[str | None, str]] = []
    given = [] if sources is None else [sources]
    for entry in sources if isinstance(sources, list | tuple) else given:
        for name, source in entry.items() if isinstance(entry, Mapping) else [(None, entry)]:
            if not isinstance(source, str | os.PathLike):
                raise MlxscoreError(f"Expected a name or a path, and got {source!r:.60}.")
            if name is not None and name in dict(found):
                raise MlxscoreError(f"The name {name!r} is given twice. Give each its own.")
            found.append((name, os.fspath(source)))
    return found


def several(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def by_name(sources: Sources | None, stems: bool = False) -> dict[str, str]:
    """In order. A source without a name is called by the end of its path."""
    entries = listed(sources)
    short = iter(short_names([source for name, source in entries if name is None], stems))
    named = listed([{next(short) if name is None else name: source} for name, source in entries])
    return {str(name): source for name, source in named}
