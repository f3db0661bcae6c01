"""The manual's table of families is the tests' own list."""

from collections import defaultdict
from pathlib import Path

from mlxscore.checkpoints.families import FAMILIES
from tests.families.cases import CHECKED
from tests.families.tiny import IN_BOTH_LIBRARIES

MANUAL = Path(__file__).parents[2] / "docs" / "models.md"


def limits(family):
    def spelled(word, settings):
        for key, values in settings.items():
            yield f"`{key}` {word} {' or '.join(str(value) for value in values)}"

    return "; ".join([*spelled("only", family.only), *spelled("not", family.never)])


def table():
    rows = defaultdict(list)
    for name in IN_BOTH_LIBRARIES:
        if name in CHECKED:
            cells = "yes", "yes", limits(FAMILIES[name])  # `test_parity.py` asserts both
        elif name in FAMILIES:
            cells = "no", "", f"refused: {FAMILIES[name].refused}"
        else:
            cells = "no", "", "refused as transformers saves it; other layouts are unchecked"
        rows[cells].append(name)
    lines = ["| `model_type` | Checked against torch | Shares | Limits |", "|---|---|---|---|"]
    for cells in sorted(rows, key=lambda cells: (cells[0] == "no", bool(cells[2]), rows[cells])):
        lines.append(f"| {', '.join(rows[cells])} | {' | '.join(cells)} |")
    return "\n".join(lines)


def test_the_manual_has_the_table():
    assert f"\n\n{table()}\n\n" in MANUAL.read_text(), f"{MANUAL} should have:\n{table()}"


def test_no_family_counts_as_checked_without_a_test():
    assert FAMILIES.keys() - set(IN_BOTH_LIBRARIES) == {"gemma3n"}  # in `test_layouts.py`
