"""What published results say, for comparison with the rescored identity order."""

from collections.abc import Sequence
from fractions import Fraction

import polars as pl

from mlxscore.evals.choice.estimates import Cell, Estimate, Quantity
from mlxscore.evals.choice.tables import CELL, ITEM
from mlxscore.stats.intervals import wilson_interval
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.figures import Counts
from mlxscore.studies.option_order.resampling import wald_interval


def published_figures(
    design: Design, benchmark: str, quantities: Sequence[Quantity]
) -> dict[Quantity, Estimate]:
    """The estimates that follow from the figures in the design, by the published methods."""
    roles = design.condition_roles
    counts = {each.model: each for each in design.published.counts if each.benchmark == benchmark}
    right = {
        Cell(model, roles[side]): getattr(each, side)
        for model, each in counts.items()
        for side in ("source", "target")
        if side in roles
    }
    recoveries = {
        each.model: Estimate(each.n, Fraction(each.gain, each.gap))
        for each in design.published.recoveries
        if each.benchmark == benchmark
    }
    figures = {}
    for quantity in quantities:
        if quantity.name == "assist_recovery" and quantity.model in recoveries:
            figures[quantity] = recoveries[quantity.model]
        elif all(cell in right for cell in quantity.cells):
            figures[quantity] = _from_counts(quantity, counts, right)
    return figures


def _from_counts(quantity: Quantity, counts: dict[str, Counts], right: dict[Cell, int]) -> Estimate:
    share = {cell: Fraction(right[cell], counts[cell.model].n) for cell in quantity.cells}
    value = Fraction(sum(share[c] for c in quantity.plus) - sum(share[c] for c in quantity.minus))
    own = counts[quantity.model]
    if quantity.name == "accuracy":
        return Estimate(own.n, value, *wilson_interval(float(value), own.n))
    if quantity.name == "gap":
        return Estimate(own.n, value, *wald_interval(own.source_only, own.target_only, own.n))
    return Estimate(own.n, value)  # a contrast's interval needs the items


def published_answers(published: pl.DataFrame) -> pl.DataFrame:
    """Published rows as one more endpoint, so that they are estimated as ours are."""
    return published.select(
        *ITEM, endpoint=pl.lit("published"), correct=pl.col("predicted") == pl.col("gold")
    )


def compare_items(
    published: pl.DataFrame, scores: pl.DataFrame, by_order: pl.DataFrame
) -> pl.DataFrame:
    """Published against rescored, for each item that both have."""
    theirs = pl.col("logprobs").list.get(pl.col("slot"), null_on_oob=True)
    differences = (
        scores.filter(order=0)
        .join(published, on=ITEM)
        .group_by(ITEM)
        .agg(logprob_difference=(pl.col("score") - theirs).abs().max())
    )
    return (
        by_order.filter(order=0)
        .join(published, on=ITEM, suffix="_published")
        .join(differences, on=ITEM)
        .select(
            *ITEM,
            "gold",
            published_gold="gold_published",
            rescored="option",
            published="predicted",
            published_tie=(pl.col("logprobs").list.sort().list.diff().list.last() == 0),
            logprob_difference="logprob_difference",
        )
    )


def compare_cells(compared: pl.DataFrame) -> pl.DataFrame:
    differs = pl.col("rescored") != pl.col("published")
    return compared.group_by(CELL).agg(
        n=pl.len(),
        same_prediction=(~differs).sum(),
        differing_at_published_tie=(differs & pl.col("published_tie")).sum(),
        differing_gold=(pl.col("gold") != pl.col("published_gold")).sum(),
        median_logprob_difference=pl.col("logprob_difference").median(),
        max_logprob_difference=pl.col("logprob_difference").max(),
    )
