"""From a design to the prompts that each model scores."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.conditions import Asked
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.groups import with_groups
from mlxscore.evals.choice.selection import Selection, select
from mlxscore.evals.choice.tables import DROPPED, ITEMS
from mlxscore.items import option_orders
from mlxscore.items.rows import OTHER
from mlxscore.items.text import first_few
from mlxscore.plans import Job, ModelSpec, Plan, loaded_dtype
from mlxscore.requests import Prompt

MAX_PROMPTS = 2_000_000  # for each model; all are held in memory


def plan(design: Design, root: Path) -> Plan:
    selections = {name: select(design, name, root) for name in design.benchmarks}
    conditions = [
        Asked(design, benchmark, condition, selection)
        for benchmark, selection in selections.items()
        for condition in design.conditions_of(benchmark)
    ]
    _require_few_enough_prompts(design, conditions)
    items = pl.concat(map(_items, conditions), how="diagonal_relaxed")
    groups = with_groups(items, design.by)["group"]  # refuses an unknown column before scoring
    notes = [note for each in selections.values() for note in each.notes]
    notes += [note for each in conditions for note in each.notes()]
    if design.by and not groups.count():
        notes.append(f"No item has any {' or '.join(design.by)}, so there are no groups.")
    first = next(iter(design.models))
    return Plan(
        jobs=list(_jobs(design, conditions)),
        inputs=[read for each in selections.values() for read in each.inputs],
        tables={"items": items, **_left_out(selections)},
        notes=list(dict.fromkeys(notes + _unknown_exclusions(selections))),
        examples={c.name: next(c.prompts(first)) for c in conditions},
    )


def _jobs(design: Design, conditions: Sequence[Asked]) -> Iterator[Job]:
    """A model's prompts are one job, so that they share one token tree."""
    keys = {"scores": pl.concat(each.keys() for each in conditions)}
    lettered = [each for each in conditions if design.continuation_of(each.benchmark) == "letter"]
    if design.fillers and lettered:
        keys["content_free"] = pl.concat(each.content_free_keys() for each in lettered)
    # Models that are addressed alike share one list, and so are encoded and hashed once.
    prompts: dict[tuple[bool, str | None], dict[str, list[Prompt]]] = {}
    for name, model in design.models.items():
        if (address := (design.chat_of(name), model.system)) not in prompts:
            prompts[address] = {
                "scores": [p for each in conditions for p in each.prompts(name)],
                "content_free": [p for each in lettered for p in each.content_free_prompts(name)],
            }
        for table in keys:
            yield Job(
                name=name if table == "scores" else f"{name}, content-free",
                model=ModelSpec(**{key: getattr(model, key) for key in ModelSpec.model_fields}),
                prompts=prompts[address][table],
                keys=keys[table].select(pl.lit(name).alias("model"), pl.all()),
                table=table,
                adapter=model.adapter,
                # The few content-free scores bear on every calibrated prediction, so stay exact.
                dtype=design.dtype if table == "scores" else loaded_dtype(design.dtype),
                chat=design.chat_of(name),
            )


def _items(asked: Asked) -> pl.DataFrame:
    continuations = asked.continuations()
    rows = asked.rows.with_columns(
        benchmark=pl.lit(asked.benchmark),
        condition=pl.lit(asked.condition),
        item_id="id",
        choices="options",
        options=pl.col("options").list.len(),
        characters=continuations.list.eval(pl.element().str.len_chars()),
        bytes=continuations.list.eval(pl.element().str.len_bytes()),
        true_options=asked.rows.get_column("true_options", default=None),
        shots=asked.shots(),
    )
    return rows.select(*ITEMS, pl.selectors.starts_with(OTHER)).cast(ITEMS)


def _left_out(selections: Mapping[str, Selection]) -> dict[str, pl.DataFrame]:
    dropped, unpaired = [], []
    for name, selection in selections.items():
        item = {"benchmark": pl.lit(name), "item_id": pl.col("id")}
        dropped.append(selection.dropped.select(**item, reason="reason"))
        unpaired.append(selection.unpaired.select(**item, language="language"))
    return {"dropped": pl.concat(dropped).cast(DROPPED), "unpaired": pl.concat(unpaired)}


def _require_few_enough_prompts(design: Design, conditions: Sequence[Asked]) -> None:
    total = sum(
        len(option_orders(design.orders_of(each.benchmark), options)) * items
        for each in conditions
        for options, items in each.rows["options"].list.len().value_counts().rows()
    )
    if total > MAX_PROMPTS:
        raise MlxscoreError(
            f"This makes {total:,} prompts for each model, and the limit is {MAX_PROMPTS:,}. "
            "Score fewer orders, or a sample (--limit, or `sample` in a design)."
        )


def _unknown_exclusions(selections: Mapping[str, Selection]) -> list[str]:
    """Benchmarks may share a list, so an id is unknown only if none of them has it."""
    known = pl.concat(rows["id"] for s in selections.values() for rows in (s.pairs, s.unpaired))
    named = {i for s in selections.values() for i in s.exclusions} - set(known)
    unknown = sorted(i for i in named if i.partition(":")[0] not in selections)
    return [f"The exclusions name {first_few(unknown)}, which no benchmark has."] if unknown else []
