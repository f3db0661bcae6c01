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
SCORE = pl.col("logprob") / pl.when("averages").then("tokens").otherwise(1)


@dataclass(frozen=True)
class Predictions:
    """The items that are scored in all their orders. `item` numbers them, model by model."""

    items: pl.DataFrame  # all that are planned, as stored
    scores: pl.DataFrame  # with the `score` that ranks the slots of a prompt
    readable: pl.DataFrame  # those rows, with every column that an endpoint reads
    by_order: pl.DataFrame  # the best slot's row under each order, with `margin` and `correct`
    prior: pl.DataFrame  # content-free, by cell, number of options and slot
    # A row per item and `endpoint`: the `option` predicted, its `margin`, how `correct` it is
    # (1 or 0, but for a share under "mc2"), and whether the item gets one option in all orders
    # (`stable`) or one letter (`same_letter`).
    answers: pl.DataFrame


def predict(design: Design, evidence: Evidence, seed: int = 42) -> Predictions:
    items = stored(evidence, "items", tables.ITEMS)
    planned = (
        pl.DataFrame({"model": list(design.models)})
        .join(_with_settings(design, items), how="cross", maintain_order="left_right")
        .with_row_index("item")
    )
    scores = stored(evidence, "scores", tables.SCORES).join(
        planned.select(*ITEM, "item", "options", "orders", "continuation", "averages"), on=ITEM
    )
    found = np.bincount(scores["item"], minlength=planned.height)
    whole = (planned["options"] * planned["orders"] == pl.Series(found)).gather(scores["item"])
    scores = scores.filter(whole).sort("item", "order", "slot")
    true, option = pl.lit(planned["true_options"].gather(scores["item"])), pl.col("option")
    scores = scores.with_columns(
        score=SCORE,
        several_true=true.is_not_null(),
        is_true=true.list.contains(option).fill_null(option == pl.col("gold")),
    )

    rows, margins = winners(scores["score"], scores["slot"], starts=scores["slot"] == 0)
    by_order = scores[rows].with_columns(
        margin=margins,
        correct="is_true",
        gold_slot=scores.filter(option=pl.col("gold"))["slot"],
    )
    prior = _content_free_prior(design, stored(evidence, "content_free", tables.CONTENT_FREE))
    readable = _with_pride(scores, seed).with_columns(
        _looked_up(scores, prior, "prior"),
        *(_length(scores, planned[unit]) for unit in ("characters", "bytes")),
    )
    answers = pl.concat(
        _answers(endpoint, readable, by_order, planned).with_columns(endpoint=pl.lit(name))
        for name, endpoint in ENDPOINTS.items()
    )
    steadiness = by_order.group_by("item").agg(
        stable=(pl.min("option") == pl.max("option")) & (pl.min("margin") > TIE),
        same_letter=pl.min("slot") == pl.max("slot"),
    )
    named = planned.select("item", *ITEM, "position_dependent").join(steadiness, on="item")
    answers = answers.join(named, on="item")
    for name, benchmark in design.benchmarks.items():
        if benchmark.endpoints:
            answers = answers.remove(~pl.col("endpoint").is_in(benchmark.endpoints), benchmark=name)
    return Predictions(items, scores, readable, by_order, prior, answers)


def _with_settings(design: Design, items: pl.DataFrame) -> pl.DataFrame:
    """With each item's number of `orders`, its `continuation`, and whether its score `averages`."""
    settings = [
        {
            "benchmark": name,
            "options": count,
            "orders": len(option_orders(design.orders_of(name), count)),
            "continuation": design.continuation_of(name),
            # Copied option text is nearly free, so its mean per token would favour long options.
            # A named benchmark sums a label's tokens, as lm-eval does.
            "averages": design.continuation_of(name) == "letter" and not benchmark.layouts,
        }
        for name, benchmark in design.benchmarks.items()
        for count in items.filter(benchmark=name)["options"].unique()
    ]
    columns = tables.schema(
        ["benchmark", "continuation"], options=pl.Int32, orders=pl.Int32, averages=pl.Boolean
    )
    known = pl.DataFrame(settings, columns)
    return items.drop("shots").join(known, on=["benchmark", "options"], maintain_order="left")


def _answers(
    endpoint: Endpoint, rows: pl.DataFrame, by_order: pl.DataFrame, planned: pl.DataFrame
) -> pl.DataFrame:
    if endpoint.score is None:
        unanimous = {"margin": pl.min("margin"), "correct": pl.min("correct").cast(float)}
        rotated = by_order.filter(pl.col("orders") > 1)
        return rotated.group_by("item").agg(option=pl.lit(None, pl.Int32), **unanimous)
    options = (
        rows.select("item", "option", "is_true", score=endpoint.score)
        .drop_nulls("score")
        .group_by("item", "option")
        .agg(pl.first("is_true"), pl.mean("score"))
        .sort("item", "option")
    )
    turns = options["option"] if endpoint.first_wins_ties else _lots(options, planned)
    best, margins = winners(options["score"], turns, starts=options["option"] == 0)
    correct = pl.col("is_true") if endpoint.credit is None else endpoint.credit.over("item")
    options = options.with_columns(correct=correct.cast(float))
    return options[best].select("item", "option", margins.alias("margin"), "correct")


def winners(scores: pl.Series, turns: pl.Series, starts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The best row of each run of rows, and its margin. Of rows that tie, the lowest turn wins."""
    first, run = starts.arg_true().to_numpy().astype(int), starts.cum_sum().to_numpy() - 1
    behind = np.maximum.reduceat(scores.to_numpy(), first)[run] - scores.to_numpy()
    contenders = np.where(behind <= TIE, turns, np.inf)
    wins = contenders == np.minimum.reduceat(contenders, first)[run]
    margins = np.minimum.reduceat(np.where(wins, np.inf, behind), first)
    return pl.Series(np.flatnonzero(wins)), pl.Series(margins)


def _lots(options: pl.DataFrame, planned: pl.DataFrame) -> pl.Series:
    """A turn for each option. Those that tie draw it from the item's id and their own text."""
    best = pl.col("score").max().over("item") - pl.col("score") <= TIE
    tied = options.with_row_index().filter(best).filter(pl.col("item").is_duplicated())
    items = planned.select("item_id", "choices")[tied["item"]].rows()
    lots = options["option"].to_numpy().astype(np.int64)
    for row, option, (item_id, choices) in zip(tied["index"], tied["option"], items, strict=True):
        text = f"{item_id}\n{choices[option] if choices else option}"
        lots[row] += int.from_bytes(blake2b(text.encode(), digest_size=5).digest()) << 8
    return pl.Series(lots)


def _length(scores: pl.DataFrame, lengths: pl.Series) -> pl.Series:
    """For each row, its option's entry in its item's list."""
    sizes = lengths.list.len()  # null in a run that stored no lengths
    places = (sizes.cum_sum() - sizes).gather(scores["item"]) + scores["option"]
    return lengths.drop_nulls().explode().gather(places)


def _looked_up(scores: pl.DataFrame, prior: pl.DataFrame, column: str) -> pl.Series:
    slot = [*CELL, "options", "slot"]
    return scores.select(slot).join(prior, on=slot, how="left", maintain_order="left")[column]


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
    is_drawn = scores["item"].is_in(drawn["item"].implode())
    sample = scores.filter(is_drawn)
    shares = sample.select(softmax("logprob", ["item", "order"])).to_series()
    nothing = pl.repeat(None, scores.height, dtype=pl.Float64, eager=True)
    return scores.with_columns(
        pride_probability=nothing.scatter(is_drawn.arg_true(), shares),
        pride_prior=pl.when(~is_drawn).then(_looked_up(scores, pride_prior(sample), "pride_prior")),
    )


def softmax(column: str, group: list[str]) -> pl.Expr:
    weight = (pl.col(column) - pl.col(column).max()).exp()
    return (weight / weight.sum()).over(group)
