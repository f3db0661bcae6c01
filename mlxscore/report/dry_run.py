"""What a run would score."""

from collections.abc import Mapping

import polars as pl
from rich.console import Group, RenderableType

from mlxscore.report import terminal
from mlxscore.requests import Prompt


def summary(costs: pl.DataFrame, examples: Mapping[str, Prompt]) -> RenderableType:
    shown = [
        Group(
            terminal.text(name, "bold"),
            terminal.text(prompt.context),
            terminal.text(f"Continuations: {', '.join(map(repr, prompt.continuations))}", "dim"),
        )
        for name, prompt in examples.items()
    ]
    rows = [(job, *(f"{count:,}" for count in counts)) for job, *counts in costs.iter_rows()]
    headers = [column.replace("_", " ") for column in costs.columns]
    table = terminal.table("To score", headers, rows) if rows else "No run needs a model."
    return terminal.stack(*shown, table, "Nothing was scored.")
