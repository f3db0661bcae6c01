"""The evaluation's analysis, with the study's quantities, published results and verdict."""

import polars as pl

from mlxscore.evals.choice.analysis import pair_answers, tabulate
from mlxscore.evals.choice.close_calls import close_calls as close_calls_under
from mlxscore.evals.choice.outputs import in_order
from mlxscore.evals.choice.predictions import predict
from mlxscore.evals.choice.tables import stored
from mlxscore.plans import Analysis, Evidence
from mlxscore.studies.option_order import reproduction
from mlxscore.studies.option_order.decisions import estimate_benchmark
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.outcome import decisions_table, verdict
from mlxscore.studies.option_order.patched import PATCHED, turnover
from mlxscore.studies.option_order.published import PUBLISHED


def close_calls(design: Design, evidence: Evidence) -> pl.DataFrame:
    return close_calls_under(design, evidence, design.intervals.seed)


def analyze(design: Design, evidence: Evidence) -> Analysis:
    predicted = predict(design, evidence, design.intervals.seed)
    published = stored(evidence, "published", PUBLISHED)
    answers = pl.concat(
        [predicted.answers, reproduction.published_answers(published)], how="diagonal_relaxed"
    )
    paired = pair_answers(design, predicted.items, answers)
    benchmarks = [estimate_benchmark(design, b, predicted.items, paired[b]) for b in paired]
    estimates = [row for each in benchmarks for row in each.rows(design.intervals.method)]
    patched = stored(evidence, "patched", PATCHED)
    discordant = [
        found
        for each in benchmarks
        for found in turnover(design, each, paired[each.benchmark], published, patched)
    ]
    general = tabulate(
        design, evidence, predicted, paired, estimates, discordant, design.intervals.method
    )

    decided = verdict(design, benchmarks, evidence.registered)
    compared = reproduction.compare_items(published, predicted.scores, predicted.by_order)
    own = {
        "reproduction": in_order(design, reproduction.compare_cells(compared)),
        "reproduction_items": in_order(design, compared),
        "decisions": decisions_table(decided["decisions"]),
    }
    results = decided | general.results | decided  # the verdict stands first, and its keys win
    results["caveat"] = design.caveat
    results["reproduction"] = own["reproduction"].to_dicts()
    results["settings"] |= design.model_dump(mode="json", include={"intervals", "thresholds"})
    if differing := own["reproduction"]["differing_gold"].sum():
        results["warnings"].append(
            f"{differing} published rows have another answer key than the item with their id, so "
            "they may be of other items. Check the sources, the sample and the seed."
        )
    return Analysis(results, {**general.tables, **{k: v for k, v in own.items() if v.height}})
