"""The analysis: a pure function of a run's tables and its design."""

import polars as pl

from mlxscore.plans import Analysis, Evidence
from mlxscore.studies.option_order import diagnostics, endpoints, outputs, reproduction, tables
from mlxscore.studies.option_order.decisions import estimate_benchmark
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.discordant import discordant_sets, discordant_tables
from mlxscore.studies.option_order.outcome import verdict

_SCORED = {"logprob": pl.Float64(), "tokens": pl.Int32()}
_SETTINGS = {"study", "conditions", "continuation", "intervals", "thresholds"}


def analyze(design: Design, evidence: Evidence) -> Analysis:
    def stored(name: str, schema: pl.Schema) -> pl.DataFrame:
        return evidence.tables.get(name, schema.to_frame()).select(schema.names()).cast(schema)

    items, published = stored("items", tables.ITEMS), stored("published", tables.PUBLISHED)
    scores = endpoints.finished_scores(
        design, items, stored("scores", pl.Schema(tables.SCORE_KEYS | _SCORED))
    )
    prior = endpoints.content_free_prior(
        design, stored("content_free", pl.Schema(tables.CONTENT_FREE_KEYS | _SCORED))
    )
    by_order = endpoints.order_predictions(scores)
    answers = (
        endpoints.predictions(design, scores, by_order, prior)
        .join(endpoints.steadiness(by_order), on=endpoints.ITEM)
        .join(items, on=["benchmark", "condition", "item_id"])
    )

    with_published = pl.concat([answers, reproduction.published_answers(published)], how="diagonal")
    benchmarks = [estimate_benchmark(design, b, items, with_published) for b in design.benchmarks]
    decided = verdict(design, benchmarks, evidence.registered)
    discordant = [
        each
        for estimated in benchmarks
        for each in discordant_sets(design, estimated.benchmark, estimated.quantities, answers)
    ]

    estimates = outputs.estimates_table(design, benchmarks)
    primary = estimates.filter(subset="all", intervals=design.intervals.method)
    checks = diagnostics.cell_diagnostics(design, scores, by_order, answers)
    compared = reproduction.compare_items(published, scores, by_order)
    by_cell = {
        "cells": outputs.cells_table(primary, checks, diagnostics.tie_counts(answers)),
        "diagnostics": checks,
        "orders": diagnostics.order_accuracies(by_order),
        "slots": diagnostics.slot_counts(by_order),
        "priors": prior,
        "predictions": outputs.predictions_table(by_order, answers),
        "reproduction": reproduction.compare_cells(compared),
        "reproduction_items": compared,
    }
    frames = {name: outputs.in_order(design, frame) for name, frame in by_cell.items()} | {
        "estimates": estimates,
        "decisions": outputs.decisions_table(decided["decisions"]),
        "dropped": stored("dropped", tables.DROPPED),
        **discordant_tables(discordant),
    }
    results = decided | {
        "caveat": design.caveat,
        "warnings": _warnings(frames["diagnostics"], frames["reproduction"]),
        "settings": design.model_dump(mode="json", include=_SETTINGS)
        | {"orders": design.scored_orders},
        "items": {
            "planned": items.height * len(design.models),
            "finished": by_order.filter(order=0).height,
            "dropped": frames["dropped"].height,
        },
        "chance": {estimated.benchmark: estimated.chance for estimated in benchmarks},
        **{name: frames[name].to_dicts() for name in ("cells", "diagnostics", "reproduction")},
        "quantities": primary.filter(pl.col("quantity") != "accuracy").to_dicts(),
        "discordant": discordant,
    }
    return Analysis(results, {k: v for k, v in frames.items() if v.height or k == "cells"})


def _warnings(checks: pl.DataFrame, reproduced: pl.DataFrame) -> list[str]:
    low = checks.filter(pl.col("letter_mass") < diagnostics.LOW_LETTER_MASS)
    warnings = [
        f"{model} puts little probability on the letters in {rows.height} of its cells (a median "
        f"as low as {min(rows['letter_mass']):.2g}), so it ranks answers that it would not give. "
        "Check the template, the chat setting and how its tokenizer joins the letter."
        for (model,), rows in low.group_by("model", maintain_order=True)
    ]
    if differing := reproduced["differing_gold"].sum():
        warnings.append(
            f"{differing} published rows have another answer key than the item with their id, so "
            "they may be of other items. Check the sources, the sample and the seed."
        )
    return warnings
