"""How two designs, or two records of a job, differ."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from mlxscore.plans import Design

Key = tuple[str | int, ...]  # the way to a value, through a design's tables and lists

# What decides a job's scores beside its prompts, and what a message calls it.
JOB_IDENTITY = {
    "weights": "weights",
    "tokenizer": "tokenizer",
    "adapter": "adapter",
    "stop_tokens": "stop tokens",
    "dtype": "dtype",
}


def changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]


def changed_settings(
    old: Design, new: Design, grown: bool = False, changeable: tuple[str, ...] = ()
) -> list[str]:
    """In words. How a path is spelt is no change, and nor is an added entry if `new` has grown."""
    if old.study != new.study:
        return [f"its kind ({old.study}, not {new.study})"]
    names = (".".join(map(str, key)) for key in _differing(old.settings(), new.settings(), grown))
    return [f"its {name}" for name in names if not any(fnmatchcase(name, p) for p in changeable)]


def changed_jobs(
    old: Mapping[str, Mapping[str, Any]], new: Mapping[str, Mapping[str, Any]]
) -> list[str]:
    """In words, for the jobs and hashes that both have."""
    return [
        f"the {word} of {name}"
        for name, job in new.items()
        for key, word in JOB_IDENTITY.items()
        if key in old.get(name, ()) and old[name][key] != job.get(key)
    ]


def locations(design: Design) -> dict[Key, str]:
    """Each path or Hub name that the design holds."""
    spelt = design.model_dump(mode="json")
    return {key: _at(spelt, key) for key in _differing(spelt, design.settings())}


def respelt(design: Design, like: Design) -> Design:
    """The design, with the locations that `like` has under the same keys."""
    fields, theirs = design.model_dump(mode="json"), locations(like)
    for key in locations(design).keys() & theirs.keys():
        _at(fields, key[:-1])[key[-1]] = theirs[key]
    return design.model_validate(fields)


def _differing(old: Any, new: Any, grown: bool = False, key: Key = ()) -> Iterator[Key]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for step in old if grown else old | new:
            yield from _differing(old.get(step), new.get(step), grown, (*key, step))
    elif old != new:
        yield key


def _at(value: Any, key: Key) -> Any:
    for step in key:
        value = value[step]
    return value
