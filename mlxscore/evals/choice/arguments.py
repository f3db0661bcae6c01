"""From the arguments of `mlxscore score` to its design."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Sources, by_name, listed, several
from mlxscore.evals.choice.design import Benchmark, Design, Model
from mlxscore.evals.choice.sets import ItemSet, benchmarks_of
from mlxscore.evals.choice.wordings import templates_and_conditions
from mlxscore.items import AnswerFormat, Continuation, Orders
from mlxscore.plans import Dtype
from mlxscore.requests import Bos


def design_from(
    models: Sources,
    items: Sources,
    *,
    as_: Sources | None = None,
    orders: Orders = "cyclic",
    continuation: Continuation | None = None,
    template: Sources | None = None,
    labels: str | Sequence[str] | None = None,
    chat: bool = False,
    chat_for: Sequence[str] = (),
    system: str | None = None,
    system_for: Sources | None = None,
    adapters: Sources | None = None,
    bos: Bos = "tokenizer",
    shots: int = 0,
    shots_from: Sources | None = None,
    shots_as: Literal["turns", "text"] | None = None,
    limit: int | None = None,
    audit: bool = False,
    exclude: Sequence[str] = (),
    by: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    answer_format: AnswerFormat | None = None,
    dtype: Dtype = "float32",
) -> Design:
    if not (listed(models) and listed(items)):
        raise MlxscoreError("Give at least one model and one file of items.")
    if shots_as not in ("turns", "text", None):
        raise MlxscoreError(f"shots_as is {shots_as!r}. Write 'turns' or 'text'.")
    groups = benchmarks_of(items, as_)
    examples = _shot_sources(shots_from, shots, [s for sets in groups.values() for s in sets])
    benchmarks = {}
    for name, sets in groups.items():
        published = _published_settings(sets, continuation)
        benchmarks[name] = Benchmark(
            sources={each.name: each.source for each in sets},
            shots_from={each.name: examples[each.name] for each in sets if each.name in examples},
            columns=dict(columns or {}),
            answer_format=answer_format,
            limit=limit,
            audit=audit or not published,
            turns=shots_as == "turns" if shots_as else bool(published),
            **published,
        )
    labels = labels.split(",") if isinstance(labels, str) else labels or ()
    templates, conditions = templates_and_conditions(
        groups, template, tuple(str(label).strip() for label in labels), continuation
    )
    return Design(
        models=_models(models, adapters, several(chat_for), system, system_for, bos),
        dtype=dtype,
        benchmarks=benchmarks,
        templates=templates,
        conditions=conditions,
        orders=orders,
        continuation=continuation or "letter",
        chat=chat,
        shots=shots,
        exclude=several(exclude),
        by=several(by),
    )


def _published_settings(
    sets: Sequence[ItemSet], continuation: Continuation | None
) -> dict[str, Any]:
    """The keys of a `Benchmark` that a named one sets. Paired files follow the first such."""
    likes = {each.name: each.like for each in sets if each.like}
    if not likes:
        return {}
    first = next(iter(likes.values())).definition
    is_as_published = continuation in (None, first.continuation)
    return {
        "layouts": {name: like.name for name, like in likes.items()},
        "continuation": continuation or first.continuation,
        "endpoints": first.endpoints if is_as_published else (),
        "shots": first.shots,
        "draw": first.draw,
    }


def _models(
    models: Sources,
    adapters: Sources | None,
    chat_for: Sequence[str],
    system: str | None,
    system_for: Sources | None,
    bos: Bos,
) -> dict[str, Model]:
    """An adapter under a model's name is that model's. Any other is one more, on the first."""
    paths, tuned = by_name(models), by_name(adapters)
    added = [name for name in tuned if name not in paths]
    if added and len(paths) > 1:
        raise MlxscoreError(
            f"Say which model the adapter {added[0]} is for: write -m {added[0]}=MODEL and "
            f"--adapter {added[0]}={tuned[added[0]]}."
        )
    paths |= dict.fromkeys(added, next(iter(paths.values())))
    systems = dict(listed(system_for))
    for option, names in (("--chat-for", chat_for), ("--system-for", systems)):
        if unknown := [name for name in names if name not in paths]:
            raise MlxscoreError(
                f"{option} must name a model, and {unknown[0] or 'no name'!r} is none. The models "
                f"are {', '.join(paths)}."
            )
    return {
        name: Model(
            path=path,
            bos=bos,
            adapter=tuned.get(name),
            chat=name in chat_for or None,
            system=systems.get(name, system),
        )
        for name, path in paths.items()
    }


def _shot_sources(
    shots_from: Sources | None, shots: int, sets: Sequence[ItemSet]
) -> dict[str, str]:
    """By language. An unnamed source is for the one set of items that has no other."""
    given = listed(shots_from)
    if given and not shots:
        raise MlxscoreError("--shots-from has no effect without --shots. Add --shots N.")
    names = [each.name for each in sets if not (each.like and each.like.definition.shots == 0)]
    named = {name: source for name, source in given if name is not None}
    unnamed = [source for name, source in given if name is None]
    rest = [name for name in names if name not in named]
    if named.keys() - names or (unnamed and not len(unnamed) == len(rest) == 1):
        raise MlxscoreError(
            "Say which items each --shots-from is for, so that none get shots in another language: "
            f"write --shots-from NAME=ITEMS for each of {', '.join(names)}."
        )
    published = {each.name: each.published_shots for each in sets if shots and each.published_shots}
    return published | named | dict(zip(rest, unnamed, strict=False))
