"""From scores to one prediction per item and endpoint."""

import numpy as np
import polars as pl

from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.tables import CELL, order_count

ITEM = [*CELL, "item_id"]
TIE = 1e-6
NEAR_TIE = 1e-4  # rebatching can turn a smaller margin
PRIDE_SHARE = 0.05


def finished_scores(design: Design, items: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """The rows of the items that are scored in all their orders, with the `score` that ranks."""
    counts = {k: order_count(design.scored_orders, k) for k in items["options"].unique()}
    planned = items.select(
        "benchmark",
        "condition",
        "item_id",
        "options",
        orders=pl.col("options").replace_strict(counts, return_dtype=pl.Int32),
    )
    # Copied option text is nearly free, so its mean per token would favour long options.
    tokens = pl.col("tokens") if design.continuation == "letter" else 1
    return (
        scores.join(planned, on=["benchmark", "condition", "item_id"])
        .filter(pl.len().over(ITEM) == pl.col("options") * pl.col("orders"))
        .with_columns(score=pl.col("logprob") / tokens)
    )


def order_predictions(scores: pl.DataFrame) -> pl.DataFrame:
    """The row of the best slot of each item under each order, with its `margin` and `correct`."""
    return _winners(scores, [*ITEM, "order"], "slot")


def content_free_prior(design: Design, content_free: pl.DataFrame) -> pl.DataFrame:
    """Each slot's `prior` (Zhao et al. 2021), by cell and number of options."""
    group = [*CELL, "options"]
    return (
        content_free.filter(pl.len().over(group) == pl.col("options") * len(design.fillers))
        .group_by(*group, "slot")
        .agg(prior=pl.col("logprob").exp().mean())
        .with_columns(pl.col("prior") / pl.col("prior").sum().over(group))
    )


def predictions(
    design: Design, scores: pl.DataFrame, by_order: pl.DataFrame, prior: pl.DataFrame
) -> pl.DataFrame:
    """One row per item and `endpoint`: the `option` predicted, its `margin`, and `correct`."""
    identity = scores.filter(order=0)
    endpoints = {"identity": by_order.filter(order=0)}
    if design.continuation == "text":
        per_token = pl.col("logprob") / pl.col("tokens")
        endpoints["per_token"] = _best_option(identity.with_columns(score=per_token))
    if design.scored_orders != "identity":
        endpoints["marginalised"] = _best_option(mean_over_orders(scores, pl.col("score")))
        endpoints["circular"] = by_order.group_by(ITEM).agg(
            pl.col("correct").all(), pl.col("margin").min(), option=pl.lit(None, pl.Int32)
        )
        endpoints["pride"] = _pride(scores, design.intervals.seed)
    endpoints["calibrated"] = _best_option(_without_prior(identity, prior))
    return pl.concat(
        [
            frame.select(*ITEM, "option", "margin", "correct", endpoint=pl.lit(name))
            for name, frame in endpoints.items()
        ],
        how="vertical_relaxed",
    )


def steadiness(by_order: pl.DataFrame) -> pl.DataFrame:
    """Whether each item gets one option in all orders (`stable`), or one letter (`same_letter`)."""
    return by_order.group_by(ITEM).agg(
        stable=(pl.col("option").n_unique() == 1) & (pl.col("margin").min() > TIE),
        same_letter=pl.col("slot").n_unique() == 1,
    )


def pride_prior(sample: pl.DataFrame) -> pl.DataFrame:
    """The `prior` over slots that is left when each option has been in each (Zheng et al. 2024)."""
    return (
        sample.group_by(*ITEM, "options", "slot")
        .agg(pl.col("logprob").mean())
        .with_columns(prior=_softmax(ITEM))
        .group_by(*CELL, "options", "slot")
        .agg(pl.col("prior").mean())
    )


def _pride(scores: pl.DataFrame, seed: int) -> pl.DataFrame:
    ids = scores.select("benchmark", "item_id").unique().sort(pl.all())
    ids = ids.with_columns(turn=np.random.default_rng(seed).permutation(ids.height))
    group = [*CELL, "options"]
    drawn = (
        scores.filter(order=0, slot=0)
        .join(ids, on=["benchmark", "item_id"])
        .filter(pl.col("turn").rank().over(group) <= (PRIDE_SHARE * pl.len().over(group)).ceil())
    )
    sample = scores.join(drawn, on=ITEM, how="semi")
    rest = scores.filter(order=0).join(drawn, on=ITEM, how="anti")
    averaged = mean_over_orders(sample.with_columns(p=_softmax([*ITEM, "order"])), pl.col("p"))
    debiased = _without_prior(rest, pride_prior(sample))
    return _best_option(pl.concat([averaged, debiased.select(averaged.columns)]))


def _softmax(group: list[str]) -> pl.Expr:
    weight = (pl.col("logprob") - pl.col("logprob").max()).exp()
    return (weight / weight.sum()).over(group)


def mean_over_orders(scores: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    return scores.group_by(*ITEM, "gold", "option").agg(score=value.mean())


def _without_prior(identity: pl.DataFrame, prior: pl.DataFrame) -> pl.DataFrame:
    joined = identity.join(prior, on=[*CELL, "options", "slot"])
    return joined.with_columns(score=pl.col("logprob") - pl.col("prior").log())


def _best_option(scores: pl.DataFrame) -> pl.DataFrame:
    return _winners(scores, ITEM, "option")


def _winners(scores: pl.DataFrame, group: list[str], position: str) -> pl.DataFrame:
    """Keep the best row of each group. Of rows that tie, the lowest `position` wins."""
    behind, place = pl.col("behind"), pl.col(position)
    return (
        scores.with_columns(behind=pl.col("score").max().over(group) - pl.col("score"))
        .with_columns(wins=place == pl.when(behind <= TIE).then(place).min().over(group))
        .with_columns(margin=pl.when(~pl.col("wins")).then(behind).min().over(group))
        .filter("wins")
        .with_columns(correct=pl.col("option") == pl.col("gold"))
    )
