"""The pairs that are right in one condition only, and how marginalising changes those sets."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.quantities import Cell, Quantity

CHANGES = ("kept", "entering", "leaving")


def discordant_sets(
    design: Design, benchmark: str, quantities: Sequence[Quantity], answers: pl.DataFrame
) -> list[dict[str, Any]]:
    """For each gap and direction, the ids kept, entering and leaving under marginalising."""
    both = answers.filter(benchmark=benchmark, endpoint="identity").join(
        answers.filter(endpoint="marginalised"),
        on=["model", "benchmark", "condition", "item_id"],
        suffix="_marginalised",
    )

    def answers_of(cell: Cell) -> pl.DataFrame:
        rows = both.filter(model=cell.model, condition=cell.condition)
        return rows.select("item_id", before="correct", after="correct_marginalised")

    sets = []
    for gap in (quantity for quantity in quantities if quantity.name == "gap"):
        source, target = map(answers_of, gap.cells)
        for direction, right, wrong in (("forward", source, target), ("reverse", target, source)):
            pairs = right.join(wrong, on="item_id", suffix="_other").sort("item_id")
            if pairs.is_empty():
                continue
            before, after = (pl.col(e) & ~pl.col(f"{e}_other") for e in ("before", "after"))
            members = (before & after, ~before & after, before & ~after)
            sets.append(
                {
                    "benchmark": benchmark,
                    "model": gap.model,
                    "condition": gap.condition,
                    "direction": direction,
                    "binding": design.models[gap.model].role == "base",
                    "n": pairs.height,
                }
                | {
                    change: pairs.filter(member)["item_id"].to_list()
                    for change, member in zip(CHANGES, members, strict=True)
                }
            )
    return sets


def discordant_tables(sets: list[dict[str, Any]]) -> dict[str, pl.DataFrame]:
    """The sets as counts, and as one row per pair."""
    if not sets:
        return {}
    frame = pl.DataFrame(sets, schema_overrides=dict.fromkeys(CHANGES, pl.List(pl.String)))
    index = ["benchmark", "model", "condition", "direction"]
    pairs = frame.unpivot(list(CHANGES), index=index, variable_name="change", value_name="item_id")
    return {
        "discordant": frame.with_columns(pl.col(CHANGES).list.len()),
        "discordant_pairs": pairs.explode("item_id").drop_nulls().sort(pl.all()),
    }
