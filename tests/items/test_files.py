"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import json
import unicodedata

import polars as pl
import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_examples, read_exclusions, read_items, read_table, read_text
from tests.items.files import item, write

CLEAN = (
    "id,question,A,B,C,D,answer\n"
    "007,Co je żółw?,None,NA,007,1.50,B\n"
    '7,"Say ""yes"", twice\nnow",TRUE,null,1e3,-,D\n'
)
EXPECTED = [
    ("007", "Co je żółw?", ["None", "NA", "007", "1.50"], 1),
    ("7", 'Say "yes", twice\nnow', ["TRUE", "null", "1e3", "-"], 3),
]
RECORDS = [dict(zip(("id", "question", "choices", "answer"), row, strict=True)) for row in EXPECTED]
RECORDS = [record | {"answer": "ABCD"[record["answer"]]} for record in RECORDS]


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"{separator} twice", ", twice")


def read(path, **options):
    return read_items(str(path), **options).frame.select("id", "question", "options", "gold").rows()


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": separated(";"),
    "sep-line.csv": "sep=;\n" + separated(";"),
    "tabs.csv": separated("\t"),
    "tabs.tsv": separated("\t"),
    "padded.csv": separated(", "),
    "headers.csv": CLEAN.replace("id,question,A,B,C,D", "ID, Question ,a,b,c,d"),
    "option-words.csv": CLEAN.replace("A,B,C,D", "Option 1,Option 2,Option 3,Option 4"),
    "title.csv": "Question bank, spring; term 2\n,,,,,,\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace(",B\n", ",B\n\n,,,,,,\n  \n") + "\n\n",
    "trailing.csv": CLEAN.replace("answer\n", "answer,\n").replace(",B\n", ",B,\n"),
    "answers.csv": CLEAN.replace(",B\n", ", b\n").replace(",D\n", ",(d)\n"),
    "numbers.csv": CLEAN.replace(",B\n", ",2.0\n").replace(",D\n", ",4\n"),
    "answer-text.csv": CLEAN.replace(",B\n", ",NA\n").replace(",D\n", ",-\n"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "moje pliki [2]/żółw.CSV": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.JSONL.GZ": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "lines.jsonl": RECORDS,
    "lines.json": RECORDS,
    "bom.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": RECORDS}),
    "bare-numbers.json": json.dumps(RECORDS).replace('"1.50"', "1.50").replace('"7"', "7"),
    "nested.jsonl": [
        r | {"choices": dict(zip("ABCD", r["choices"], strict=True))} for r in RECORDS
    ],
    "json-cell.jsonl": [r | {"choices": json.dumps(r["choices"])} for r in RECORDS],
    "pandas-cell.jsonl": [r | {"choices": repr(r["choices"])} for r in RECORDS],
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_saved_reads_like_the_clean_one(tmp_path, name):
    assert read(write(tmp_path / name, SAVED[name])) == EXPECTED


def test_parquet_with_nested_and_binary_columns(tmp_path):
    records = [r | {"choices": {"text": r["choices"]}, "image": b"\xff"} for r in RECORDS]
    pl.DataFrame(records).write_parquet(tmp_path / "items [1].parquet")
    assert read(tmp_path / "items [1].parquet") == EXPECTED


REFUSED = {
    "cp1250.csv": (CLEAN.encode("cp1250"), "line 2: .*not UTF-8.*Windows-1250.*CSV UTF-8"),
    "utf16.csv": (CLEAN.encode("utf-16"), "line 1: .*not UTF-8.*UTF-16.*CSV UTF-8"),
    "unicode-text.txt": (separated("\t").encode("utf-16"), "not UTF-8.*UTF-16.*CSV UTF-8"),
    "no-mark.jsonl": (json.dumps(RECORDS).encode("utf-16-le"), "not UTF-8.*UTF-16"),
    "book.ods": (b"PK", "going by its extension"),
    "book.xlsx": (b"PK", "as an Excel workbook"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-9], "as gzip"),
    "cut.parquet": (b"PAR1", "as Parquet"),
    "empty.csv": ("", "no rows"),
    "empty.jsonl": ("\n", "no rows"),
    "header.csv": ("question,A,B,answer\n", "no rows"),
    "comma.csv": (CLEAN.replace("Co je", "Co, je"), "row 2 has more cells"),
    "quote.csv": (CLEAN.replace("Co je", '"Co je'), "row 2: .*double quote"),
    "twice.csv": (CLEAN.replace("id,", "Answer,"), "two columns are named 'answer'"),
    "joined.csv": (CLEAN + CLEAN, "row 4 repeats the header"),
    "gap.csv": (CLEAN.replace(",C,D,", ",D,note,"), "'b' and 'd' but not 'c'"),
    "letter.csv": (
        CLEAN.replace(",D\n", ",E\n"),
        "row 3: the answer 'E' is not a letter from A to D",
    ),
    "blank.csv": ("Title\n\n" + CLEAN.replace(",D\n", ",\n"), "row 5: the answer ''"),
    "polish.csv": (CLEAN.replace("question", "pytanie"), "'pytanie'.*--column question=NAME"),
    "ids.jsonl": ([item(1), item(2), item(1)], "line 1 and .*line 3 both have the id 'q1'"),
    "no-id.jsonl": ([item(1), item(2, id=None)], "line 2: the id is empty"),
    "one.jsonl": ([item(0, choices=["a"])], "line 1: an item needs 2 to 26"),
    "many.jsonl": ([item(0, choices=list(map(str, range(27))))], "2 to 26"),
    "numpy.jsonl": ([item(0, choices="['a' \"b's\"\n 'c']")], "no commas.*NumPy"),
    "numpy.csv": ("question,choices,answer\nWhich?,[1. 2. 3.],A\n", "row 2: .*NumPy"),
    "one-comma.jsonl": ([item(0, choices="['a' 'b', 'c']")], "no commas"),
    "words.jsonl": ([item(0, choices="a; b")], "line 1: the choices are not a list"),
    "fraction.jsonl": ([item(0, answer=0), item(1, answer=1.5)], "line 2: the answer '1.5'"),
    "broken.jsonl": ('{"question": "a"}\n\n{"question": }', "line 3, column 14"),
    "keys.jsonl": ('{"answer": "A", "answer": "B"}', "'answer' appears twice"),
    "half.jsonl": ('{"question": "a \\ud83d"}', "half a character"),
    "scalar.json": ("[1]", "record 1 is not a JSON object"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(MlxscoreError, match=cause) as refusal:
        read(write(tmp_path / name, content))
    assert name in str(refusal.value)


def test_whatever_is_skipped_or_changed_is_reported(tmp_path):
    text = "Quiz\nquestion,context,A,B,C,answer\nOne? ,x,a,b,c,A\n,,\nTwo?,y,a,b,,B\n"
    path = write(tmp_path / "quiz.csv", text)
    assert [note.removeprefix(f"{path}: ") for note in read_items(str(path)).notes] == [
        "skipped the text above row 2, from 'Quiz'.",
        "skipped 1 empty row (4).",
        "did not use the columns context.",
        "items have 2 to 3 options.",
        "trimmed outer spaces or composed accents in 1 item.",
    ]
    assert read_table(path).rows == [3, 5]


def test_columns_can_be_named(tmp_path):
    path = write(tmp_path / "a.csv", "Tytuł\nNr;Treść pytania;tak;nie;Klucz\n1;Czy?;a;b;B\n")
    columns = {"id": "Nr", "question": "Treść pytania", "choices": "tak,nie", "answer": "klucz"}
    assert read(path, columns=columns) == [("1", "Czy?", ["a", "b"], 1)]
    with pytest.raises(MlxscoreError, match="no column 'tekst'"):
        read(path, columns=columns | {"passage": "tekst"})
    with pytest.raises(MlxscoreError, match="no field 'Nr'"):
        read(path, columns={"Nr": "id"})


@pytest.mark.parametrize(
    ("answers", "answer_format", "gold"),
    [
        ([0, 1, 3], None, [0, 1, 3]),
        ([1, 2, 4], None, [0, 1, 3]),
        ([1, 2, 3], "zero-based", [1, 2, 3]),
        ([1, 2, 3], "one-based", [0, 1, 2]),
    ],
)
def test_numeric_answers(tmp_path, answers, answer_format, gold):
    path = write(tmp_path / "a.jsonl", [item(n, answer=a) for n, a in enumerate(answers)])
    assert [row[-1] for row in read(path, answer_format=answer_format)] == gold


@pytest.mark.parametrize(
    ("record", "readings"),
    [
        (
            item(1, answer=2),
            "option C if answers are zero-based and option B if they are one-based",
        ),
        (item(1, answer=4, choices=[4, 5, 6, 7]), "one-based and option A if they are text"),
        (item(1, answer="B", choices=["A", "AB", "B"]), "letter and option C if they are text"),
        # The columns of cais/mmlu alone do not make a file count from 0.
        ({"question": "?", "subject": "anatomy", "choices": [*"wxyz"], "answer": 1}, "zero-based"),
    ],
)
def test_answers_that_read_two_ways_are_refused(tmp_path, record, readings):
    with pytest.raises(MlxscoreError, match=f"line 1: .*{readings}.*--answer-format"):
        read(write(tmp_path / "a.jsonl", [record]))


def test_examples_keep_their_whitespace(tmp_path):
    write(tmp_path / "a.csv", '\ufeffPrompt;New;Change ID\r\nf(;"  x\r\n";c1\r\n;007;c1\r\n')
    examples = read_examples("a.csv", tmp_path, {"reference": "new"})
    assert examples.frame.rows() == [("1", "c1", "f(", "  x\r\n"), ("2", "c1", "", "007")]


def test_an_example_without_a_change_is_its_own(tmp_path):
    write(tmp_path / "a.jsonl", [{"id": 5, "prompt": "a", "reference": "b"}])
    assert read_examples("a.jsonl", tmp_path).frame.rows() == [("5", "5", "a", "b")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prompt,reference\na,b\nTotal,\n", "row 3: the reference is empty"),
        ("id,prompt,reference\n1,a,b\n1,c,d\n", "both have the id '1'"),
        ("prompt, reference\na,     return\n", "own indent"),
        ("prompt,new\na,b\n", "--column reference=NAME"),
    ],
)
def test_faulty_examples(tmp_path, text, cause):
    with pytest.raises(MlxscoreError, match=cause):
        read_examples(str(write(tmp_path / "a.csv", text)))


def test_exclusions(tmp_path):
    path = write(tmp_path / "x.json", '\ufeff{"_note": ["a"],\r\n"Q-1 ": "equal options"}')
    assert read_exclusions(path) == {"Q-1": "equal options"}
    assert read_exclusions(write(path, '{"z\u0307": "unclear"}')) == {"ż": "unclear"}
    with pytest.raises(MlxscoreError, match="from id to reason"):
        read_exclusions(write(path, '["q1"]'))
    with pytest.raises(MlxscoreError, match="'ids' has no reason"):
        read_exclusions(write(path, '{"ids": ["q1"]}'))


def test_a_missing_text_file(tmp_path):
    with pytest.raises(MlxscoreError, match=r"design\.toml: No such file"):
        read_text(tmp_path / "design.toml")


def test_empty_prompts_are_noted(tmp_path):
    (tmp_path / "e.csv").write_text("prompt,reference\na,b\n,c\n")
    assert read_examples("e.csv", tmp_path).notes == ["e.csv: the prompt is empty for 2."]
