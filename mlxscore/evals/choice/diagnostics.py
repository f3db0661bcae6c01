"""The pre-checks: how far each cell's answers depend on the order and on the letter."""

from string import ascii_uppercase

import polars as pl

from mlxscore.evals.choice.predictions import NEAR_TIE, TIE, Predictions
from mlxscore.evals.choice.tables import CELL

LOW_LETTER_MASS = 0.1

_correct = pl.col("correct")
_ties, _near_ties = (pl.col("margin") <= TIE).sum(), (pl.col("margin") < NEAR_TIE).sum()


def order_accuracies(by_order: pl.DataFrame) -> pl.DataFrame:
    return (
        _on_all_items(by_order)
        .group_by(*CELL, "order")
        .agg(n=pl.len(), accuracy=_correct.mean(), ties=_ties, near_ties=_near_ties)
    )


def slot_counts(by_order: pl.DataFrame) -> pl.DataFrame:
    """How often each slot is `predicted` under each order, zeros included."""
    rows = _on_all_items(by_order)
    group = [*CELL, "order"]
    slots = (
        rows.group_by(group)
        .agg(pl.col("options").max(), n=pl.len())
        .with_columns(slot=pl.int_ranges("options", dtype=pl.Int32))
        .explode("slot")
    )
    counts = rows.group_by(*group, "slot").len("predicted")
    return slots.join(counts, on=[*group, "slot"], how="left").select(
        *group,
        "slot",
        letter=_letter("slot"),
        predicted=pl.col("predicted").fill_null(0),
        share=pl.col("predicted").fill_null(0) / pl.col("n"),
    )


def gold_slot_accuracies(by_order: pl.DataFrame) -> pl.DataFrame:
    """Accuracy by the slot that shows the right option, over all orders."""
    return (
        by_order.filter(pl.col("continuation") != "text")
        .group_by(*CELL, slot="gold_slot")
        .agg(n=pl.len(), accuracy=_correct.mean())
        .select(*CELL, "slot", _letter("slot").alias("letter"), "n", "accuracy")
    )


def answer_checks(answers: pl.DataFrame, group: list[str]) -> pl.DataFrame:
    ties = answers.group_by(group).agg(ties=_ties, near_ties=_near_ties)
    return ties.join(_best_constant_letter(answers, group), on=group)


def warnings(checks: pl.DataFrame) -> list[str]:
    low = checks.filter(pl.col("letter_mass") < LOW_LETTER_MASS)
    return [
        f"{model} puts little probability on the letters in {rows.height} of its cells (a median "
        f"as low as {min(rows['letter_mass']):.2g}), so it ranks answers that it would not give. "
        "Check the template, the chat setting and how its tokenizer joins the letter."
        for (model,), rows in low.group_by("model", maintain_order=True)
    ]


def cell_diagnostics(predicted: Predictions) -> pl.DataFrame:
    """One row per cell. What the design cannot measure is null."""
    by_order, answers = predicted.by_order, predicted.answers
    identity = by_order.filter(order=0)
    parts = [
        answers.unique("item").group_by(CELL).agg(pl.col("position_dependent").sum(), n=pl.len()),
        _order_effects(by_order, answers),
        _best_constant_letter(identity, CELL),
        # RStd (Zheng et al. 2024): the spread, in points, of the recalls of the slots.
        identity.group_by(*CELL, "gold")
        .agg(_correct.mean())
        .group_by(CELL)
        .agg(rstd=100 * _correct.std(ddof=0)),
        _letter_mass(predicted.scores.filter(continuation="letter")),
    ]
    return pl.concat(parts, how="align_left")


def _order_effects(by_order: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Marginalising is an ensemble too, so its shift is split: the order's part, and the rest."""
    spread = (
        order_accuracies(by_order)
        .group_by(CELL)
        .agg(
            order_sd=pl.col("accuracy").std(ddof=0),
            identity=pl.col("accuracy").filter(pl.col("order") == 0).first(),
        )
    )
    weight = 1 / pl.col("orders")
    mean = by_order.group_by(CELL).agg(order_mean=(_correct * weight).sum() / weight.sum())
    return (
        answers.filter(endpoint="marginalised")
        .group_by(CELL)
        .agg(pl.col("correct", "stable", "same_letter").mean())
        .join(spread, on=CELL)
        .join(mean, on=CELL)
        .select(
            *CELL,
            "order_mean",
            "order_sd",
            order_effect=pl.col("order_mean") - pl.col("identity"),
            ensemble_effect=_correct - pl.col("order_mean"),
            stable_share="stable",
            same_letter_share="same_letter",
        )
    )


def _best_constant_letter(items: pl.DataFrame, group: list[str]) -> pl.DataFrame:
    keys = items.group_by(*group, "gold").len().sort("len", "gold", descending=[True, False])
    return keys.group_by(group).agg(
        constant_letter=_letter("gold").first(),
        constant_letter_accuracy=pl.col("len").filter(pl.col("gold").is_not_null()).max()
        / pl.col("len").sum(),
    )


def _letter_mass(scores: pl.DataFrame) -> pl.DataFrame:
    prompts = scores.group_by("item", "order").agg(
        pl.first(*CELL), mass=pl.col("logprob").exp().sum()
    )
    return prompts.group_by(CELL).agg(letter_mass=pl.col("mass").median())


def _on_all_items(by_order: pl.DataFrame) -> pl.DataFrame:
    """An item with fewer orders than others starts over, so every order covers the same items."""
    return (
        by_order.with_columns(most=pl.col("orders").max().over(CELL))
        .with_columns(order=pl.int_ranges("order", "most", "orders", dtype=pl.Int32))
        .explode("order")
    )


def _letter(column: str) -> pl.Expr:
    return pl.lit(ascii_uppercase).str.slice(pl.col(column), 1)
