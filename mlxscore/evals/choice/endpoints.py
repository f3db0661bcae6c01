"""The endpoints: each a way to turn an item's scores into one prediction."""

from typing import NamedTuple

import polars as pl


class Endpoint(NamedTuple):
    """`score` is read on each row of scores, and the option with the best mean score wins.

    Rows where it is null do not count, so an endpoint that is null throughout is left out.
    Its columns are those of `tables.SCORES` and those that `predictions.predict` adds.
    """

    heading: str
    score: pl.Expr | None  # None predicts no option, and is right where every order is
    meaning: str  # a sentence for the legend
    leads: bool = False  # shown in the summary
    # Averaging makes a model that ignores the prompt tie, which must not favour a stored position.
    first_wins_ties: bool = False
    # How right an item is, from its options' `score` and `is_true`. Otherwise the winner decides.
    credit: pl.Expr | None = None


logprob = pl.col("logprob")
in_stored_order = pl.when(pl.col("order") == 0)
if_text = pl.when(pl.col("continuation") == "text")
if_rotated = pl.when(pl.col("orders") > 1)
weight = (pl.col("score") - pl.col("score").max()).exp()

ENDPOINTS = {
    "identity": Endpoint(
        "Identity",
        in_stored_order.then("score"),
        "Identity shows the options in their stored order.",
        leads=True,
        first_wins_ties=True,
    ),
    "per_token": Endpoint(
        "Per token",
        if_text.then(logprob / pl.col("tokens")),
        "Per token divides it by the option's tokens.",
        leads=True,
        first_wins_ties=True,
    ),
    "per_character": Endpoint(
        "Per character",
        if_text.then(logprob / pl.col("characters")),
        "Per character divides it by the option's characters, as lm-eval's acc_norm does.",
        leads=True,
        first_wins_ties=True,
    ),
    "mc2": Endpoint(
        "MC2",
        pl.when(pl.col("order") == 0, pl.col("several_true")).then("score"),
        "MC2 is the share of the options' probability that lies on the true ones.",
        leads=True,
        first_wins_ties=True,
        credit=weight.filter("is_true").sum() / weight.sum(),
    ),
    "marginalised": Endpoint(
        "Marginalised",
        if_rotated.then("score"),
        "Marginalised picks the option with the best mean score over all orders, which cancels a "
        "liking for some letter.",
        leads=True,
    ),
    "circular": Endpoint("Circular", None, "Circular is right in every order."),
    "calibrated": Endpoint(
        "Calibrated",
        in_stored_order.then(logprob - pl.col("prior").log()),
        "Calibrated divides the stored order's probabilities by the content-free prior.",
    ),
    "pride": Endpoint(
        "PriDe",
        pl.coalesce(
            "pride_probability", in_stored_order.then(logprob - pl.col("pride_prior").log())
        ),
        "PriDe divides them by a prior that it estimates from 5% of the items.",
    ),
}
