"""The analysis: a pure function of a run's tables and its design."""

import statistics
from collections.abc import Sequence

import polars as pl

from mlxscore.evals.choice import diagnostics, groups, outputs, tables
from mlxscore.evals.choice.comparison import differences
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.discordant import discordant_sets, discordant_tables
from mlxscore.evals.choice.estimates import Paired, accuracies, gaps
from mlxscore.evals.choice.inspection import inspect
from mlxscore.evals.choice.outputs import Record
from mlxscore.evals.choice.predictions import Predictions, predict
from mlxscore.evals.choice.setups import setups
from mlxscore.evals.choice.tables import CELL
from mlxscore.plans import Analysis, Evidence


def analyze(design: Design, evidence: Evidence) -> Analysis:
    predicted = predict(design, evidence)
    paired = pair_answers(design, predicted.items, predicted.answers)
    estimates: list[Record] = []
    discordant: list[Record] = []
    for name in design.benchmarks:
        quantities = accuracies(design, name) + gaps(design, name)
        estimates += outputs.estimate_rows(name, paired[name].estimates(quantities))
        discordant += discordant_sets(name, quantities, paired[name])
    found = tabulate(design, evidence, predicted, paired, estimates, discordant)
    compared = differences(design, paired, diagnostics.order_accuracies(predicted.by_order))
    compared = outputs.in_order(design, compared)
    return Analysis(
        found.results | {"differences": compared.to_dicts()},
        {**found.tables, **({"differences": compared} if compared.height else {})},
    )


def pair_answers(design: Design, items: pl.DataFrame, answers: pl.DataFrame) -> dict[str, Paired]:
    return {
        b: Paired(items.filter(benchmark=b), answers.filter(benchmark=b)) for b in design.benchmarks
    }


def chances(design: Design, items: pl.DataFrame, benchmark: str) -> dict[str, float]:
    """The accuracy of guessing, by condition."""
    return {
        name: statistics.mean(1 / items.filter(benchmark=benchmark, condition=name)["options"])
        for name in design.conditions_of(benchmark)
    }


def tabulate(
    design: Design,
    evidence: Evidence,
    predicted: Predictions,
    paired: dict[str, Paired],
    estimates: Sequence[Record],
    discordant: list[Record],
    method: str = "cluster",
) -> Analysis:
    """The tables and results that go with these estimates. Those by `method` lead."""
    every = pl.DataFrame(estimates, schema=outputs.ESTIMATES)
    primary = every.filter(subset="all", intervals=method)
    cells = primary.filter(quantity="accuracy").rename({"estimate": "accuracy"})
    items, by_order = groups.with_groups(predicted.items, design.by), predicted.by_order
    answers = predicted.answers.join(items.select(*tables.ITEM[1:], "group"), on=tables.ITEM[1:])
    answers = answers.join(by_order.filter(order=0).select("item", "gold"), on="item")
    # Where a file puts true options first, their texts are still ranked without any slot.
    slotless = [name for name in design.benchmarks if design.is_sorted_by_truth(name)]
    answers = answers.with_columns(pl.when(~pl.col("benchmark").is_in(slotless)).then("gold"))
    by_group = [
        row
        for name in design.benchmarks
        for row in groups.group_rows(
            name, list(design.models), items.filter(benchmark=name), paired[name]
        )
    ]
    in_groups = pl.concat([answers, answers.with_columns(group=pl.lit(groups.MEAN))])
    key, grouped = [*CELL, "endpoint"], pl.DataFrame(by_group, groups.GROUPS, orient="row")
    by_cell = {
        "cells": outputs.cells_table(cells, diagnostics.answer_checks(answers, key), key),
        "groups": outputs.cells_table(
            grouped, diagnostics.answer_checks(in_groups, [*key, "group"]), [*key, "group"]
        ),
        "diagnostics": diagnostics.cell_diagnostics(predicted),
        "orders": diagnostics.order_accuracies(by_order),
        "slots": diagnostics.slot_counts(by_order),
        "gold_slots": diagnostics.gold_slot_accuracies(by_order),
        "priors": predicted.prior,
        "predictions": outputs.predictions_table(predicted),
    }
    frames = {name: outputs.in_order(design, frame) for name, frame in by_cell.items()} | {
        "estimates": every,
        "dropped": tables.stored(evidence, "dropped", tables.DROPPED),
        **discordant_tables(discordant),
    }
    if evidence.with_text:
        wrong = inspect(predicted, only=["wrong"]).answers
        frames["wrong_items"] = wrong.with_columns(
            gold=pl.col("choices").list.get("gold"), option=pl.col("choices").list.get("option")
        ).drop("choices")
    unpaired = tables.stored(evidence, "unpaired", tables.UNPAIRED).select("benchmark", "item_id")
    shifts = primary.filter(endpoint="shift").sort(-pl.col("estimate").abs(), maintain_order=True)
    results = {
        "largest_shift": next(shifts.drop("subset", "intervals").iter_rows(named=True), None),
        "scope": {
            name: list(getattr(design, name)) for name in ("models", "benchmarks", "conditions")
        },
        "warnings": diagnostics.warnings(frames["diagnostics"]),
        "settings": design.model_dump(mode="json", include={"study", "conditions", "continuation"})
        | {"orders": design.scored_orders},
        "items": {
            "planned": items.height * len(design.models),
            "finished": by_order.filter(order=0).height,
            "kept": items.n_unique(["benchmark", "item_id"]),
            "sampled": any(each.limit or each.sample for each in design.benchmarks.values()),
            "dropped": frames["dropped"].height,
            "unpaired": unpaired.n_unique(),
        },
        "continuations": {name: design.continuation_of(name) for name in design.benchmarks},
        "setups": list(setups(design)),
        "chance": {name: chances(design, items, name) for name in design.benchmarks},
        **{name: frames[name].to_dicts() for name in ("cells", "diagnostics")},
        "quantities": primary.filter(pl.col("quantity") != "accuracy").to_dicts(),
        "discordant": discordant,
    }
    return Analysis(results, {k: v for k, v in frames.items() if v.height or k == "cells"})
