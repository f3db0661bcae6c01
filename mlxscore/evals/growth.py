"""What evaluations share in adding a command's design to the one that a run folder holds."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

Entry = TypeVar("Entry")


def merged(stored: Mapping[str, Entry], asked: Mapping[str, Entry]) -> dict[str, Entry]:
    """Both, with the stored ones first unless the command names them all."""
    return {**asked} if stored.keys() <= asked.keys() else {**stored, **asked}


def merged_by_path(
    stored: Mapping[str, Entry], asked: Mapping[str, Entry], path: Callable[[Entry], str]
) -> dict[str, Entry]:
    """As `merged`, for models and adapters, which keep the names that they are stored under.

    A path is called by as much of its end as tells it from the command's others, so `a/final` is
    "final" in one command and "a/final" in the next. And a user may not repeat `NAME=`.
    """

    def is_same(old: str, new: str) -> bool:
        short, long = sorted((old, new), key=len)
        is_there = Path(path(stored[old])).resolve() == Path(path(asked[new])).resolve()
        is_unnamed = Path(path(asked[new])).name == Path(new).name
        is_repeated = is_unnamed and stored[old] == asked[new]
        return is_repeated or (is_there and long.endswith(f"/{short}"))

    others = [name for name in stored if name not in asked]
    names = [next((old for old in others if is_same(old, new)), new) for new in asked]
    return merged(stored, dict(zip(names, asked.values(), strict=True)))
