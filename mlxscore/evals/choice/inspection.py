"""A run item by item: which were wrong, unstable or changed, and what each model made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.evals.choice.predictions import Predictions, softmax
from mlxscore.evals.choice.tables import ITEM
from mlxscore.items.text import first_few

KEY = ITEM[1:]
RIGHT_FROM = 0.5  # `correct` is a share under MC2
IS_RIGHT = pl.col("correct") >= RIGHT_FROM
FILTERS = {
    "wrong": ~IS_RIGHT,
    "unstable": ~pl.col("stable"),
    "changed": IS_RIGHT.first() != IS_RIGHT,
}


@dataclass(frozen=True)
class Inspection:
    answers: (
        pl.DataFrame
    )  # a row per item and model: its text, `gold`, `option`, `correct`, `stable`
    probabilities: pl.DataFrame  # a row per item, model, order and option; adds up to 1 in an order


def inspect(
    predicted: Predictions, ids: Sequence[str] = (), only: Sequence[str] = ()
) -> Inspection:
    """The items with these ids, or all, for which some model meets each of the `FILTERS` named."""
    answers = _primary_answers(predicted)
    if ids:
        names = [pl.col("item_id"), pl.format("{}:{}", "benchmark", "item_id")]
        known = pl.concat(answers.select(name).to_series() for name in names)
        if unknown := [each for each in ids if each not in known]:
            raise MlxscoreError(
                f"The run has no scored item {first_few(unknown)}. Its ids are such as "
                f"{first_few(answers['item_id'].unique(maintain_order=True).to_list(), 3)}."
            )
        answers = answers.filter(pl.any_horizontal(name.is_in(list(ids)) for name in names))
    for name in only:
        answers = answers.filter(FILTERS[name].any().over(KEY))
    probabilities = predicted.scores.join(answers, on=ITEM, how="semi", maintain_order="left")
    share = softmax("score", ["item", "order"])
    return Inspection(answers, probabilities.select(*ITEM, "order", "option", probability=share))


def _primary_answers(predicted: Predictions) -> pl.DataFrame:
    """Marginalised where options are rotated, else under a benchmark's first endpoint."""
    rank = pl.col("endpoint").cast(pl.Enum(list(dict.fromkeys(["marginalised", *ENDPOINTS]))))
    answers = predicted.answers.filter(rank == rank.min().over("benchmark"))
    gold = predicted.by_order.filter(order=0).select("item", "gold", "orders")
    texts = predicted.items.select(*KEY, "passage", "question", "choices").with_row_index("row")
    return (
        answers.join(gold, on="item")
        .join(texts, on=KEY)
        .sort("row", "item")
        .select(
            *(*ITEM, "passage", "question", "choices", "gold", "endpoint", "option", "correct"),
            stable=pl.col("stable") | (pl.col("orders") == 1),
        )
    )
