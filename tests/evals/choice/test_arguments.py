from pathlib import Path

import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.arguments import design_from

PAIRED = {"my en": Path("x.csv"), "pl": "y.csv"}


def test_named_items_are_paired_and_unnamed_ones_are_not():
    named = design_from(["a/m", {"tuned": "c"}, "b/m"], PAIRED)
    assert list(named.models) == ["a/m", "tuned", "b/m"]
    assert list(named.conditions_of("items")) == ["my en", "pl"]
    unnamed = design_from("a/m", ["dir/x.csv", "lang=pl.csv"])
    assert {b: list(unnamed.conditions_of(b)) for b in unnamed.benchmarks} == {
        "x": ["x"],
        "lang=pl": ["lang=pl"],
    }


def test_shots_without_a_name_serve_one_condition_alone():
    one = design_from("m", "x.csv", shots=2, shots_from=Path("d.csv"))
    assert one.benchmarks["x"].shots_from == {"x": "d.csv"}
    with pytest.raises(MlxscoreError, match="NAME=ITEMS for each of my en, pl"):
        design_from("m", PAIRED, shots=2, shots_from="d.csv")


@pytest.mark.parametrize("items", [[{"en": "x.csv"}, {"en": "y.csv"}], ["x.csv", "x.csv"]])
def test_a_repeat_is_refused(items):
    with pytest.raises(MlxscoreError, match="twice"):
        design_from("m", items)
