"""The pairs that are right in one condition only, and how marginalising changes those sets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlxscore.evals.choice.estimates import Paired, Quantity

CHANGES = ("kept", "entering", "leaving")


def discordant_sets(
    benchmark: str, quantities: Sequence[Quantity], paired: Paired
) -> Iterator[dict[str, Any]]:
    """For each gap and direction, the ids kept, entering and leaving under marginalising."""
    for gap in (quantity for quantity in quantities if quantity.name == "gap"):
        identity, marginalised = (paired.values(gap, e) for e in ("identity", "marginalised"))
        n = int((~np.isnan(marginalised)).sum())
        for direction, sign in (("forward", 1), ("reverse", -1)) if n else ():
            before, after = identity == sign, marginalised == sign
            members = (before & after, ~before & after, before & ~after)
            ids = (paired.items["item_id"].filter(member).to_list() for member in members)
            cell = {"benchmark": benchmark, "model": gap.model, "condition": gap.condition}
            yield cell | {"direction": direction, "n": n} | dict(zip(CHANGES, ids, strict=True))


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
