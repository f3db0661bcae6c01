"""How a design shows an item: in which templates and languages, and how framed for a model."""

from typing import NamedTuple

import polars as pl

from mlxscore.evals.choice.design import Design
from mlxscore.items import option_orders
from mlxscore.items.prompts import Framing, Shot, build_opening, build_prompts
from mlxscore.items.rows import items_in
from mlxscore.items.templates import Template, Text
from mlxscore.requests import Prompt


class View(NamedTuple):
    template: Template
    language: str


def views_of(design: Design, benchmark: str, condition: str) -> list[View]:
    """The last is the one asked."""
    continuation = design.continuation_of(benchmark)
    views = []
    for rendering in design.conditions_of(benchmark)[condition].renderings:
        written = design.templates[rendering.template]
        blank = written.blank if continuation == "text" else None
        template = Template(written.prompt, written.option, continuation, written.labels, blank)
        views.append(View(template, rendering.language))
    return views


def framing_of(design: Design, model: str, benchmark: str) -> Framing:
    each, system = design.benchmarks[benchmark], design.models[model].system
    return Framing(design.chat_of(model), system, each.turns, moves_spaces=bool(each.layouts))


def stored_prompts(
    design: Design, items: pl.DataFrame, cell: tuple[str, str, str], item_id: str, order: int = 0
) -> list[Prompt]:
    """What the cell (model, benchmark, condition) was asked about an item, from the table "items".

    That is one prompt, or one for each option where the question has a blank. Runs of format 1
    stored no shots, and a language that only assists is not stored: both are then missing.
    """
    model, benchmark, condition = cell
    rows = items.filter(benchmark=benchmark, item_id=item_id)
    rows = rows.with_columns(id="item_id", options="choices", gold=0)
    by_language = {each.language: name for name, each in design.conditions_of(benchmark).items()}
    shown = [
        (template, item)
        for template, language in views_of(design, benchmark, condition)
        for item in items_in(
            rows.filter(condition=by_language.get(language, "")), template, "The stored items"
        )
    ]
    template, item = shown[-1]
    texts = rows.filter(condition=condition).row(0, named=True).get("shots") or []
    shots = list(map(Shot, map(Text, texts[::2]), texts[1::2]))
    framing = framing_of(design, model, benchmark)
    opening = build_opening(template.header(item), shots, template.space, framing)
    orders = [option_orders(design.orders_of(benchmark), len(item.options))[order]]
    return list(build_prompts([f"item {item_id}"], opening, shown, orders, item_id))
