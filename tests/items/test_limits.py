"""A file past a limit is refused by that limit, before it can exhaust the memory."""

import gzip
import json

import polars as pl
import pytest
import xlsxwriter

from mlxscore.errors import MlxscoreError
from mlxscore.items import limits, read_examples, read_exclusions, read_items
from tests.items.files import item, write, write_workbook

LONG = "x" * (limits.LONGEST_CELL + 1)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_cell_past_the_limit(tmp_path, name):
    row = {"question": "?", "A": LONG, "B": "y", "answer": "A", "prompt": LONG, "reference": "r"}
    writer = {"a.csv": "write_csv", "a.jsonl": "write_ndjson", "a.parquet": "write_parquet"}[name]
    getattr(pl.DataFrame([row]), writer)(tmp_path / name)
    for reader in (read_items, read_examples):
        with pytest.raises(MlxscoreError, match="limit of 1,000,000 characters"):
            reader(name, tmp_path)


def test_the_limit_holds_in_a_list_but_not_in_an_unused_column(tmp_path):
    assert read_items(str(write(tmp_path / "a.jsonl", [item(0, image=LONG)]))).frame.height == 1
    with pytest.raises(MlxscoreError, match="limit of 1,000,000 characters"):
        read_items(str(write(tmp_path / "a.jsonl", [item(0, choices=["x", LONG])])))


@pytest.mark.parametrize("depth", [100, 6000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deep_json(tmp_path, depth, opening, closing):
    nested = f"{opening * depth}1{closing * depth}"
    path = write(tmp_path / "a.json", f'{{"question": {nested}}}')
    for reader, source in ((read_items, str(path)), (read_exclusions, path)):
        with pytest.raises(MlxscoreError, match="limit of 100 levels"):
            reader(source)
    with pytest.raises(MlxscoreError, match="not a list"):
        read_items(str(write(path, [item(0, choices=nested)])))


def test_files_that_expand_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "bytes", 100_000)
    write(tmp_path / "a.jsonl.gz", gzip.compress(b" " * 100_001))
    write_workbook(tmp_path / "distinct.xlsx", Quiz=[[letter * 30_000] for letter in "abcd"])
    write_workbook(tmp_path / "repeated.xlsx", Quiz=[["a" * 30_000]] * 4)
    pl.DataFrame([item(0, question="a" * 30_000)] * 4).write_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 10_000
        with pytest.raises(MlxscoreError, match="limit of 100,000 bytes"):
            read_items(str(path))


def test_tables_that_are_mostly_empty_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "question")
        sheet.write("XFD1048576", "x")
    write(tmp_path / "ragged.csv", "question," + ",".join(map(str, range(4000))) + "\nx" * 4000)
    write(tmp_path / "sparse.json", json.dumps([{f"key{n}": 1} for n in range(4000)]))
    for path in tmp_path.iterdir():
        with pytest.raises(MlxscoreError, match="limit of 10,000,000 cells"):
            read_items(str(path))
