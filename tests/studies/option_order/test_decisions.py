import json

import polars as pl
import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.studies.option_order.published import read_published
from tests.studies.option_order.simulated import (
    analysed,
    decision,
    design_of,
    estimate,
    items_of,
    right,
    scores_of,
    study,
)

STEADY = {("base", "en"): right(400), ("base", "pl"): right(300)}
MOVED = {("base", "en"): (right(400), right(350)), ("base", "pl"): right(300)}
CONDITIONS = ("en", "pl", "pl_assisted", "en_scaf_pl", "pl_scaf_en")


def labels(rule, counts, n=600):
    """Each row of counts is another model, scored in the first so many conditions."""
    cells = {
        (f"m{index}", condition): right(count, n)
        for index, row in enumerate(counts)
        for condition, count in zip(CONDITIONS, row, strict=False)
    }
    found = [each for each in study(cells).results["decisions"] if each["rule"] == rule]
    assert not any(each["moved"] for each in found)
    return [each["labels"]["marginalised"] for each in found]


@pytest.mark.parametrize(("n", "least"), [(598, 171), (589, 168)])
def test_floor(n, least):
    assert labels("floor", [[least - 1], [least]], n) == ["floor", "above_floor"]


GAPS = {
    "gap_sign": {(400, 300): "positive", (300, 400): "reversed", (301, 300): "not_detected"},
    "gap_size": {
        (329, 300): "small",
        (330, 300): "moderate",
        (359, 300): "moderate",
        (360, 300): "large",
    },
    "scaffold": {
        (400, 300, 300, 417, 283): "format_neutral",
        (400, 300, 300, 382, 300): "format_sensitive",
        (400, 300, 300, 400, 318): "format_sensitive",
    },
    "assist": {
        (301, 300, 400): "undefined",
        (300, 300, 400): "undefined",
        (400, 300, 370): "comprehension_dominant",
        (400, 300, 369): "mixed",
        (400, 300, 331): "mixed",
        (400, 300, 330): "not_comprehension",
        (419, 300, 353): "mixed",
        (428, 300, 402): "comprehension_dominant",
    },
}


@pytest.mark.parametrize("rule", GAPS)
def test_labels_on_and_beside_each_edge(rule):
    assert labels(rule, GAPS[rule]) == list(GAPS[rule].values())


@pytest.mark.parametrize(
    ("english", "polish", "expected"),
    [
        (400, 300, "no_detected_change no_detected_gain no_narrowing no_detected_change"),
        (400, 250, "widens loss no_narrowing narrower"),
        (370, 330, "narrows gain mixed wider"),
        (400, 330, "narrows gain access wider"),
        (370, 300, "narrows no_detected_gain erosion wider"),
        (397, 303, "narrows no_detected_gain unattributed wider"),
    ],
)
def test_contrasts(english, polish, expected):
    arm_a = {("arm_a", "en"): right(english), ("arm_a", "pl"): right(polish)}
    arm_b = {("arm_b", condition): hits for (_, condition), hits in STEADY.items()}
    analysis = study(STEADY | arm_a | arm_b)
    names = ["narrowing/arm_a", "target_access/arm_a", "erosion/arm_a", "transplant/arm_b"]
    assert [decision(analysis, name)["labels"]["identity"] for name in names] == expected.split()


@pytest.mark.parametrize(("shift", "met"), [(6, True), (7, False)])
def test_holds_whether_or_not_the_inclusive_kill_criterion_is_met(shift, met):
    results = study(STEADY | {("base", "en"): (right(400), right(400 - shift))}).results
    assert (results["outcome"], results["kill_criterion_met"]) == ("holds", met)
    assert results["largest_shift"]["estimate"] == -shift / 600
    assert "scaffold" in results["scope"]["rules_left_out"]
    assumed = [each["key"] for each in results["assumptions"]]
    assert "thresholds.gap_large" in assumed and "thresholds.assist_mixed" not in assumed


def test_the_kill_criterion_watches_gaps_as_well_as_cells():
    cells = {("base", "en"): (right(400), right(404)), ("base", "pl"): (right(300), right(296))}
    assert study(cells).results["kill_criterion_met"] is False


def test_a_correction_is_restated_and_outranks_weak_cells_elsewhere():
    weak = {("other", "en"): (right(400), right(150)), ("other", "pl"): right(300)}
    results = study(MOVED | weak).results
    assert results["outcome"] == "correction"
    (correction,) = results["corrections"]
    for part in ("is moderate: 8.3 points", "is large: 16.7 points", "large from +10"):
        assert part in correction["correction"]
    assert "quiz/gap_size/other" in results["decisions_by_outcome"]["insufficient_signal"]
    assert study(STEADY | weak).results["outcome"] == "insufficient_signal"


def test_nothing_holds_on_fewer_than_ten_clusters():
    scores = scores_of(STEADY)
    analysis = analysed(scores, items=items_of(scores, per_cluster=67))
    assert decision(analysis, "gap_sign/base")["labels"]["identity"] == "undetermined"
    assert analysis.results["outcome"] == "insufficient_signal"


def test_an_unregistered_run_gets_estimates_only():
    results = analysed(scores_of(MOVED), registered=False).results
    assert list(results.values())[:3] == ["unregistered", [], None]
    assert all(each["estimates"] and not each["labels"] for each in results["decisions"])


def test_an_item_that_lacks_an_order_is_left_out_and_not_counted_wrong():
    scores = scores_of(STEADY)
    analysis = analysed(
        scores.remove(condition="pl", item_id="quiz-0", order=3), items=items_of(scores)
    )
    assert list(analysis.results.values())[:3] == ["incomplete", [], None]
    assert analysis.results["decisions_by_outcome"]["holds"] == ["quiz/floor/base/en"]
    assert estimate(analysis, "accuracy", "identity", condition="pl")["estimate"] == 299 / 599
    assert estimate(analysis, "gap", "marginalised")["estimate"] == 100 / 599


def test_a_published_label_that_is_not_reproduced_outranks_a_correction():
    given = {"benchmark": "quiz", "model": "base", "rule": "gap_sign", "label": "reversed"}
    results = study(MOVED, published={"labels": [given]}).results
    assert results["outcome"] == "not_reproduced" and len(results["corrections"]) == 1


def test_a_published_recovery_implies_a_label():
    recovery = {"benchmark": "quiz", "model": "base", "n": 600, "gain": 102, "gap": 128}
    cells = STEADY | {("base", "pl_assisted"): right(350)}
    found = decision(study(cells, published={"recoveries": [recovery]}), "assist/base")
    assert found["labels"]["published"] == "comprehension_dominant"
    assert found["outcome"] == "not_reproduced"


def published_rows(folder, cells, **changes):
    rows = [
        {
            "tag": "old",
            "benchmark": f"quiz_{language}",
            "pair_id": f"quiz-{item}",
            "lang": language,
            "gold": "ABCD"[item % 4],
            "pred": "ABCD"[(item + (not hit)) % 4],
            "logprobs": [-1.5, -1.5, -1.5, -1.5],
        }
        | changes
        for (_, language), hits in cells.items()
        for item, hit in enumerate(hits)
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    design = design_of(cells, published={"scores": ["rows.jsonl"], "tags": {"old": "base"}})
    return design, read_published(design, folder)[0]


def test_published_rows_are_compared_on_our_items_and_never_replace_ours(tmp_path):
    theirs = {("base", "en"): right(340, 602), ("base", "pl"): right(300, 602)}
    design, published = published_rows(tmp_path, theirs)
    analysis = analysed(scores_of(STEADY), design, published=published)
    found = decision(analysis, "gap_size/base")
    assert (found["labels"]["published"], found["labels"]["identity"]) == ("moderate", "large")
    assert found["estimates"]["published"]["estimate"] == 40 / 600
    compared = analysis.tables["reproduction"].filter(pl.col("condition") == "en")
    assert compared["n", "same_prediction", "differing_at_published_tie"].row(0) == (600, 540, 60)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"pred": "7"}, "line 1 .*malformed"), ({"tag": "x"}, "published.tags")],
)
def test_unusable_published_rows_are_refused(tmp_path, changes, message):
    with pytest.raises(MlxscoreError, match=message):
        published_rows(tmp_path, STEADY, **changes)
