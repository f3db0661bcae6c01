"""Damaged files end in a result or a MlxscoreError. MLXSCORE_FUZZ_ROUNDS lengthens the search."""

import gzip
import io
import json
import os
import random
import zipfile
from contextlib import suppress

import polars as pl
import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_examples, read_exclusions, read_items
from tests.items.files import item, write, write_workbook

ROUNDS = int(os.environ.get("MLXSCORE_FUZZ_ROUNDS", "30"))
PIECES = [
    *(bytes([byte]) for byte in b"\"',;\t\n\r\\[]{}: \x00\xff"),
    *b"NaN null true 1e999 -1 [] {} \\ud83d \xef\xbb\xbf A) question choices 99999999999".split(),
]
VALUES = [
    None, "", " ", "A", "B) x", "train", "test", "anatomy", "a/test/1", "['a' 'b']", "['a', 1]",
    "[", "[]", 0, 2, -1, 1e300, float("nan"), True, [], [None], ["x", "y"], [1.5, 2.5], [["x"]],
    [{"a": 1}], {"text": ["x", "y"]}, {"a": {"b": 1}}, b"\xff",
]  # fmt: skip
EXAMPLE = {"prompt": "p", "reference": " r\n", "change_id": "c"}
COLUMNS = {"question": 'Żółw, "no"?', "A": "x", "B": "y\nz", "answer": "A"}
LAYOUTS = [
    item(1) | EXAMPLE | {"passage": "text", "split": "test"},
    COLUMNS | EXAMPLE,
    {"question": "?", "subject": "anatomy", "choices": [*"wxyz"], "answer": 1},
    {"sample_id": "anatomy/test/1", "subject": "anatomy", "question": "?", "answer": "A"}
    | {"option_a": "x", "option_b": "y"},
    {"link": "l", "question_number": 1, "flores_passage": "p", "question": "?"}
    | {"mc_answer1": "x", "mc_answer2": "y", "correct_answer_num": "1"},
]


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        start = rng.randrange(len(content) + 1)
        new = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), content[start : start + 30]])
        content = content[:at] + new + content[at + rng.choice([0, 0, 1, len(new), 20]) :]
    return content


def odd_records(rng):
    """Well-formed rows of a layout, with fields that are absent or of an unexpected type."""
    layout = rng.choice(LAYOUTS)
    rows = [dict(layout) for _ in range(rng.randint(1, 3))]
    for key in rng.sample(list(layout), rng.randint(0, 2)):
        value = rng.choice(VALUES)
        for row in rng.choice([rows, rows[:1]]):
            row.pop(key) if rng.random() < 0.1 else row.update({key: value})
    return rows


def delimited(path, rng):
    separator = rng.choice(",;\t")
    frame = pl.DataFrame([COLUMNS | EXAMPLE] * 3)
    text = frame.write_csv(separator=separator, include_header=rng.random() < 0.9)
    write(path, damaged(text.encode(), rng))


def jsonl(path, rng):
    text = "\n".join(json.dumps(row, default=str) for row in odd_records(rng)).encode()
    write(path, damaged(text, rng) if rng.random() < 0.4 else text)


def compressed(path, rng):
    write(path, damaged(gzip.compress(json.dumps(LAYOUTS[0]).encode(), mtime=0), rng))


def parquet(path, rng):
    rows = odd_records(rng)
    pl.DataFrame(rows[:1] * len(rows)).write_parquet(path, compression="uncompressed")
    if rng.random() < 0.4:
        content = bytearray(path.read_bytes())
        content[rng.randrange(len(content))] = rng.randrange(256)
        write(path, bytes(content))


def workbook(path, rng):
    row = COLUMNS | EXAMPLE | {"A": 1.5}
    content = write_workbook(path, Quiz=[list(row), list(row.values())]).read_bytes()
    if rng.random() < 0.3:
        write(path, damaged(content, rng))
        return
    with zipfile.ZipFile(io.BytesIO(content)) as whole, zipfile.ZipFile(path, "w") as archive:
        victim = rng.choice([name for name in whole.namelist() if name.startswith("xl/")])
        for name in whole.namelist():
            part = whole.read(name)
            archive.writestr(name, damaged(part, rng) if name == victim else part)


WRITERS = {
    "a.csv": delimited,
    "a.jsonl": jsonl,
    "a.json.gz": compressed,
    "a.parquet": parquet,
    "a.xlsx": workbook,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_gives_a_result_or_a_refusal(tmp_path, name):
    path = tmp_path / name
    for seed in range(ROUNDS):
        WRITERS[name](path, random.Random(seed))
        with suppress(MlxscoreError):
            items = read_items(str(path))
            assert (items.frame["gold"] < items.frame["options"].list.len()).all(), seed
            assert items.others.height == items.frame.height, seed
        with suppress(MlxscoreError):
            assert read_examples(str(path)).frame["reference"].str.len_chars().min() > 0, seed
        with suppress(MlxscoreError):
            assert all(isinstance(reason, str) for reason in read_exclusions(path).values()), seed
