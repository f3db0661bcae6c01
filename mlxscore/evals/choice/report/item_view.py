"""What `mlxscore show` prints: a list of items, or each one's prompt and probabilities."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from rich.console import Console, ConsoleOptions, RenderResult

from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.inspection import KEY, RIGHT_FROM, Inspection
from mlxscore.evals.choice.origins import origin_of
from mlxscore.evals.choice.report.words import Record
from mlxscore.evals.choice.views import stored_prompts
from mlxscore.items.text import counted
from mlxscore.report import terminal
from mlxscore.report.formats import percent

NO_TEXT = "This run was stored without its items' text. Repeat its command to add it."
MAX_ORDERS = 6  # columns; beyond them, the marginalised one alone


@dataclass(frozen=True, repr=False)
class Shown(Inspection):
    """Printed with `rich.print`, it reads as the command's output."""

    design: Design
    items: pl.DataFrame
    in_full: bool = field(default=False)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        by_item = self.answers.partition_by(KEY)
        if self.in_full:
            for rows in by_item:
                yield from self._in_full(rows)
        else:
            yield terminal.Verbatim(
                "".join(f"{line}\n" for rows in by_item for line in _listed(rows))
            )
            yield f"{counted(len(by_item), 'item')}. `mlxscore show RUN ID` gives one in full."

    def _in_full(self, rows: pl.DataFrame) -> RenderResult:
        item = rows.row(0, named=True)
        yield terminal.text(_name(item), "bold")
        forms: dict[str, list[str]] = {}
        for model in rows["model"]:
            forms.setdefault(self._prompt(model, item), []).append(model)
        for prompt, models in forms.items():
            if len(forms) > 1:
                yield terminal.text(f"For {', '.join(models)}:", "dim")
            yield terminal.Verbatim(f"{prompt}\n")
        own = self.probabilities.filter(**{name: item[name] for name in KEY})
        yield _probabilities(rows, own)
        yield ""

    def _prompt(self, model: str, item: Record) -> str:
        """In the stored order. A chat is given as turns, without its template's markup."""
        if item["choices"] is None:
            return NO_TEXT
        design, cell = origin_of(self.design, model, item["benchmark"], item["condition"])
        items = self.items.filter(
            benchmark=item["benchmark"], item_id=item["item_id"]
        ).with_columns(
            benchmark=pl.lit(cell[1]),
            condition=pl.col("condition").replace(item["condition"], cell[2]),
        )
        lines = []
        for prompt in stored_prompts(design, items, cell, item["item_id"]):
            turns = [f"[{turn.role}]\n{turn.content}" for turn in prompt.messages]
            lines += turns or ["[user]\n" * design.chat_of(cell[0]) + str(prompt.context)]
            lines.append(f"Continuations: {', '.join(map(repr, prompt.continuations))}")
        return "\n".join(lines)


def _listed(rows: pl.DataFrame) -> Iterator[str]:
    item = rows.row(0, named=True)
    yield f"{_name(item)}  {_short(item['question'] or '', 200)}"
    yield f"  right: {_option(item, item['gold'])}"
    yield from (f"  {row['model']}: {_answer(row)}" for row in rows.iter_rows(named=True))


def _probabilities(rows: pl.DataFrame, own: pl.DataFrame) -> terminal.Table:
    orders = own["order"].n_unique()
    shown = range(orders if 1 < orders <= MAX_ORDERS else 0)
    lines = []
    for row in rows.iter_rows(named=True):
        lines.append([f"{row['model']}: {_answer(row)}"])
        by_option = own.filter(model=row["model"]).sort("option", "order")
        shares = by_option["probability"].to_numpy().reshape(-1, orders)
        combined = np.prod(shares ** (1 / orders), axis=1)  # as `marginalised` averages their logs
        for option, figures in enumerate(
            np.column_stack([shares[:, shown], combined / combined.sum()])
        ):
            label = _option(row, option) + " (right)" * (option == row["gold"])
            lines.append([label, *map(percent, figures)])
    last = "Marginalised" if orders > 1 else "Probability"
    headers = ["Option", *(f"Order {k}" for k in shown), last]
    return terminal.Table("Probability among the options, in percent", headers, lines)


def _name(item: Record) -> str:
    return f"{item['item_id']} ({', '.join(dict.fromkeys([item['benchmark'], item['condition']]))})"


def _answer(row: Record) -> str:
    marks = ["wrong"] * (row["correct"] < RIGHT_FROM) + ["unstable"] * (not row["stable"])
    return _option(row, row["option"]) + (f" ({', '.join(marks)})" if marks else "")


def _option(item: Record, option: int) -> str:
    return _short(item["choices"][option], 80) if item["choices"] else f"option {option}"


def _short(text: str, width: int) -> str:
    return (
        textwrap.shorten(text, width, placeholder="…")
        if len(text) > width
        else " ".join(text.split())
    )
