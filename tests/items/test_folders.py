"""A folder or glob gives every file of one split, or a message that lists the files."""

import gzip
import json

import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_examples, read_items
from tests.items.files import item, write, write_workbook


def fill(folder, names):
    """Each file holds one row, which is an item and an example and has the file's name as id."""
    for name in names.split(","):
        write(folder / name, [item(0, id=name, question=name, prompt="p", reference=name)])


def ids(read):
    return ",".join(read.frame["id"])


@pytest.mark.parametrize(
    ("names", "held_out", "shots"),
    [
        ("train.jsonl,valid.jsonl", "valid.jsonl", "train.jsonl"),
        ("Train.jsonl,Test.jsonl", "Test.jsonl", "Train.jsonl"),
        ("train.jsonl,val.jsonl,test.jsonl", "test.jsonl", "train.jsonl"),
        ("train.jsonl,dev.jsonl", "dev.jsonl", "dev.jsonl"),
        ("TRAINING/a.jsonl,VALIDATION/a.jsonl", "VALIDATION/a.jsonl", "TRAINING/a.jsonl"),
        ("quizTrain1.json,quizTest1.json", "quizTest1.json", "quizTrain1.json"),
        ("trainset.jsonl,testset.jsonl", "testset.jsonl", "trainset.jsonl"),
        ("a_test.jsonl,b_Test.jsonl,a_dev.jsonl", "a_test.jsonl,b_Test.jsonl", "a_dev.jsonl"),
        ("contest.jsonl,trains.jsonl", "contest.jsonl,trains.jsonl", "contest.jsonl,trains.jsonl"),
    ],
)
def test_a_folder_gives_one_split(tmp_path, names, held_out, shots):
    fill(tmp_path, names)
    assert ids(read_items(".", tmp_path)) == ids(read_examples(".", tmp_path)) == held_out
    assert ids(read_items(".", tmp_path, split="dev")) == shots


@pytest.mark.parametrize(
    ("names", "source"),
    [
        ("train.jsonl,eval.jsonl", "."),
        ("dev.jsonl,val.jsonl", "."),
        ("Anatomy.jsonl,Blood Test.jsonl", "."),
        ("test_prep_train.jsonl,test_prep_test.jsonl", "."),
        ("train.jsonl,test.jsonl", "*.jsonl"),
        ("train/a.jsonl,test/a.jsonl", "**/a.jsonl"),
    ],
)
def test_splits_are_listed_where_choosing_would_be_a_guess(tmp_path, names, source):
    fill(tmp_path, names)
    with pytest.raises(MlxscoreError, match="several splits") as refusal:
        read_items(source, tmp_path)
    assert all(name in str(refusal.value) for name in names.split(","))


def test_a_column_can_mark_the_training_rows(tmp_path):
    splits = ["train", "test", "train", "test"]
    rows = [item(n, split=split, prompt="p", reference="r") for n, split in enumerate(splits)]
    write(tmp_path / "a.jsonl", rows)
    assert ids(read_items(".", tmp_path)) == ids(read_examples(".", tmp_path)) == "q1,q3"
    assert ids(read_items(".", tmp_path, split="dev")) == "q0,q2"
    assert "not 2 other rows" in read_items(".", tmp_path).notes[0]


@pytest.mark.parametrize("source", ["bank", "bank/*"])
def test_every_format_in_a_folder_is_read_and_the_rest_is_named(tmp_path, source):
    bank = tmp_path / "bank"
    write(bank / "a.jsonl", [item(1)])
    write(bank / "b.jsonl.gz", gzip.compress(json.dumps(item(2)).encode()))
    write_workbook(bank / "c.xlsx", Quiz=[["id", "question", *"AB", "answer"], ["q3", *"?xyA"]])
    for name in ("~$c.xlsx", ".DS_Store", "notes.txt"):
        write(bank / name, b"\xff")
    items = read_items(source, tmp_path)
    assert (ids(items), items.notes) == ("q1,q2,q3", [f"{source}: did not read notes.txt."])


@pytest.mark.parametrize("name", ["b.xls", "b.jsonl.zst", "b.parquet.gz"])
def test_a_table_that_cannot_be_read_is_not_passed_over(tmp_path, name):
    fill(tmp_path, f"a.jsonl,{name}")
    with pytest.raises(MlxscoreError, match=f"{name} is not a JSONL"):
        read_items(".", tmp_path)


def test_links_are_followed_once_and_a_broken_one_is_refused(tmp_path):
    fill(tmp_path, "bank/a.jsonl,elsewhere/b.jsonl")
    (tmp_path / "bank/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "bank/loop").symlink_to(tmp_path / "bank")
    assert ids(read_items("bank", tmp_path)) == "bank/a.jsonl,elsewhere/b.jsonl"
    (tmp_path / "bank/c.jsonl").symlink_to(tmp_path / "gone")
    with pytest.raises(MlxscoreError, match=r"c\.jsonl: No such file"):
        read_items("bank", tmp_path)


def test_a_missing_shard_is_refused(tmp_path):
    fill(tmp_path, "test-00000-of-00003.jsonl,test-00002-of-00003.jsonl")
    with pytest.raises(MlxscoreError, match="has 2 of the 3 files"):
        read_items(".", tmp_path)
    assert read_items("test-*", tmp_path).frame.height == 2


@pytest.mark.parametrize("reader", [read_items, read_examples])
def test_a_file_beside_its_export_is_not_counted_twice(tmp_path, reader):
    text = b"question,A,B,answer,prompt,reference\nWhich?,x,y,A,p,r\n"
    write(tmp_path / "quiz.csv", text)
    write(tmp_path / "quiz.csv.gz", gzip.compress(text))
    with pytest.raises(MlxscoreError, match="a copy of the other"):
        reader(".", tmp_path)
