"""From scores to one prediction per item and endpoint."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import polars as pl

from mlxscore.evals.choice import tables
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.endpoints import ENDPOINTS, Endpoint
from mlxscore.evals.choice.tables import CELL, ITEM, stored
from mlxscore.items import option_orders
from mlxscore.plans import Evidence

TIE = 1e-6
NEAR_TIE = 1e-4  # rebatching can turn a smaller margin
PRIDE_SHARE = 0.05


@dataclass(frozen=True)
class Predictions:
    """The items that are scored in all their orders. `item` numbers them, model by model."""

    items: pl.DataFrame  # all that are planned, as stored
    scores: pl.DataFrame  # with the `score` that ranks the slots of a prompt
    by_order: pl.DataFrame  # the best slot's row under each order, with `margin` and `correct`
    prior: pl.DataFrame  # content-free, by cell, number of options and slot
    # A row per item and `endpoint`: the `option` predicted, its `margin` and `correct`, and
    # whether the item gets one option in all orders (`stable`) or one letter (`same_letter`).
    answers: pl.DataFrame


def predict(design: Design, evidence: Evidence, seed: int = 42) -> Predictions:
    items = stored(evidence, "items", tables.ITEMS)
    counts = {k: len(option_orders(design.scored_orders, k)) for k in items["options"].unique()}
    planned = (
        pl.DataFrame({"model": list(design.models)})
        .join(items, how="cross", maintain_order="left_right")
        .with_row_index("item")
        .with_columns(
            orders=pl.col("options").replace_strict(counts, return_dtype=pl.Int32),
            continuation=pl.lit(design.continuation),
        )
    )
    # Copied option text is nearly free, so its mean per token would favour long options.
    tokens = pl.when(pl.col("continuation") == "letter").then("tokens").otherwise(1)
    scores = (
        stored(evidence, "scores", tables.SCORES)
        .join(planned.select(*ITEM, "item", "options", "orders", "continuation"), on=ITEM)
        .filter(pl.len().over("item") == pl.col("options") * pl.col("orders"))
        .with_columns(score=pl.col("logprob") / tokens)
    )
    by_order = scores.join(
        _winners(scores, ["item", "order"], pl.col("slot")).select(
            "item", "order", "slot", "margin"
        ),
        on=["item", "order", "slot"],
    ).with_columns(correct=pl.col("option") == pl.col("gold"))
    golds = scores.filter(option=pl.col("gold")).select("item", "order", gold_slot="slot")
    by_order = by_order.join(golds, on=["item", "order"], how="left")
    prior = _content_free_prior(design, stored(evidence, "content_free", tables.CONTENT_FREE))

    rows = _with_pride(scores.join(prior, on=[*CELL, "options", "slot"], how="left"), seed)
    for unit in ("characters", "bytes"):
        lengths = planned[unit].gather(rows["item"]).list.get(rows["option"])
        rows = rows.with_columns(lengths)
    steadiness = by_order.group_by("item").agg(
        stable=(pl.col("option").n_unique() == 1) & (pl.col("margin").min() > TIE),
        same_letter=pl.col("slot").n_unique() == 1,
    )
    answers = pl.concat(
        _answers(endpoint, rows, by_order, planned).with_columns(endpoint=pl.lit(name))
        for name, endpoint in ENDPOINTS.items()
    )
    named = planned.select("item", *ITEM, "position_dependent").join(steadiness, on="item")
    return Predictions(items, scores, by_order, prior, answers.join(named, on="item"))


def _answers(
    endpoint: Endpoint, rows: pl.DataFrame, by_order: pl.DataFrame, planned: pl.DataFrame
) -> pl.DataFrame:
    if endpoint.score is None:
        unanimous = {"margin": pl.min("margin"), "correct": pl.col("correct").all()}
        rotated = by_order.filter(pl.col("orders") > 1)
        return rotated.group_by("item").agg(option=pl.lit(None, pl.Int32), **unanimous)
    options = (
        rows.select("item", "option", "gold", score=endpoint.score)
        .drop_nulls("score")
        .group_by("item", "option")
        .agg(pl.first("gold"), pl.mean("score"))
    )
    turn = pl.col("option") if endpoint.first_wins_ties else pl.lit(_lots(options, planned))
    return _winners(options.with_columns(turn=turn), ["item"], pl.col("turn")).select(
        "item", "option", "margin", correct=pl.col("option") == pl.col("gold")
    )


def _lots(options: pl.DataFrame, planned: pl.DataFrame) -> pl.Series:
    """A number for each option that ties, drawn from the item's id and the option's text."""
    best = pl.col("score").max().over("item") - pl.col("score") <= TIE
    tied = options.with_row_index().filter(best).filter(pl.len().over("item") > 1)
    items = planned.select("item_id", "choices")[tied["item"]]
    lots = options["option"].to_numpy().astype(np.int64)
    for row, option, (item_id, choices) in zip(
        tied["index"], tied["option"], items.rows(), strict=True
    ):
        text = f"{item_id}\n{choices[option] if choices else option}"
        lots[row] = int.from_bytes(blake2b(text.encode(), digest_size=6).digest()) * 32 + option
    return pl.Series(lots)


def _winners(scores: pl.DataFrame, group: list[str], turn: pl.Expr) -> pl.DataFrame:
    """The best row of each group, with its `margin`. Of rows that tie, the lowest `turn` wins."""
    behind = pl.col("behind")
    return (
        scores.with_columns(behind=pl.col("score").max().over(group) - pl.col("score"))
        .with_columns(wins=turn == pl.when(behind <= TIE).then(turn).min().over(group))
        .with_columns(margin=pl.when(~pl.col("wins")).then(behind).min().over(group))
        .filter("wins")
    )


def _content_free_prior(design: Design, content_free: pl.DataFrame) -> pl.DataFrame:
    """Each slot's `prior` (Zhao et al. 2021), by cell and number of options."""
    group = [*CELL, "options"]
    return (
        content_free.filter(pl.len().over(group) == pl.col("options") * len(design.fillers))
        .group_by(*group, "slot")
        .agg(prior=pl.col("logprob").exp().mean())
        .with_columns(pl.col("prior") / pl.col("prior").sum().over(group))
    )


def pride_prior(sample: pl.DataFrame) -> pl.DataFrame:
    """The prior over slots that is left when each option has been in each (Zheng et al. 2024)."""
    return (
        sample.group_by(*ITEM, "options", "slot")
        .agg(pl.col("logprob").mean())
        .with_columns(pride_prior=softmax("logprob", ITEM))
        .group_by(*CELL, "options", "slot")
        .agg(pl.mean("pride_prior"))
    )


def _with_pride(scores: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Add `pride_probability` to a seeded sample, and to the rest the `pride_prior` it gives."""
    firsts = scores.filter(pl.col("orders") > 1, order=0, slot=0)
    ids = firsts.select("benchmark", "item_id").unique().sort(pl.all())
    ids = ids.with_columns(turn=np.random.default_rng(seed).permutation(ids.height))
    group = [*CELL, "options"]
    drawn = firsts.join(ids, on=["benchmark", "item_id"]).filter(
        pl.col("turn").rank().over(group) <= (PRIDE_SHARE * pl.len().over(group)).ceil()
    )
    sample = scores.join(drawn, on="item", how="semi")
    rest = scores.join(drawn, on="item", how="anti")
    parts = [
        sample.with_columns(pride_probability=softmax("logprob", ["item", "order"])),
        rest.join(pride_prior(sample), on=[*group, "slot"], how="left"),
    ]
    return pl.concat(parts, how="diagonal")


def softmax(column: str, group: list[str]) -> pl.Expr:
    weight = (pl.col(column) - pl.col(column).max()).exp()
    return (weight / weight.sum()).over(group)
