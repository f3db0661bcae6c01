"""The analysis laid out as tables, in an order that never varies."""

from collections.abc import Collection, Sequence

import polars as pl

from mlxscore.studies.option_order.decisions import Estimated
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.endpoints import ITEM
from mlxscore.studies.option_order.estimates import Key
from mlxscore.studies.option_order.outcome import Record, estimate_record, quantity_record
from mlxscore.studies.option_order.tables import CELL

_ENDPOINTS = (
    "published",
    "identity",
    "per_token",
    "marginalised",
    "shift",
    "circular",
    "calibrated",
    "pride",
)
_ESTIMATES = {
    **dict.fromkeys(("benchmark", "quantity", "model", "condition"), pl.String),
    **dict.fromkeys(("endpoint", "subset", "intervals"), pl.String),
    "n": pl.Int64,
    **dict.fromkeys(("estimate", "low", "high"), pl.Float64),
    **dict.fromkeys(("forward", "reverse"), pl.Int64),
    "sign_test_p": pl.Float64,
}


def estimates_table(design: Design, benchmarks: Sequence[Estimated]) -> pl.DataFrame:
    rows = []
    for each in benchmarks:
        published = {Key(q, "published"): p for q in each.quantities if (p := each.published(q))}
        methods = {"cluster": each.clustered} | {
            design.intervals.method: {**each.estimates, **published}
        }
        rows += [
            quantity_record(each.benchmark, quantity)
            | {"endpoint": endpoint, "subset": subset, "intervals": method}
            | estimate_record(found[key])
            for method, found in reversed(methods.items())
            for subset in ("all", "stable", "position_free")
            for quantity in each.quantities
            for endpoint in _ENDPOINTS
            if (key := Key(quantity, endpoint, subset)) in found
        ]
    return pl.DataFrame(rows, schema=_ESTIMATES)


def cells_table(estimates: pl.DataFrame, checks: pl.DataFrame, ties: pl.DataFrame) -> pl.DataFrame:
    return (
        estimates.filter(quantity="accuracy")
        .join(ties, on=[*CELL, "endpoint"])
        .join(checks.drop("n"), on=CELL)
        .select(
            *CELL,
            "endpoint",
            "n",
            pl.col("estimate").alias("accuracy"),
            "low",
            "high",
            "ties",
            "near_ties",
            # A constant letter is never right in all orders.
            reaches_constant_letter=pl.when(pl.col("endpoint") != "circular").then(
                pl.col("low") <= pl.col("constant_letter_accuracy")
            ),
        )
    )


def predictions_table(by_order: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """The option that each endpoint predicts for each item."""
    chosen = answers.filter(pl.col("endpoint") != "circular")
    names = [name for name in _ENDPOINTS if name in chosen["endpoint"].unique()]
    wide = chosen.group_by(*ITEM, "stable").agg(
        pl.col("option").filter(pl.col("endpoint") == name).first().alias(name) for name in names
    )
    stable = ["stable"] if "marginalised" in names else []
    return by_order.filter(order=0).join(wide, on=ITEM).select(*ITEM, "gold", *names, *stable)


def decisions_table(decisions: Sequence[Record]) -> pl.DataFrame:
    endpoints = ("published", "identity", "marginalised")
    return pl.DataFrame(
        [
            {name: each[name] for name in ("benchmark", "rule", "model", "condition", "outcome")}
            | {f"{e}_label": each["labels"].get(e) for e in endpoints}
            | {f"{e}_estimate": each["estimates"].get(e, {}).get("estimate") for e in endpoints}
            | {f"{e}_clustered_label": each["clustered_labels"].get(e) for e in endpoints[1:]}
            | {"edge": each["edge"], "correction": each["correction"]}
            for each in decisions
        ],
        infer_schema_length=None,
    )


def in_order(design: Design, frame: pl.DataFrame) -> pl.DataFrame:
    """Rows in the design's order, without the last digits, which depend on the order of a sum."""
    ranks: dict[str, Collection[str]] = {
        "benchmark": design.benchmarks,
        "model": design.models,
        "condition": design.conditions,
        "endpoint": _ENDPOINTS,
    }
    keys = [pl.col(name).cast(pl.Enum(list(ranks[name]))) for name in ranks if name in frame]
    keys += [pl.col(name) for name in ("item_id", "options", "order", "slot") if name in frame]
    rounded = pl.col(pl.Float64).round(12).replace(-0.0, 0.0)
    return frame.sort(keys).with_columns(rounded)
