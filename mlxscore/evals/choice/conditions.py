"""The prompts of one condition on one benchmark, with the keys of their scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain
from statistics import mode

import numpy as np
import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.selection import Selection
from mlxscore.evals.choice.tables import CONTENT_FREE_KEYS, SCORE_KEYS
from mlxscore.evals.choice.views import View, framing_of, views_of
from mlxscore.items import option_orders
from mlxscore.items.prompts import Opening, Shot, build_opening, build_prompts, build_shot
from mlxscore.items.rows import items_in
from mlxscore.items.shots import choose_shots
from mlxscore.items.templates import Item, Template, Text
from mlxscore.items.text import counted
from mlxscore.requests import Prompt


@dataclass(frozen=True)
class Asked:
    """A benchmark's items as one condition asks them."""

    design: Design
    benchmark: str
    condition: str
    selection: Selection

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys([self.benchmark, self.condition]))

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.selection.scored.filter(language=self._views[-1].language)

    def prompts(self, model: str) -> Iterator[Prompt]:
        prefix = "" if len(self.design.benchmarks) == 1 else f"{self.benchmark}:"
        opening = cache(lambda header, shots: self._opening(model, header, shots))
        templates, scored = (
            [view.template for view in self._views],
            self.design.orders_of(self.benchmark),
        )
        for item_id, shots, items in zip(self.rows["id"], self._chosen, self._items(), strict=True):
            before = self._template.header(items[-1]), shots
            orders = option_orders(scored, len(items[-1].options))
            names = [f"item {item_id} ({self._where}, order {n})" for n in range(len(orders))]
            shown = list(zip(templates, items, strict=True))
            yield from build_prompts(names, opening(*before), shown, orders, prefix + item_id)

    def keys(self) -> pl.DataFrame:
        """A row per continuation of `prompts`, without the model."""
        slots = pl.DataFrame(
            [
                (count, number, slot, option)
                for count in self._counts
                for number, order in enumerate(
                    option_orders(self.design.orders_of(self.benchmark), count)
                )
                for slot, option in enumerate(order)
            ],
            schema=dict.fromkeys(("count", "order", "slot", "option"), pl.Int32),
            orient="row",
        )
        count = pl.col("options").list.len().cast(pl.Int32)
        items = self.rows.select("gold", item_id="id", count=count)
        # Added last, a constant column is stored once.
        cell = {"benchmark": pl.lit(self.benchmark), "condition": pl.lit(self.condition)}
        keys = items.join(slots, on="count", maintain_order="left_right").with_columns(**cell)
        return keys.select(SCORE_KEYS.names()[1:])

    def content_free_prompts(self, model: str) -> Iterator[Prompt]:
        """The prior is measured after the header and shots that most items follow."""
        if not self._fillings:
            return
        headers = (self._template.header(items[-1]) for items in self._items())
        opening = self._opening(model, *mode(zip(headers, self._chosen, strict=True)))
        lacking = set() if self._has_passage else {"passage"}
        for count, filler in self._fillings:
            shown = [
                (
                    template,
                    Item(dict.fromkeys(template.fields - lacking, filler), [filler] * count, 0),
                )
                for template, _ in self._views
            ]
            name = f"the content-free prompt {filler!r} ({self._where})"
            yield from build_prompts([name], opening, shown, [tuple(range(count))])

    def content_free_keys(self) -> pl.DataFrame:
        cell = self.benchmark, self.condition
        return pl.DataFrame(
            [(*cell, n, filler, slot) for n, filler in self._fillings for slot in range(n)],
            schema=CONTENT_FREE_KEYS.to_frame().drop("model").schema,
            orient="row",
        )

    def continuations(self) -> pl.Series:
        """Of each item, in the stored order."""
        texts = [text for items in self._items() for text in self._template.answers(items[-1])]
        return _in_lists(pl.Series(texts), self.rows["options"].list.len())

    def shots(self) -> pl.Series | None:
        """Of each item, as the table "items" holds them."""
        if not self._shots:
            return None
        texts = {row: [shot.question.text, shot.answer] for row, shot in self._shots.items()}
        places = {row: 2 * place for place, row in enumerate(texts)}
        # Gathered, so that items share the bytes of their shots.
        flat = pl.Series([text for pair in texts.values() for text in pair], dtype=pl.String)
        wanted = [places[row] + half for rows in self._chosen for row in rows for half in (0, 1)]
        return _in_lists(flat.gather(wanted), pl.Series([2 * len(rows) for rows in self._chosen]))

    def notes(self) -> Iterator[str]:
        if not self._template.space:
            yield (
                f"The template of {self.name} ends in {self._template.prompt[-12:]!r}, so no space "
                "is put before an answer. If that whitespace is a slip, delete it."
            )
        if self._has_passage and "passage" not in self._template.fields:
            yield (
                f"{self.benchmark}: {self.condition} hides the items' passages: its template has "
                "no {passage}."
            )
        if self._shots and self.selection.draws[self._views[-1].language] == "subject":
            subjects = self._pools[-1]["subject"]
            last = subjects.gather([rows[-1] for rows in self._chosen])
            if (mixed := int((last != self.rows["subject"]).sum())) and (subjects != "").any():
                shots = f"the shots of {counted(mixed, 'item')}"
                yield f"{self.benchmark}: other subjects fill up {shots}."

    @cached_property
    def _views(self) -> list[View]:
        return views_of(self.design, self.benchmark, self.condition)

    @property
    def _template(self) -> Template:
        return self._views[-1].template

    @cached_property
    def _where(self) -> str:
        return self.condition if len(self.design.benchmarks) == 1 else self.name

    @cached_property
    def _has_passage(self) -> bool:
        return bool((self.rows["passage"] != "").any())

    @cached_property
    def _counts(self) -> list[int]:
        return self.rows["options"].list.len().unique().sort().to_list()

    @property
    def _fillings(self) -> list[tuple[int, str]]:
        return [(count, filler) for count in self._counts for filler in self.design.fillers]

    def _items(self) -> Iterator[tuple[Item, ...]]:
        """Each row in each view. Made a slice at a time, as Python's copy of them is large."""
        ids, scored, by_view = self.rows.select("id"), self.selection.scored, []
        for template, language in self._views:
            rows = ids.join(scored.filter(language=language), on="id", maintain_order="left")
            read = partial(items_in, template=template, whose=f"The items of {language}")
            by_view.append(chain.from_iterable(map(read, rows.iter_slices(2048))))
        return zip(*by_view, strict=True)

    def _opening(self, model: str, header: Text, rows: Sequence[int]) -> Opening:
        framing = framing_of(self.design, model, self.benchmark)
        shots = [self._shots[row] for row in rows]
        return build_opening(header, shots, self._template.space, framing)

    @cached_property
    def _pools(self) -> list[pl.DataFrame]:
        pools = [self.selection.spare[language] for _, language in self._views]
        if not all(each["key", "gold"].equals(pools[-1]["key", "gold"]) for each in pools):
            raise MlxscoreError(
                f"An assisted condition shows each shot in {self._views[0].language} and "
                f"{self._views[-1].language}, but their shots_from files do not hold the same "
                "examples in the same order. Make them alike."
            )
        return pools

    @cached_property
    def _chosen(self) -> list[tuple[int, ...]]:
        """Each item's shots, as rows of the pools."""
        if not (count := self.design.shots_of(self.benchmark)):
            return [()] * self.rows.height
        draw = self.selection.draws[self._views[-1].language]
        chosen = choose_shots(self.rows, self._pools[-1], self.selection.pairs, count, draw)
        return list(chosen.values())

    @cached_property
    def _shots(self) -> Mapping[int, Shot]:
        if not (used := sorted({row for rows in self._chosen for row in rows})):
            return {}
        by_view = [
            [
                (template, item)
                for item in items_in(pool[used], template, f"The shots of {language}")
            ]
            for (template, language), pool in zip(self._views, self._pools, strict=True)
        ]
        return dict(zip(used, map(build_shot, zip(*by_view, strict=True)), strict=True))


def _in_lists(values: pl.Series, sizes: pl.Series) -> pl.Series:
    """Polars is slow to make a column from Python's lists."""
    rows = pl.DataFrame({"row": np.repeat(np.arange(len(sizes)), sizes), "values": values})
    return rows.group_by("row", maintain_order=True).agg("values")["values"]
