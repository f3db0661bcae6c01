"""Rules that a design brings."""

import itertools
import json
import random
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from mlxscore.pipeline.registering import DATA
from mlxscore.studies.option_order import html
from mlxscore.studies.option_order.coverage import coverage_fault
from mlxscore.studies.option_order.rules import Rule
from tests.cli.support import refuse, succeed
from tests.report.test_option_order import MANIFEST, printed
from tests.studies.option_order.simulated import decision, design_of, right, study

PAGE = (Path(__file__).parents[3] / "docs/option-order-rules.md").read_text()
[OWN_RULES] = re.findall(r"^```toml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
BASE = {("base", "en"): right(400), ("base", "pl"): right(300)}


def rule(*conditions, **keys):
    return {"labels": [{"label": f"l{i}", "when": w} for i, w in enumerate(conditions)], **keys}


def test_an_equivalence_margin_and_four_sizes_report_in_their_own_words():
    # The gaps are 100 and 100 pairs of 600, then 100 and 88. One way, 12 pairs give a contrast
    # of -12/602 ± 1.96 · √(14 - 144/602) / 602, which is [-3.2, -0.8] points.
    arm = {("arm_a", "en"): (right(400), right(388)), ("arm_a", "pl"): right(300)}
    analysis = study(BASE | arm, **tomllib.loads(OWN_RULES))
    labels = {
        name: decision(analysis, f"{name}/arm_a")["labels"] for name in ("gap_size", "parity")
    }
    assert labels == {
        "gap_size": {"identity": "severe", "marginalised": "substantial"},
        "parity": {"identity": "equivalent", "marginalised": "not_shown"},
    }
    for text in (printed(analysis), html(analysis, MANIFEST)):
        assert "the gap of arm_a is substantial: 14.7 points" in text
        assert "arm_a may differ from base by 2 points or more: -2.0 points [-3.2, -0.8]" in text
        assert "moderate" not in text and "erosion" not in text
    assumed = {each["key"] for each in analysis.results["assumptions"]}
    assert "rules.gap_sign" in assumed
    assert not assumed & {"rules.gap_size", "rules.parity", "thresholds.gap_large"}
    assert analysis.results["edges"]["gap"] == [0, 0.02, 0.05, 0.15]


def test_they_register_run_and_are_frozen(tiny, tmp_path):
    design = shutil.copytree(DATA / "demo", tmp_path / "study") / "design.toml"
    design.write_text(
        f"""study = "option-order"
        fillers = []
        models.base = {{ path = '{tiny()}', role = "base" }}
        models.arm = {{ path = '{tiny(seed=1)}', role = "continued" }}
        benchmarks.quiz = {{ sources = {{ en = "en.jsonl", pl = "pl.jsonl" }}, limit = 2 }}
        conditions.en = {{ role = "source", language = "en", template = "en" }}
        conditions.pl = {{ role = "target", language = "pl", template = "en" }}
        {OWN_RULES}"""
    )
    text = design.read_text()
    design.write_text(text.replace("gap >= 0.15", "gap > 0.15"))
    assert "rules.gap_size gives no label where gap = 0.15" in refuse("register", design)

    design.write_text(text)
    succeed("register", design)
    assert "parity" in succeed("run", design, "--out", tmp_path / "run").stdout
    results = json.loads((tmp_path / "run/results.json").read_text())
    [size] = (each for each in results["decisions"] if each["name"] == "quiz/gap_size/arm")
    # A gap on two items is a multiple of a half.
    expected = "severe" if size["estimates"]["identity"]["estimate"] > 0 else "negligible"
    assert size["labels"]["identity"] == expected
    design.write_text(text.replace("0.15", "0.16"))
    assert "its rules.gap_size" in refuse("run", design, "--out", tmp_path / "other")


def test_the_earlier_keys_move_an_edge_and_name_an_origin():
    edge = {"gap_large": {"value": 0.2, "origin": "stated"}}
    analysis = study(BASE, thresholds=edge, rules={"gap_size": "stated", "prompts": "published"})
    assert decision(analysis, "gap_size/base")["labels"]["identity"] == "moderate"  # 16.7 points
    assumed = [each["key"] for each in analysis.results["assumptions"]]
    assert assumed == [
        "thresholds.gap_moderate",
        "rules.floor",
        "rules.gap_sign",
        "rules.intervals",
    ]


def test_a_rule_may_be_for_some_models_and_may_have_a_published_label():
    arm = {("arm_a", condition): hits for (_, condition), hits in BASE.items()}
    given = {"benchmark": "quiz", "model": "base", "rule": "own", "label": "l1"}
    rules = {"own": rule("gap > 0.1", "", roles=["base"]), "gap_size": {"roles": ["continued"]}}
    analysis = study(BASE | arm, rules=rules, published={"labels": [given]})
    names = [e["name"] for e in analysis.results["decisions"] if e["rule"] in rules]
    assert names == ["quiz/gap_size/arm_a", "quiz/own/base"]
    assert decision(analysis, "own/base")["outcome"] == "not_reproduced"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"x": rule("gap.low > 0", "gap.high < 0")}, "no label where gap.low = .*gap.high ="),
        ({"x": rule("accuracy.low <= chance", "accuracy.low > 0.25")}, "no label where"),
        ({"x": rule("gap < 0.1", "gap < 0.05", "")}, "never give 'l1'"),
        ({"x": rule("gap.low > 0 and gap.high < 0", "")}, "never give 'l0'"),
        ({"x": rule("__import__('os').getcwd() > 0", "")}, "is no condition"),
        ({"x": rule("gap < 0 or gap > 0.1", "")}, "list the label twice"),
        ({"x": rule("gaps < 0.1", "")}, "no quantity 'gaps'"),
        ({"x": rule("gap < 5", "")}, "a point is 0.01"),
        ({"x": rule("gap < huge", "")}, "threshold 'huge'"),
        ({"x": rule("")}, "has no condition"),
        ({"x": rule("gap > 0 and accuracy > 0.5", "")}, 'about = "accuracy"'),
        ({"x": {"labels": [{"label": "a", "finding": "{model.__class__}"}]}}, "no placeholder"),
        ({"floor": rule("accuracy > 0.3", "")}, "above_floor"),
        ({"gap_sise": "stated"}, "'gap_sise'.*gap_size"),
        ({"gap_size": {"benchmarks": ["mmlu"]}}, "benchmark 'mmlu'"),
    ],
)
def test_a_faulty_rule_is_refused(rules, message):
    with pytest.raises(ValueError, match=message):
        design_of(BASE, rules=rules)


def test_a_case_without_a_label_is_found_exactly_when_a_search_of_a_grid_finds_one():
    rng, found = random.Random(0), set()
    grid = [c for c in itertools.product(range(-3, 4), repeat=2) if c[0] <= c[1]]
    for _ in range(300):
        labels = [
            [(rng.randrange(2), rng.choice(["<", "<=", ">", ">="]), rng.choice([-2, 0, 2]))
             for _ in range(rng.randint(1, 2))]
            for _ in range(rng.randint(2, 5))
        ]  # fmt: skip
        has_hole = not all(
            any(all(eval(f"{case[b]} {sign} {e}") for b, sign, e in each) for each in labels)
            for case in grid
        )
        conditions = [
            " and ".join(f"gap.{('low', 'high')[b]} {sign} {e / 10}" for b, sign, e in each)
            for each in labels
        ]
        fault = coverage_fault(Rule(**rule(*conditions)), {}) or ""
        assert ("no label" in fault) == has_hole, conditions
        found.add(has_hole)
    assert found == {True, False}
