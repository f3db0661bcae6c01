"""The small design that `mlxscore score` builds from its arguments."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.items import AnswerFormat, Continuation, Orders, read_text
from mlxscore.items.sources import short_names
from mlxscore.plans import Dtype
from mlxscore.studies.option_order.design import (
    ENGLISH,
    Benchmark,
    Condition,
    Design,
    Model,
    Template,
)

_NAMED = re.compile(r"([\w.-]+)=(.+)", re.DOTALL)
_NAMED_BENCHMARK = "items"


def quick_design(
    models: Sequence[str],
    items: Sequence[str],
    *,
    orders: Orders = "cyclic",
    continuation: Continuation = "letter",
    template: str | Path | None = None,
    chat: bool = False,
    shots: int = 0,
    shots_from: str | Sequence[str] | None = None,
    limit: int | None = None,
    columns: Mapping[str, str] | None = None,
    answer_format: AnswerFormat | None = None,
    dtype: Dtype = "float32",
) -> Design:
    """A design without decisions. `items` and `shots_from` hold `[NAME=]ITEMS`.

    Named items are the conditions of one benchmark, to be paired. Each unnamed one is a benchmark
    of its own, since two unrelated files may well share ids. `template` is a text file.
    """
    named, unnamed = _split_named(items)
    groups = {name: {name: source} for name, source in short_names(unnamed, stems=True).items()}
    if clash := groups.keys() & ({_NAMED_BENCHMARK, *named} if named else set()):
        raise MlxscoreError(f"Two sets of items are called {min(clash)!r}. Name each: NAME=ITEMS.")
    if named:
        groups = {_NAMED_BENCHMARK: named, **groups}
    conditions = [name for sources in groups.values() for name in sources]
    examples = _shot_sources(shots_from, shots, conditions)
    return Design(
        models={name: Model(path=path) for name, path in short_names(models).items()},
        dtype=dtype,
        benchmarks={
            name: Benchmark(
                sources=sources,
                shots_from={key: examples[key] for key in sources if key in examples},
                columns=dict(columns or {}),
                answer_format=answer_format,
                limit=limit,
            )
            for name, sources in groups.items()
        },
        templates={"default": _read_template(Path(template)) if template else ENGLISH},
        conditions={name: Condition(language=name, template="default") for name in conditions},
        orders=orders,
        continuation=continuation,
        chat=chat,
        shots=shots,
        fillers=(),
    )


def _split_named(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    named: dict[str, str] = {}
    unnamed = []
    for argument in arguments:
        match = _NAMED.fullmatch(argument)
        if not match or Path(argument).exists():
            unnamed.append(argument)
        elif match[1] in named:
            raise MlxscoreError(f"The name {match[1]!r} is given twice. Give each its own.")
        else:
            named[match[1]] = match[2]
    return named, unnamed


def _shot_sources(
    shots_from: str | Sequence[str] | None, shots: int, conditions: Sequence[str]
) -> dict[str, str]:
    """By condition. An unnamed source serves every condition that has no named one."""
    named, unnamed = _split_named([shots_from] if isinstance(shots_from, str) else shots_from or [])
    if (named or unnamed) and not shots:
        raise MlxscoreError("--shots-from has no effect without --shots. Add --shots N.")
    if len(unnamed) > 1 or named.keys() - conditions:
        raise MlxscoreError(
            "--shots-from takes one ITEMS for all conditions, or NAME=ITEMS with NAME among: "
            f"{', '.join(conditions)}."
        )
    return {name: source for source in unnamed for name in conditions} | named


def _read_template(path: Path) -> Template:
    # Editors end a file with a newline, which would come between the cue and the answer.
    return Template(prompt=read_text(path).removesuffix("\n"))
