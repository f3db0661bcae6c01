"""From a design to the prompts that each model scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.conditions import Prompts, condition_prompts
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.groups import with_groups
from mlxscore.evals.choice.selection import Selection, select
from mlxscore.evals.choice.tables import DROPPED, ITEMS, OTHER
from mlxscore.items import option_orders
from mlxscore.items.text import first_few
from mlxscore.plans import Job, Plan

MAX_PROMPTS = 2_000_000  # for each model; all are held in memory


def plan(design: Design, root: Path) -> Plan:
    selections = {name: select(design, name, root) for name in design.benchmarks}
    _require_few_enough_prompts(design, selections)
    conditions = {
        (benchmark, condition): condition_prompts(design, benchmark, condition, selection)
        for benchmark, selection in selections.items()
        for condition in design.conditions_of(benchmark)
    }
    items = pl.concat(
        [
            _items(design, b, c, selections[b], each.continuations)
            for (b, c), each in conditions.items()
        ],
        how="diagonal_relaxed",
    )
    with_groups(items, design.by)  # refuses an unknown column before any scoring
    notes = [note for each in selections.values() for note in each.notes]
    notes += [note for each in conditions.values() for note in each.notes]
    prompts = {"scores": [each.items for each in conditions.values()]}
    if design.fillers and design.continuation == "letter":
        prompts["content_free"] = [each.content_free for each in conditions.values()]
    return Plan(
        jobs=_jobs(design, prompts),
        inputs=[read for each in selections.values() for read in each.inputs],
        tables={"items": items, **_left_out(selections)},
        notes=list(dict.fromkeys(notes + _unknown_exclusions(selections))),
        examples={", ".join(name): each.items.prompts[0] for name, each in conditions.items()},
    )


def _jobs(design: Design, tables: Mapping[str, Sequence[Prompts]]) -> list[Job]:
    """A model's prompts are one job, so that they share one token tree. Models share the list."""
    prompts = {
        table: [p for part in parts for p in part.prompts] for table, parts in tables.items()
    }
    keys = {table: pl.concat(part.keys for part in parts) for table, parts in tables.items()}
    return [
        Job(
            name=name if table == "scores" else f"{name}, content-free",
            model=model,
            prompts=prompts[table],
            keys=keys[table].select(pl.lit(name).alias("model"), pl.all()),
            table=table,
            dtype=design.dtype,
            chat=design.chat,
        )
        for name, model in design.models.items()
        for table in tables
    ]


def _items(
    design: Design, benchmark: str, condition: str, selection: Selection, continuations: pl.Series
) -> pl.DataFrame:
    rows = selection.scored.filter(language=design.conditions[condition].language).with_columns(
        benchmark=pl.lit(benchmark),
        condition=pl.lit(condition),
        item_id="id",
        choices="options",
        options=pl.col("options").list.len(),
        characters=continuations.list.eval(pl.element().str.len_chars()),
        bytes=continuations.list.eval(pl.element().str.len_bytes()),
    )
    return rows.select(*ITEMS, pl.selectors.starts_with(OTHER)).cast(ITEMS)


def _left_out(selections: Mapping[str, Selection]) -> dict[str, pl.DataFrame]:
    dropped, unpaired = [], []
    for name, selection in selections.items():
        item = {"benchmark": pl.lit(name), "item_id": pl.col("id")}
        dropped.append(selection.dropped.select(**item, reason="reason"))
        unpaired.append(selection.unpaired.select(**item, language="language"))
    return {"dropped": pl.concat(dropped).cast(DROPPED), "unpaired": pl.concat(unpaired)}


def _require_few_enough_prompts(design: Design, selections: Mapping[str, Selection]) -> None:
    total = sum(
        len(option_orders(design.scored_orders, options))
        for name, selection in selections.items()
        for condition in design.conditions_of(name).values()
        for options in selection.scored.filter(language=condition.language)["options"].list.len()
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
