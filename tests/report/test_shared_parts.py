import csv
import io
from xml.etree import ElementTree

import polars as pl
import pytest
from rich.console import Console

from mlxscore.report import csv_bytes, formats, terminal
from mlxscore.report.figures import Point, grouped_bars, interval_plot

AWKWARD = ["$x^$", "<b>&", "_hidden", "模型"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_cell_runs_as_a_formula(delimiter):
    cells = ["=1+1", " +A1", "-2+3", "@SUM(A1)", "\t=1", "a;=1", 'a;"=1', "a\n=1", "＝1"]
    frame = pl.DataFrame({"n": 1, "=head": cells, "kind": pl.Series(cells, dtype=pl.Categorical)})
    rows = list(csv.reader(io.StringIO(csv_bytes(frame).decode()), delimiter=delimiter))
    assert len(rows) > len(cells)
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@＝"))]


def test_numbers_and_ordinary_text_are_exported_as_they_are():
    frame = pl.DataFrame({"id": ["mmlu-12", "żółw, a=b"], "logprob": [-0.1234567890123, None]})
    assert pl.read_csv(csv_bytes(frame)).equals(frame)


def test_formats():
    assert formats.percent(446 / 598) == "74.6"
    assert formats.points(-0.0001) == "+0.0"
    assert formats.count(71220) == "71,220"
    assert formats.interval(-0.012, 0.03, formats.points) == "[-1.2, +3.0]"
    assert formats.interval(None, None) == formats.number(None) == "–"


def test_a_table_keeps_its_figures_whole_and_its_text_literal_in_80_columns():
    rows = [["[red]x[/] :smile:\x1b[2J", "1.0"], ["long-name/" * 12, "[+0.1234, +0.5678]"]]
    console = Console(width=200, file=io.StringIO())
    console.print(terminal.stack("[bold]note", terminal.Table("[i]", ["[b]", "value"], rows)))
    shown = console.file.getvalue()
    assert max(map(len, shown.splitlines())) <= 80
    assert "\x1b" not in shown
    for literal in ["[bold]note", "[i]", "[b]", "[red]x[/] :smile:", "[+0.1234, +0.5678]"]:
        assert literal in shown


def test_a_table_too_wide_for_the_terminal_loses_nothing():
    console = Console(width=80, file=io.StringIO())
    console.print(terminal.Table("", ["arm", *"abcde"], [["base", *["[+0.1234, +0.5678]"] * 5]]))
    shown = console.file.getvalue()
    assert (shown.count("base"), shown.count("+0.1234"), shown.count("+0.5678")) == (1, 5, 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "draw",
    [
        lambda: interval_plot([Point("row", 1, 0, None, s) for s in AWKWARD], "x", {0: "edge"}),
        lambda: grouped_bars(["row", "b"], {s: [1, None] for s in AWKWARD}, "x", {0.5: "edge"}),
    ],
)
def test_figures_repeat_exactly_and_show_labels_as_text(draw):
    svg = draw()
    assert svg == draw()
    assert {*AWKWARD, "row", "x", "edge"} <= set(ElementTree.fromstring(svg).itertext())
