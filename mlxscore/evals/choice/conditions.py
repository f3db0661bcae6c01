"""The prompts of one condition on one benchmark, with the keys of their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import mode
from typing import Any

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.design import Design, Rendering
from mlxscore.evals.choice.selection import Selection
from mlxscore.evals.choice.tables import CONTENT_FREE_KEYS, SCORE_KEYS
from mlxscore.items import Orders, option_orders
from mlxscore.items.prompts import (
    Item,
    Template,
    Text,
    build_header,
    build_prompt,
    content_free_item,
)
from mlxscore.items.shots import choose_shots
from mlxscore.items.text import counted
from mlxscore.requests import Prompt


@dataclass(frozen=True)
class Prompts:
    prompts: Sequence[Prompt]
    keys: pl.DataFrame  # a row per continuation, without the model


@dataclass(frozen=True)
class ConditionPrompts:
    items: Prompts
    content_free: Prompts
    continuations: pl.Series  # of each item, in the stored order
    notes: Sequence[str]


# The templates and languages in which a condition shows an item. The last is the one asked.
Views = Sequence[tuple[Template, str]]


def condition_prompts(
    design: Design, benchmark: str, condition: str, selection: Selection
) -> ConditionPrompts:
    views = [_view(design, rendering) for rendering in design.conditions[condition].renderings]
    template, language = views[-1]
    scored = selection.scored
    asked = scored.filter(language=language)
    items = {each: _items_by_id(scored.filter(language=each)) for _, each in views}
    headers, notes = _headers(views, asked, selection, design.shots)
    has_passage = (asked["passage"] != "").any()
    if has_passage and not template.shows_passage:
        notes.append(f"{condition} hides the items' passages: its template has no {{passage}}.")

    where = condition if len(design.benchmarks) == 1 else f"{benchmark}, {condition}"
    prefix = "" if len(design.benchmarks) == 1 else f"{benchmark}:"
    prompts = []
    for item_id, item in items[language].items():
        shown = [(view, items[each][item_id]) for view, each in views]
        for number, order in enumerate(option_orders(design.scored_orders, len(item.options))):
            name = f"item {item_id} ({where}, order {number})"
            prompts.append(build_prompt(name, headers[item_id], shown, order, prefix + item_id))

    # The prior is measured after the shots that most items follow.
    header = mode(headers.values())
    counts = asked["options"].list.len().unique().sort().to_list()
    blanks = [(count, filler) for count in counts for filler in design.fillers]
    content_free = [
        build_prompt(
            f"the content-free prompt {filler!r} ({where})",
            header,
            [(view, content_free_item(filler, count, has_passage)) for view, _ in views],
            tuple(range(count)),
        )
        for count, filler in blanks
    ]
    content_free_keys = pl.DataFrame(
        [(benchmark, condition, n, filler, slot) for n, filler in blanks for slot in range(n)],
        schema=CONTENT_FREE_KEYS.to_frame().drop("model").schema,
        orient="row",
    )
    keys = _slots(asked, counts, design.scored_orders).with_columns(
        benchmark=pl.lit(benchmark), condition=pl.lit(condition)
    )
    return ConditionPrompts(
        Prompts(prompts, keys.select(SCORE_KEYS.names()[1:])),
        Prompts(content_free, content_free_keys),
        pl.Series([template.answers(item) for item in items[language].values()]),
        [f"{benchmark}: {note}" for note in notes],
    )


def _view(design: Design, rendering: Rendering) -> tuple[Template, str]:
    written = design.templates[rendering.template]
    return Template(written.prompt, written.option, design.continuation), rendering.language


def _item(row: Mapping[str, Any]) -> Item:
    return Item(row["passage"] or None, row["question"], row["options"], row["gold"])


def _items_by_id(rows: pl.DataFrame) -> dict[str, Item]:
    return {row["id"]: _item(row) for row in rows.iter_rows(named=True)}


def _slots(asked: pl.DataFrame, counts: Sequence[int], orders: Orders) -> pl.DataFrame:
    slots = pl.DataFrame(
        [
            (count, number, slot, option)
            for count in counts
            for number, order in enumerate(option_orders(orders, count))
            for slot, option in enumerate(order)
        ],
        schema=dict.fromkeys(("count", "order", "slot", "option"), pl.Int32),
        orient="row",
    )
    items = asked.select("gold", item_id="id", count=pl.col("options").list.len().cast(pl.Int32))
    return items.join(slots, on="count", maintain_order="left_right")


def _headers(
    views: Views, asked: pl.DataFrame, selection: Selection, shots: int
) -> tuple[dict[str, Text], list[str]]:
    """The solved examples before each item, by its id."""
    if not shots:
        return dict.fromkeys(asked["id"], Text("")), []
    pools = [selection.spare[language] for _, language in views]
    pool = pools[-1]
    if not all(
        each["key"].equals(pool["key"]) and each["gold"].equals(pool["gold"]) for each in pools
    ):
        raise MlxscoreError(
            f"An assisted condition shows each shot in {views[0][1]} and {views[-1][1]}, but their "
            "shots_from files do not hold the same examples in the same order. Make them alike."
        )

    @cache
    def header(rows: tuple[int, ...]) -> Text:
        return build_header(
            [
                (view, _item(each.row(row, named=True)))
                for (view, _), each in zip(views, pools, strict=True)
            ]
            for row in rows
        )

    chosen = choose_shots(asked, pool, selection.pairs, shots)
    last_subjects = pool["subject"].gather([rows[-1] for rows in chosen.values()])
    notes = []
    if (mixed := int((last_subjects != asked["subject"]).sum())) and (pool["subject"] != "").any():
        notes.append(f"other subjects fill up the shots of {counted(mixed, 'item')}.")
    return {item_id: header(rows) for item_id, rows in chosen.items()}, notes
