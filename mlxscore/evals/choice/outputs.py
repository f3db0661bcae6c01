"""The analysis laid out as tables, in an order that never varies."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import polars as pl

from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.evals.choice.estimates import Estimate, Key, Quantity
from mlxscore.evals.choice.predictions import Predictions
from mlxscore.evals.choice.tables import ITEM, schema

Record = dict[str, Any]

ESTIMATES = schema(
    ["benchmark", "quantity", "model", "condition", "endpoint", "subset", "intervals"],
    n=pl.Int64,
    **dict.fromkeys(("estimate", "low", "high"), pl.Float64),
    **dict.fromkeys(("forward", "reverse"), pl.Int64),
    sign_test_p=pl.Float64,
)


def estimate_record(estimate: Estimate) -> Record:
    fields = asdict(estimate)
    value = fields.pop("value")
    return {"n": fields.pop("n"), "estimate": None if value is None else float(value), **fields}


def quantity_record(benchmark: str, quantity: Quantity) -> Record:
    cell = {"model": quantity.model, "condition": quantity.condition}
    return {"benchmark": benchmark, "quantity": quantity.name, **cell}


def estimate_rows(
    benchmark: str, estimates: Mapping[Key, Estimate], intervals: str = "cluster"
) -> Iterator[Record]:
    for subset in ("all", "stable", "position_free"):
        for key, found in estimates.items():
            if key.subset == subset:
                how = {"endpoint": key.endpoint, "subset": subset, "intervals": intervals}
                yield quantity_record(benchmark, key.quantity) | how | estimate_record(found)


def cells_table(accuracies: pl.DataFrame, checks: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """Accuracies with the `checks` of their answers. Those of no endpoint of ours are left out."""
    return accuracies.join(checks, on=on).select(
        *on,
        *("n", "accuracy", "low", "high", "ties", "near_ties"),
        # A constant letter is never right in all orders.
        reaches_constant_letter=pl.when(pl.col("endpoint") != "circular").then(
            pl.col("low") <= pl.col("constant_letter_accuracy")
        ),
    )


def predictions_table(predicted: Predictions) -> pl.DataFrame:
    """The option that each endpoint predicts for each item."""
    table = predicted.by_order.filter(order=0).select("item", *ITEM, "gold")
    for name in ENDPOINTS:
        rows = predicted.answers.filter(endpoint=name).drop_nulls("option")
        if rows.height:
            table = table.join(
                rows.select("item", pl.col("option").alias(name)), on="item", how="left"
            )
    if "marginalised" in table:
        stable = predicted.answers.filter(endpoint="marginalised").select("item", "stable")
        table = table.join(stable, on="item", how="left")
    return table.drop("item")


def in_order(design: Design, frame: pl.DataFrame) -> pl.DataFrame:
    """Rows in the design's order, without the last digits, which depend on the order of a sum."""
    ranks: dict[str, Collection[str]] = {
        "benchmark": design.benchmarks,
        "model": design.models,
        "condition": design.conditions,
        "endpoint": ENDPOINTS,
    }
    keys = [pl.col(name).cast(pl.Enum(list(ranks[name]))) for name in ranks if name in frame]
    keys += [pl.col(c) for c in ("group", "item_id", "options", "order", "slot") if c in frame]
    rounded = pl.col(pl.Float64).round(12).replace(-0.0, 0.0)
    return frame.sort(keys).with_columns(rounded)
