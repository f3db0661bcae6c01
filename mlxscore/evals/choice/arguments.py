"""From the arguments of `mlxscore score` to its design."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Sources, by_name, listed, several
from mlxscore.evals.choice.design import ENGLISH, Benchmark, Condition, Design, Template
from mlxscore.items import AnswerFormat, Continuation, Orders, read_text
from mlxscore.plans import Bos, Dtype, ModelSpec

NAMED_BENCHMARK = "items"


def design_from(
    models: Sources,
    items: Sources,
    *,
    orders: Orders = "cyclic",
    continuation: Continuation = "letter",
    template: str | Path | None = None,
    chat: bool = False,
    bos: Bos = "tokenizer",
    shots: int = 0,
    shots_from: Sources | None = None,
    limit: int | None = None,
    exclude: Sequence[str] = (),
    by: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    answer_format: AnswerFormat | None = None,
    dtype: Dtype = "float32",
) -> Design:
    """Named items are the conditions of one benchmark, to be paired.

    Each unnamed one is a benchmark of its own, since two unrelated files may well share ids.
    """
    if not (listed(models) and listed(items)):
        raise MlxscoreError("Give at least one model and one file of items.")
    named = {name: source for name, source in listed(items) if name is not None}
    conditions = by_name(items, stems=True)
    groups = {name: {name: source} for name, source in conditions.items() if name not in named}
    if named:
        if NAMED_BENCHMARK in groups:
            raise MlxscoreError("Two sets of items are called 'items'. Name each: NAME=ITEMS.")
        groups = {NAMED_BENCHMARK: named, **groups}
    examples = _shot_sources(shots_from, shots, list(conditions))
    return Design(
        models={name: ModelSpec(path=path, bos=bos) for name, path in by_name(models).items()},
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
        conditions={
            name: Condition(language=name, template="default")
            for sources in groups.values()
            for name in sources
        },
        orders=orders,
        continuation=continuation,
        chat=chat,
        shots=shots,
        exclude=several(exclude),
        by=several(by),
    )


def _shot_sources(shots_from: Sources | None, shots: int, conditions: list[str]) -> dict[str, str]:
    """By condition. An unnamed source is for the one condition that has no named one."""
    given = listed(shots_from)
    if given and not shots:
        raise MlxscoreError("--shots-from has no effect without --shots. Add --shots N.")
    named = {name: source for name, source in given if name is not None}
    unnamed = [source for name, source in given if name is None]
    rest = [name for name in conditions if name not in named]
    if named.keys() - conditions or (unnamed and not len(unnamed) == len(rest) == 1):
        raise MlxscoreError(
            "Say which items each --shots-from is for, so that none get shots in another language: "
            f"write --shots-from NAME=ITEMS for each of {', '.join(conditions)}."
        )
    return named | dict(zip(rest, unnamed, strict=False))


def _read_template(path: Path) -> Template:
    # Editors end a file with a newline, which would come between the cue and the answer.
    return Template(prompt=read_text(path).removesuffix("\n"))
