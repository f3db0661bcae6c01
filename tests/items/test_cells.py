"""What a cell means: labels, missing values, quotes, numbers and line ends."""

import csv
import datetime
from math import nan

import polars as pl
import pytest
import xlsxwriter

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_examples, read_items
from tests.items.files import item, write, write_workbook

HEADER = ["question", "A", "B", "C", "answer"]


def read(path, *columns, **options):
    return read_items(str(path), **options).frame.select(columns).rows()


def write_csv(path, rows, **dialect):
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize(
    "labels",
    ["A) |B) ", "A. |B. ", "(a)|(b)", "A:|B:", "[A] |[B] ", "A - |B - ", "1) |2) ", "1. |2. "],
)
def test_options_lose_their_own_labels(tmp_path, labels):
    first, second = labels.split("|")
    choices = [f"{first}Mars", f"{second}Venus"]
    for answer in ("B", "Venus", choices[1]):
        path = write(tmp_path / "a.jsonl", [item(0, choices=choices, answer=answer)])
        assert read(path, "options", "gold") == [(["Mars", "Venus"], 1)]
    assert "own labels in 1 item" in read_items(str(path)).notes[0]


@pytest.mark.parametrize(
    "choices",
    [
        ["A. Lincoln", "G. Washington"],
        ["A. Lincoln", "B. Franklin", "Napoleon"],
        ["B. Franklin", "A. Lincoln"],
        ["A.D.", "B.C."],
        ["(A)", "(B)"],
        ["(a) only", "(b) only"],
        ["1.5", "2.75"],
        ["1:2", "2:3"],
        ["1. Weltkrieg", "2. Weltkrieg"],
    ],
)
def test_what_only_resembles_labels_stays(tmp_path, choices):
    assert read(write(tmp_path / "a.jsonl", [item(0, choices=choices)]), "options") == [(choices,)]


def test_ordinals_stay_in_a_file_that_does_not_number_its_options(tmp_path):
    path = write(tmp_path / "a.jsonl", [item(0, choices=["1. Mai", "2. Juni"]), item(1), item(2)])
    assert read(path, "options")[0] == (["1. Mai", "2. Juni"],)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_bare_nan_is_missing(tmp_path, name):
    row = {"question": "?", "passage": nan, "A": "NaN", "B": "y", "C": nan, "answer": "A"}
    write(tmp_path / "a.jsonl", [row])
    pl.DataFrame([row]).write_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / name, "passage", "options") == [("", ["NaN", "y"])]


@pytest.mark.parametrize("choices", [["x", "y", nan], '["x", "y", NaN]', "['x', 'y', nan]"])
def test_a_nan_in_a_list_is_a_null(tmp_path, choices):
    rows = [item(0, choices=choices)], [item(0, choices=["x", "y", None])]
    found, expected = (read(write(tmp_path / "a.jsonl", row), "options") for row in rows)
    assert found == expected == [(["x", "y", ""],)]


@pytest.mark.parametrize("field", ["prompt", "reference", "change_id"])
def test_a_nan_in_an_example_is_missing(tmp_path, field):
    row = {"prompt": "a", "reference": "b", "change_id": "c"}
    with pytest.raises(MlxscoreError, match=f"line 2: the {field} is (missing|empty)"):
        read_examples(str(write(tmp_path / "a.jsonl", [row, row | {field: nan}])))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (read_items, 'question|A|B|answer\n"To be|x|y|A\nTwo|x|y|B\nIs it 5"|x|y|A\nFour|x|y|B\n'),
        (read_items, 'answer|question|A|B|C\nA|"To be|x|y|z\nB|Two|x|y|z\nA|Long?|4|5"|6\n'),
        (read_examples, 'prompt|reference\na|"To be\nb|c\nd|5"\ne|f\n'),
    ],
)
def test_stray_quotes_swallow_no_rows(tmp_path, separator, reader, text):
    with pytest.raises(MlxscoreError, match="rows 2 to 4: a double quote"):
        reader(str(write(tmp_path / "a.tsv", text.replace("|", separator))))


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("reference", ["a\r\nb", "a\rb\r", "f(a, b)\n\tg(c, d)", "if x:\n\treturn"])
def test_a_reference_is_the_same_from_csv_as_from_jsonl(tmp_path, delimiter, reference):
    path = write_csv(
        tmp_path / "a.csv", [["prompt", "reference"], ["p", reference]], delimiter=delimiter
    )
    assert read_examples(str(path)).frame["reference"].to_list() == [reference]


def test_an_item_keeps_a_cr_that_is_not_the_files_line_end(tmp_path):
    path = write(tmp_path / "a.csv", 'question,A,B,answer\n"a\r\nb",x,y,A\n')
    assert read(path, "question") == [("a\r\nb",)]


@pytest.mark.parametrize(
    ("choices", "answer"),
    [("4.0 3.0 2.0 1.0", "4"), ("4 3 2 1", "4.0"), ("4,0 3,0 2,0 1,0", "4"), ("04 03 02 01", "4")],
)
def test_a_number_that_is_both_a_position_and_an_option_is_refused(tmp_path, choices, answer):
    path = write(tmp_path / "a.jsonl", [item(0, choices=choices.split(), answer=answer)])
    with pytest.raises(MlxscoreError, match="one-based and option A if they are text"):
        read(path, "gold")
    assert read(path, "gold", answer_format="text") == [(0,)]
    assert read(path, "gold", answer_format="one-based") == [(3,)]


@pytest.mark.parametrize("header", ["changeId", "ChangeID", "changeid", "Change-Id"])
def test_headers_of_examples_match_and_unused_ones_are_named(tmp_path, header):
    row = {"prompt": "a", "reference": "b", header: "c1", "pull_request": 7}
    examples = read_examples(str(write(tmp_path / "a.jsonl", [row, row])))
    assert examples.frame["change_id"].to_list() == ["c1", "c1"]
    assert examples.notes == [f"{tmp_path / 'a.jsonl'}: did not use the columns pull_request."]


def test_a_workbook_reads_like_its_csv(tmp_path):
    rows = [["Spring quiz"], [], HEADER, ["Żółw,\nand?", "None", "007", "1.50", "B"], []]
    cells = [["Small?", 1e-12, 2, True, "C"], ["Two?", 0.1 + 0.2, "NA", None, "A"]]
    shown = [["Small?", "1e-12", "2", "TRUE", "C"], ["Two?", "0.3", "NA", "", "A"]]
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["Fill in"]], Quiz=rows + cells, Empty=[])
    items = read_items(str(path))
    assert items.frame.equals(read_items(str(write_csv(tmp_path / "a.csv", rows + shown))).frame)
    assert f"{path}: read the sheet Quiz, and not Notes, Empty." in items.notes


def test_a_workbook_names_rows_as_excel_does(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Quiz=[[], [], HEADER, [*"?xyzE"]])
    with pytest.raises(MlxscoreError, match="row 4: the answer 'E'"):
        read(path)


def test_a_workbook_with_two_tables_needs_one_hidden(tmp_path):
    sheets = {"Train": [HEADER, [*"1xyzA"]], "Test": [HEADER, [*"2xyzA"]]}
    with pytest.raises(MlxscoreError, match="the sheets Train, Test"):
        read(write_workbook(tmp_path / "a.xlsx", **sheets))
    sheets = dict(reversed(sheets.items()))  # the first sheet cannot be hidden
    assert read(write_workbook(tmp_path / "a.xlsx", ["Train"], **sheets), "question") == [("2",)]


def test_formatted_cells_are_noted(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d mmm"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write_row(1, 0, ["When?", datetime.date(2024, 1, 2), "y", "z", "A"])
    items = read_items("a.xlsx", tmp_path)
    assert items.frame["options"][0][0] == "2024-01-02"
    assert "without their format" in items.notes[0]


def test_a_long_cell_is_read(tmp_path):
    question = "word, " * 40_000 + "?"
    assert read(write_csv(tmp_path / "a.csv", [HEADER, [question, *"xyzA"]]), "question") == [
        (question,)
    ]
