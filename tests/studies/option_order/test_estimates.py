import polars as pl
import pytest
from scipy.stats import binomtest

from mlxscore.report import csv_bytes
from tests.studies.option_order.simulated import (
    analysed,
    decision,
    design_of,
    estimate,
    full_study,
    items_of,
    planted,
    right,
    scores_of,
    shipped_design,
    study,
)

PUBLISHED_GAPS = {
    "base": (0.1973244147, 0.1557739309, 0.2388748985, 3.0906782823e-19),
    "arm_a": (0.1772575251, 0.1377621521, 0.2167528981, 1.4977681815e-17),
    "arm_b": (0.1354515050, 0.0955747812, 0.1753282289, 8.6588768084e-11),
}


def test_the_shipped_counts_give_the_published_gaps_intervals_and_tests():
    counts, cells = shipped_design().published.counts, {}
    for each in counts:
        cells[each.model, "en"] = right(each.source, each.n)
        cells[each.model, "pl"] = right(each.target, each.n, skip=each.source_only)
    figures = [each.model_dump() | {"benchmark": "quiz"} for each in counts]
    analysis = study(cells, intervals={"method": "published"}, published={"counts": figures})
    for model, (*expected, p) in PUBLISHED_GAPS.items():
        for endpoint in ("published", "identity"):
            gap = estimate(analysis, "gap", endpoint, model=model, intervals="published")
            assert [gap["estimate"], gap["low"], gap["high"]] == pytest.approx(expected, abs=1e-10)
        assert gap["sign_test_p"] == pytest.approx(p, rel=1e-10, abs=0)
    contrasts = {
        "pretraining_gap": -12,
        "pretraining_source": -82,
        "pretraining_target": -70,
        "transplant_gap": -25,
        "transplant_source": 1,
        "transplant_target": 26,
    }
    for name, items in contrasts.items():
        for endpoint in ("published", "identity"):
            found = estimate(analysis, name, endpoint, intervals="published")
            assert found["estimate"] == items / 598
    assert decision(analysis, "gap_size/base")["labels"]["published"] == "large"
    assert decision(analysis, "gap_size/base")["clustered_labels"]["identity"] == "large"
    assert "quiz/narrowing/arm_a" in analysis.results["decisions_without_published_label"]


def test_uncorrected_a_cell_whose_passages_agree_counts_each_passage_once():
    scores = planted(right(120, 200))
    design = design_of([("base", "en")], intervals={"corrected": False})
    analysis = analysed(scores, design, items=items_of(scores, per_cluster=4))
    cell = estimate(analysis, "accuracy", "identity")
    assert (cell["low"], cell["high"]) == pytest.approx(
        binomtest(30, 50).proportion_ci(method="wilson")
    )


def test_a_shift_is_paired_and_subsets_use_only_their_items():
    scores = scores_of({("base", "en"): (right(400), right(406)), ("base", "pl"): right(300)})
    analysis = analysed(scores, items=items_of(scores, position_dependent=range(100)))
    shift = estimate(analysis, "gap", "shift")
    assert shift["estimate"] == 0.01 and 0 < shift["low"] < shift["high"] < 0.02
    for endpoint in ("identity", "marginalised"):
        assert estimate(analysis, "gap", endpoint, "stable")["estimate"] == 100 / 594
    assert estimate(analysis, "gap", "marginalised", "position_free")["estimate"] == 106 / 500


def test_a_recovery_is_not_clipped_and_has_no_interval_when_the_gap_is_in_doubt():
    cells = {"en": right(303), "pl": right(300, skip=20), "pl_assisted": right(306, skip=20)}
    found = estimate(
        study({("base", c): v for c, v in cells.items()}), "assist_recovery", "identity"
    )
    assert (found["estimate"], found["low"]) == (2, None)


def test_unpaired_conditions_have_no_gap():
    scores = pl.concat([planted(right(9, 12)), planted(right(5, 20), condition="pl", first=12)])
    analysis = analysed(scores, design_of([("base", "en"), ("base", "pl")], roles=False), False)
    cells = analysis.tables["cells"].filter(endpoint="identity")
    assert cells["n", "accuracy"].rows() == [(12, 0.75), (20, 0.25)]
    assert analysis.results["quantities"] == analysis.results["discordant"] == []


def test_discordant_pairs_enter_and_leave():
    english, polish = (right(6, 10), right(7, 10)), (right(2, 10), right(3, 10) | right(1, 10, 9))
    analysis = study({("base", "en"): english, ("base", "pl"): polish})
    forward, reverse = analysis.results["discordant"]
    assert forward["binding"] and forward["kept"] == ["quiz-3", "quiz-4", "quiz-5"]
    assert (forward["entering"], forward["leaving"]) == (["quiz-6"], ["quiz-2"])
    assert reverse["entering"] == ["quiz-9"]
    assert estimate(analysis, "gap", "marginalised")["estimate"] == (4 - 1) / 10
    assert analysis.tables["discordant_pairs"].height == 6


def test_the_output_does_not_depend_on_the_order_of_the_rows():
    design, tables = full_study(sizes=(30, 20))
    shuffled = {k: v.sample(fraction=1, shuffle=True, seed=1) for k, v in tables.items()}
    first, second = (analysed(design=design, **each) for each in (tables, shuffled))
    assert repr(first.results) == repr(second.results)
    assert list(first.results)[:3] == ["outcome", "corrections", "kill_criterion_met"]
    assert len(first.results["decisions"]) == 62
    for name, table in first.tables.items():
        assert csv_bytes(table) == csv_bytes(second.tables[name]), name
