import json

import polars as pl
import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.studies.option_order.patched import read_patched
from mlxscore.studies.option_order.published import read_published
from mlxscore.studies.option_order.report import words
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


def test_a_correction_is_restated_with_the_paired_interval_of_its_shift():
    results = study(MOVED).results
    (correction,) = results["corrections"]
    # 50 of 600 pairs turn one way. Bonett and Price add one each way: -50/602 ± 1.96 · 0.01149.
    for part in (
        "is moderate: 8.3 points",
        "is large: 16.7 points",
        "moderate if gap < 10 points; else large",
        "The paired shift: -8.3 points [-10.6, -6.1].",
    ):
        assert part in correction["correction"]
    assert correction["within_noise"] is False and "noise" not in correction["correction"]


def test_a_correction_says_when_noise_could_explain_it_and_when_the_kill_criterion_is_met():
    results = study(STEADY | {("base", "en"): (right(360), right(359))}).results
    (correction,) = results["corrections"]
    # One pair turns: -1/602 ± 1.96 · √(3 - 1/602) / 602.
    assert "shift: -0.2 points [-0.7, 0.4]" in correction["correction"]
    assert "noise could explain it" in correction["correction"]
    assert "Noise could explain it." in words.answer(results)
    assert "is met, yet a correction stands" in words.kill_criterion(results)


def test_a_label_that_moves_is_a_correction_even_at_chance_level():
    results = study({("base", "en"): (right(400), right(150)), ("base", "pl"): right(300)}).results
    moved = ["quiz/floor/base/en", "quiz/gap_sign/base", "quiz/gap_size/base"]
    assert [each["name"] for each in results["decisions"] if each["moved"]] == moved
    assert results["decisions_by_outcome"]["correction"] == moved
    assert "changes 3 of 4" in words.answer(results)
    assert "above chance when marginalised: base/en." in results["corrections"][1]["correction"]


def test_a_label_that_stays_at_chance_level_does_not_hold_unless_its_rule_says_so():
    weak = {("base", "en"): right(150), ("base", "pl"): right(300)}
    analysis = study(weak, rules={"gap_size": {"needs_signal": False}})
    assert decision(analysis, "gap_sign/base")["outcome"] == "insufficient_signal"
    assert decision(analysis, "gap_size/base")["outcome"] == "holds"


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


def turnover(analysis):
    forward = analysis.tables["discordant"].filter(direction="forward")
    return forward["baseline", "kept", "entering", "leaving", "unscored"].row(0)


def test_turnover_is_counted_against_the_published_rows(tmp_path):
    # Ours are pairs 300 to 399. Theirs are 390 to 413, and the excluded 600 and 601.
    english = right(24, 602, skip=390) | right(2, 602, skip=600)
    theirs = {("base", "en"): english, ("base", "pl"): right(0, 602)}
    design, published = published_rows(tmp_path, theirs)
    analysis = analysed(scores_of(STEADY), design, published=published)
    assert turnover(analysis) == ("published rows", 10, 90, 14, 2)
    assert "10 kept, 90 entering, 14 leaving; 2 more" in words.turnover(analysis.results)[0]
    assert turnover(study(STEADY)) == ("identity", 100, 0, 0, 0)


def patched(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8-sig")
    lists = [{"benchmark": "quiz", "model": "base", "forward": name}]
    design = design_of(STEADY, published={"discordant": lists})
    dropped = pl.DataFrame({"benchmark": ["quiz"], "item_id": ["quiz-600"]})
    return read_patched(design, folder, {"items": items_of(scores_of(STEADY)), "dropped": dropped})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ids.txt", "quiz-300\r\nquiz-5 \r\n\r\nquiz-600\r\nquiz-301"),
        ("ids.json", '["quiz-300", "quiz-5", "quiz-600", "quiz-301"]'),
    ],
)
def test_an_id_list_outranks_the_published_rows(tmp_path, name, text):
    design, published = published_rows(tmp_path, STEADY)
    tables = {"published": published, "patched": patched(tmp_path, name, text)}
    analysis = analysed(scores_of(STEADY), design, **tables)
    assert turnover(analysis) == ("id list", 2, 98, 1, 1)
    assert analysis.results["discordant"][0]["leaving"] == ["quiz-5"]


@pytest.mark.parametrize(("text", "named"), [("quiz-1\n77", "names 77"), ("", "names no pair")])
def test_an_id_list_of_other_items_is_refused(tmp_path, text, named):
    with pytest.raises(MlxscoreError, match=named):
        patched(tmp_path, "ids.txt", text)
