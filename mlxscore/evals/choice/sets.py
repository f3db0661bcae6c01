"""What each ITEMS argument stands for, and which of them make one benchmark."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Sources, by_name, listed
from mlxscore.evals.choice.catalogue import Named, catalogue, find
from mlxscore.runs import MANIFEST

log = logging.getLogger(__name__)

PAIRED = "items"  # the benchmark that the named ITEMS make


@dataclass(frozen=True)
class ItemSet:
    name: str  # of its language, in the design
    source: str
    is_named: bool  # by the user, so as to be paired
    like: Named | None = None  # the benchmark whose layout, prompt and endpoints it has
    published_shots: str | None = None


def benchmarks_of(items: Sources, as_: Sources | None) -> dict[str, list[ItemSet]]:
    """Named items are one benchmark, to be paired, and so are the languages of a published one.

    Each other is a benchmark of its own, since two unrelated files may well share ids.
    """
    sets = _with_likes(list(_read(items)), listed(as_))
    benchmarks = _paired([each for each in sets if each.is_named])
    for each in (each for each in sets if not each.is_named):
        is_language = each.like and each.like.definition.translates and ":" in each.name
        name = each.like.name if each.like and is_language else each.name
        if name in benchmarks and not is_language:
            raise MlxscoreError(f"Two sets of items are called {name!r}. Name each: NAME=ITEMS.")
        benchmarks[name].append(each)
    return dict(pair for name, own in benchmarks.items() for pair in _with_brought(name, own))


def _paired(named: Sequence[ItemSet]) -> dict[str, list[ItemSet]]:
    """Two published benchmarks stay apart. A file of one's own may be a translation of just one."""
    benchmarks = defaultdict(list)
    for each in named:
        name = (each.like.definition.translates or each.like.name) if each.like else PAIRED
        benchmarks[name].append(each)
    if PAIRED in benchmarks and len(benchmarks) == 2:
        return defaultdict(list, {PAIRED: list(named)})
    if len(benchmarks) == 1 and (like := named[0].like):
        return defaultdict(list, {like.name: list(named)})
    return benchmarks


def _read(items: Sources) -> Iterator[ItemSet]:
    entries = [(name, source, _published(source)) for name, source in listed(items)]
    # A published benchmark is called by its name, as a file is by its stem.
    names = by_name(
        [
            source if name is None and not like else {str(like) if name is None else name: source}
            for name, source, like in entries
        ],
        stems=True,
    )
    for called, (name, source, like) in zip(names, entries, strict=True):
        if like:
            hub, shots = like.on_hub()
            yield ItemSet(called, hub, name is not None, like, shots)
        else:
            yield ItemSet(called, source, name is not None)


def _published(source: str) -> Named | None:
    """A file or folder outranks the benchmark of its name, unless it is a run's own folder."""
    if (like := find(source)) and Path(source).exists() and not Path(source, MANIFEST).exists():
        log.warning(
            "%s is read as the local path, and not as the benchmark of that name. For the "
            "benchmark's prompt, add --as %s.",
            source,
            like.name,
        )
        return None
    if not like and re.fullmatch(r"[\w:-]{1,40}", source) and not Path(source).exists():
        raise MlxscoreError(
            f"There is no file, folder or benchmark {source}. `mlxscore benchmarks` lists the "
            "benchmarks, `perplexity` scores plain text, and `lm-eval` runs any other task."
        )
    return like


def _with_likes(sets: list[ItemSet], given: Sequence[tuple[str | None, str]]) -> list[ItemSet]:
    """`--as` without a name serves all files, or else there is one for each, in their order."""
    files = [each.name for each in sets if not each.like]
    written = {name: benchmark for name, benchmark in given if name is not None}
    unnamed = [benchmark for name, benchmark in given if name is None]
    rest = [name for name in files if name not in written]
    if given and not files:
        raise MlxscoreError(
            "--as is for files, and these ITEMS are named benchmarks. Leave it out."
        )
    if written.keys() - files or (unnamed and not (rest and len(unnamed) in (1, len(rest)))):
        raise MlxscoreError(
            "Say which file each --as is for: give one for each file, in their order, or write "
            f"--as NAME=BENCHMARK for any of {', '.join(files)}."
        )
    written |= dict(zip(rest, unnamed * len(rest), strict=False))
    likes = {name: _required(benchmark) for name, benchmark in written.items()}
    # The stem of a published file, such as `test-00000-of-00001`, tells nothing.
    taken = Counter([like.name for like in likes.values()])
    taken.update(
        each.like.name if each.like else each.name for each in sets if each.name not in likes
    )
    renamed = []
    for each in sets:
        like = likes.get(each.name)
        is_alone = like and taken[like.name] == 1 and not each.is_named
        name = like.name if like and is_alone else each.name
        if like:
            source, shots = like.in_copy(each.source)
            each = ItemSet(name, source, each.is_named, like, shots)
        renamed.append(each)
    return renamed


def _required(benchmark: str) -> Named:
    if not (like := find(benchmark)):
        raise MlxscoreError(
            f"There is no benchmark {benchmark!r}. Use one of: {', '.join(catalogue())}."
        )
    return like


def _with_brought(name: str, sets: list[ItemSet]) -> Iterator[tuple[str, list[ItemSet]]]:
    """TruthfulQA's file holds a second benchmark, MC2."""
    yield name, sets
    like = sets[0].like
    if like and all(each.like == like for each in sets):
        for other in like.definition.brings:
            suffix = other.removeprefix(like.name)
            yield (
                name + suffix,
                [replace(each, name=each.name + suffix, like=Named(other, None)) for each in sets],
            )
