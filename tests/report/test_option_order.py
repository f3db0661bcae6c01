import polars as pl
import pytest
from rich.console import Console

from mlxscore.studies.option_order import html, summary
from tests.studies.option_order.simulated import (
    analysed,
    design_of,
    items_of,
    right,
    scores_of,
    study,
)

MANIFEST = {
    "exploratory": False,
    "registration": None,
    "device": "cpu",
    "versions": {},
    "notes": [],
    "jobs": {},
    "inputs": {},
}
MOVED = {("<b>m", "en"): (right(400), right(350)), ("<b>m", "pl"): right(300)}


def printed(analysis):
    console = Console(width=200, color_system=None)
    with console.capture() as capture:
        console.print(summary(analysis))
    assert max(map(len, capture.get().splitlines())) <= 80
    return " ".join(capture.get().split())


def test_a_correction_leads_the_page_and_names_stay_text():
    analysis = study(MOVED)
    page = html(analysis, MANIFEST)
    landmarks = [
        "changes 1 of 4 registered decisions",
        "&lt;b&gt;m is moderate: 8.3 points",
        'class="marked"',
        "<svg",
        "thresholds.gap_large",
        "Provenance",
    ]
    assert sorted(landmarks, key=page.index) == landmarks
    assert "<b>" not in page
    assert "gap size large moderate correction" in printed(analysis)


def test_score_shows_both_endpoints_the_gap_and_accuracy_without_falsified_items():
    scores = scores_of(MOVED)
    items = items_of(scores, position_dependent=range(100))
    text = printed(analysed(scores, design_of(MOVED, roles=False), False, items=items))
    assert "en 600 66.7 [62.8, 70.3] 58.3 [54.3, 62.2] 3.6 91.7" in text
    assert "gap en - pl 600 +16.7" in text
    assert "orders: 100. Without them (identity / marginalised): en 60.0 / 50.0" in text
    assert "Outcome" not in text


@pytest.mark.parametrize("keys", [{"orders": "identity"}, {"continuation": "text"}])
def test_one_order_claims_no_marginalised_accuracy(keys):
    analysis = analysed(scores_of(MOVED).filter(order=0), design_of(MOVED, False, **keys), False)
    for text in (printed(analysis), html(analysis, MANIFEST)):
        assert "66.7 [62.8, 70.3]" in text and "arginalised" not in text


@pytest.mark.parametrize("finished", [0, 600])
def test_an_unfinished_run_says_so(finished):
    scores = scores_of(MOVED)
    partial = scores.filter(pl.col("condition") == "en").head(16 * finished)
    analysis = analysed(partial, design_of(MOVED), items=items_of(scores))
    for text in (printed(analysis), html(analysis, MANIFEST)):
        assert f"unfinished: {finished} of 1,200" in text and "no answer yet" in text


def test_a_negative_gap_is_not_called_just_small():
    analysis = study({("m", "en"): right(300), ("m", "pl"): right(420)})
    for text in (printed(analysis), html(analysis, MANIFEST)):
        assert "small (negative)" in text


def test_the_designs_caveat_is_told_and_equal_answers_still_leave_a_doubt():
    alike = {("m", "en"): right(300), ("m", "pl"): right(300)}
    analysis = analysed(scores_of(alike), design_of(alike, caveat="Too few."))
    for text in (printed(analysis), html(analysis, MANIFEST)):
        assert "Too few." in text and "+0.0 [-0.5, +0.5]" in text


def test_the_page_names_no_local_folder():
    home = "/Users/Ola Nowak/secret"
    job = dict.fromkeys(["revision", "weights", "tokenizer", "adapter", "dtype"])
    job |= {"requests": 1, "distinct_tokens": 1}
    manifest = MANIFEST | {
        "inputs": {f"{home}/en/q.csv": "1", f"{home}/pl/q.csv": "2", "hf://datasets/a/b/c": "3"},
        "jobs": {"m": job | {"model": f"{home}/arm"}, "n": job | {"model": "Qwen/Qwen2.5-1.5B"}},
        "notes": [f"No ids in {home}/a.csv and {home}/b.csv; see N/A in hf://datasets/a/b/c."],
    }
    page = html(study(MOVED), manifest)
    assert "Nowak" not in page and "secret" not in page
    for kept in ("…/en/q.csv", "…/pl/q.csv", "…/arm", "Qwen/Qwen2.5-1.5B"):
        assert f"<td>{kept}</td>" in page
    assert "No ids in …/a.csv and …/b.csv; see N/A in hf://datasets/a/b/c." in page
