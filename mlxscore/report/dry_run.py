"""What a run would score."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from rich.console import Console

from mlxscore.report import terminal


class Shown(NamedTuple):
    title: str
    context: str
    continuations: tuple[str, ...]


class DryRun(NamedTuple):
    costs: pl.DataFrame
    examples: Sequence[Shown]


def show(dry_run: DryRun) -> None:
    console = Console()
    for title, context, continuations in dry_run.examples:
        console.print(terminal.text(title, "bold"))
        console.print(terminal.Verbatim(f"{context}\n"), crop=False)
        scored = terminal.text(f"Continuations: {', '.join(map(repr, continuations))}", "dim")
        console.print(scored, "", sep="\n", soft_wrap=True)
    costs = dry_run.costs
    rows = [(job, *(f"{count:,}" for count in counts)) for job, *counts in costs.iter_rows()]
    headers = [column.replace("_", " ") for column in costs.columns]
    table = terminal.table("To score", headers, rows) if rows else "No run needs a model."
    console.print(terminal.stack(table, "Nothing was scored."))
