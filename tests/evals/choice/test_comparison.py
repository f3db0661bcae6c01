import numpy as np
import polars as pl
import pytest
from rich.console import Console
from scipy.stats import norm

from mlxscore.evals import choice
from mlxscore.plans import Evidence
from mlxscore.report import exports
from mlxscore.stats.intervals import holm
from tests.studies.option_order.simulated import cyclic, items_of, right, score_table, scores_of

COLUMNS = "model baseline benchmark condition endpoint n difference low high gained lost"


def compared(scores):
    design = choice.Design(
        models={name: {"path": name} for name in scores["model"].unique(maintain_order=True)},
        benchmarks={"quiz": {"sources": {"en": "en.jsonl"}}},
        conditions={"en": {"language": "en", "template": "en"}},
    )
    return choice.analyze(design, Evidence({"scores": scores, "items": items_of(scores)}, False))


def models(**right_items):
    return compared(scores_of({(name, "en"): found for name, found in right_items.items()}))


def printed(analysis):
    console = Console(width=200, color_system=None)
    with console.capture() as capture:
        console.print(choice.summary(analysis))
    assert max(map(len, capture.get().splitlines())) <= 80
    return " ".join(capture.get().split())


def test_a_difference_is_paired_with_the_first_model():
    analysis = models(old=right(300), new=right(340, skip=10), same=right(300, skip=20))
    table = analysis.tables["differences"]
    assert table.columns[:11] == COLUMNS.split()
    new, same = table.filter(endpoint="marginalised").iter_rows(named=True)
    assert (new["baseline"], new["n"], new["gained"], new["lost"]) == ("old", 600, 50, 10)
    error = np.sqrt((62 / 602 - (40 / 602) ** 2) / 602)  # Bonett and Price
    assert [new["low"], new["high"]] == pytest.approx(norm.interval(0.95, 40 / 602, error))
    assert new["p_adjusted"] == pytest.approx(2 * 2 * norm.sf(40 / 602 / error), rel=1e-4)
    least = (norm.isf(0.05 / 4) + norm.ppf(0.8)) * np.sqrt(42) / 602
    assert (same["detected"], same["detectable"]) == (False, pytest.approx(least))

    text = printed(analysis)
    assert "new 56.7 +6.7 [+4.1, +9.2] 50 10 better" in text
    assert "new is better than old on quiz, en (marginalised), by 6.7 points, and under" in text
    assert "same and old on quiz, en (marginalised). These items could show one of 3.3" in text


def test_a_difference_that_one_comparison_would_detect_is_lost_among_many():
    old, new = right(300), right(313, skip=10)
    assert "new is better" in printed(models(old=old, new=new))
    many = models(old=old, new=new, **{f"m{k}": old for k in range(4)})
    assert not many.tables["differences"]["detected"].any()


def test_holm_matches_a_worked_example():
    p = np.array([0.01, 0.04, 0.03, 0.005, np.nan])
    assert holm(norm.isf(p / 2))[:4] == pytest.approx([0.04, 0.09, 0.09, 0.025])


def test_a_lead_that_rests_on_the_stored_order_is_told():
    text = printed(models(old=right(300), new=(right(400), right(300))))
    assert "The stored order alone shows one, which does not survive" in text
    text = printed(models(old=right(300), new=(right(290), right(400))))
    assert "but not under every order: one order alone gives anything in [-1.7, +16.7]" in text


def test_false_detections_stay_rare_among_many_equal_models():
    rng = np.random.default_rng(0)
    z = (rng.normal(size=(4000, 9)) - rng.normal(size=(4000, 1))) / np.sqrt(2)
    detections = sum((holm(each) < 0.05).any() for each in z)
    assert detections / 4000 <= 0.05 < (np.abs(z) > 1.96).any(axis=1).mean() / 4


def test_accuracy_by_the_slot_of_the_right_option():
    # Knows the answer, but not well enough to resist A.
    scores = score_table(cyclic(np.eye(4)[np.arange(8) % 4], [2, 0, 0, 0]), np.arange(8) % 4)
    found = compared(scores).tables["gold_slots"]
    assert found["letter", "n", "accuracy"].rows() == [("A", 8, 1)] + [(s, 8, 0) for s in "BCD"]


def test_exports_keep_names_as_text():
    name = r"a_b|<i>\x{%}"
    summary = choice.summary(models(old=right(300), **{name: right(340)}))
    assert r"| a\_b\|\<i\>\\x{%} | 56.7 | +6.7 \[" in exports.markdown(summary)
    escaped = r"a\_b\textbar{}\textless{}i\textgreater{}\textbackslash{}x\{\%\} & 56.7 &"
    assert escaped in exports.latex(summary)
    assert "<td>a_b|&lt;i&gt;" in exports.notebook(summary)


def test_an_unfinished_model_is_compared_on_what_it_has():
    scores = scores_of({("old", "en"): right(300), ("new", "en"): right(340)})
    early = pl.col("item_id").str.strip_prefix("quiz-").cast(int) < 320
    row = compared(scores.filter((pl.col("model") == "old") | early)).results["differences"][0]
    assert (row["n"], row["gained"], row["survives_orders"]) == (320, 20, None)
