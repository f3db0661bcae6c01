"""From a design to the prompts that each model scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items import option_orders
from mlxscore.items.text import first_few
from mlxscore.plans import Input, Job, Plan
from mlxscore.storage import json_digest
from mlxscore.studies.option_order.conditions import Prompts, condition_prompts
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.published import read_published
from mlxscore.studies.option_order.selection import Selection, select
from mlxscore.studies.option_order.tables import DROPPED, ITEMS

MAX_PROMPTS = 2_000_000  # for each model; all are held in memory


def plan(design: Design, root: Path) -> Plan:
    selections = {name: select(design, name, root) for name in design.benchmarks}
    items = _items(design, selections)
    _require_few_enough_prompts(design, items)
    conditions = {
        f"{benchmark}, {condition}": condition_prompts(design, benchmark, condition, selection)
        for benchmark, selection in selections.items()
        for condition in design.conditions_of(benchmark)
    }

    inputs = [read for each in selections.values() for read in each.inputs]
    notes = [note for each in selections.values() for note in each.notes]
    notes += [note for each in conditions.values() for note in each.notes]
    notes += _unknown_exclusions(selections)
    tables = {"items": items, **_left_out(selections)}
    published, published_notes = read_published(design, root)
    if not published.is_empty():
        tables["published"] = published
        inputs.append(Input("published scores", "published scores", json_digest(published.rows())))
    prompts = {"scores": [each.items for each in conditions.values()]}
    if design.fillers and design.continuation == "letter":
        prompts["content_free"] = [each.content_free for each in conditions.values()]
    return Plan(
        jobs=_jobs(design, prompts),
        inputs=inputs,
        tables=tables,
        notes=list(dict.fromkeys(notes + published_notes)),
        examples={name: each.items.prompts[0] for name, each in conditions.items()},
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


def _items(design: Design, selections: Mapping[str, Selection]) -> pl.DataFrame:
    frames = [
        selection.scored.filter(language=condition.language).select(
            benchmark=pl.lit(benchmark),
            condition=pl.lit(name),
            item_id="id",
            cluster="cluster",
            options=pl.col("options").list.len(),
            position_dependent="position_dependent",
        )
        for benchmark, selection in selections.items()
        for name, condition in design.conditions_of(benchmark).items()
    ]
    return pl.concat(frames).cast(ITEMS)


def _left_out(selections: Mapping[str, Selection]) -> dict[str, pl.DataFrame]:
    dropped, unpaired = [], []
    for name, selection in selections.items():
        item = {"benchmark": pl.lit(name), "item_id": pl.col("id")}
        dropped.append(selection.dropped.select(**item, reason="reason"))
        unpaired.append(selection.unpaired.select(**item, language="language"))
    return {"dropped": pl.concat(dropped).cast(DROPPED), "unpaired": pl.concat(unpaired)}


def _require_few_enough_prompts(design: Design, items: pl.DataFrame) -> None:
    total = sum(
        count * len(option_orders(design.scored_orders, options))
        for options, count in items["options"].value_counts().rows()
    )
    if total > MAX_PROMPTS:
        raise MlxscoreError(
            f"This makes {total:,} prompts for each model, and the limit is {MAX_PROMPTS:,}. "
            "Score fewer orders, or a sample (--limit, or `sample` in a design)."
        )


def _unknown_exclusions(selections: Mapping[str, Selection]) -> list[str]:
    """Benchmarks may share a list, so an id is unknown only if none of them has it."""
    known = pl.concat(rows["id"] for s in selections.values() for rows in (s.pairs, s.unpaired))
    unknown = sorted({i for s in selections.values() for i in s.exclusions} - set(known))
    return [f"The exclusions name {first_few(unknown)}, which no benchmark has."] if unknown else []
