import re

import pytest

from mlxscore.pipeline.registering import DATA
from mlxscore.studies.option_order import Design
from tests.studies.option_order.simulated import design_of, shipped_design

LABEL = {"benchmark": "quiz", "model": "base"}


def test_the_shipped_design_spells_out_the_defaults_and_survives_the_manifest():
    design, demo = shipped_design(), shipped_design("demo")
    assert [each.expected_count for each in design.benchmarks.values()] == [598, 589]
    for key in ("thresholds", "all_rules", "templates", "conditions", "fillers"):
        assert getattr(design, key) == getattr(demo, key)
    assert Design.model_validate_json(design.model_dump_json()) == design
    assert Design.model_validate_json(demo.model_dump_json()).settings() == demo.settings()


def test_the_shipped_design_says_what_each_code_means():
    text = (DATA / "option-order/design.toml").read_text()
    explained = set(re.findall(r"^# ([HP]\d+): \w", text, re.MULTILINE))
    proposal = {"H30", "H31", "P244", "P250", "P264", "P265", "P266", "P271", "P281", "P287"}
    assert explained == set(re.findall(r"\b[HP]\d+", text)) == proposal


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"orders": "identity"}, "scores one order"),
        ({"templates": {"english": {"prompt": "{question}"}}}, "template 'en'.*english"),
        ({"models": {name: {"path": name, "role": "base"} for name in "ab"}}, "2 models"),
        ({"thresholds": {"gap_large": {"value": 0.01, "origin": "assumed"}}}, "above gap_large"),
        ({"published": {"tags": {"x": "arm_c"}}}, "arm_c"),
        ({"published": {"labels": [LABEL | {"rule": "floor", "label": "floor"}]}}, "condition"),
        ({"published": {"labels": [LABEL | {"rule": "erosion", "label": "mixed"}]}}, "continued"),
    ],
)
def test_a_design_that_contradicts_itself_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        design_of([("base", "en")], **keys)
