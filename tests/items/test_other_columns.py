"""The columns that hold no field stay with their items."""

import polars as pl

from mlxscore.items import read_items
from tests.items.files import item, write


def test_other_columns_are_kept_as_text_across_files(tmp_path):
    write(tmp_path / "a.jsonl", [item(1, **{"Grade Level": 7, "tags": ["x", "y"]})])
    write(tmp_path / "b.jsonl", [item(2)])
    write(tmp_path / "c.jsonl", [item(3, tags="z"), item(4, tags=None)])
    pl.DataFrame([item(5, image=b"\xff", grade_level=9)]).write_parquet(tmp_path / "d.parquet")
    assert read_items(str(tmp_path)).others.to_dict(as_series=False) == {
        "grade_level": ["7", None, None, None, "9"],
        "tags": [["x", "y"], None, ["z"], None, None],
    }


def test_without_other_columns_there_is_still_a_row_for_each_item(tmp_path):
    write(tmp_path / "a.jsonl", [item(1), item(2)])
    write(tmp_path / "b.jsonl", [item(3)])
    assert read_items(str(tmp_path)).others.shape == (3, 0)


def test_other_columns_follow_their_items_into_the_published_order(data):
    items = read_items("belebele/data/deu_Latn.jsonl", data)
    keys = items.others["link"] + "#" + items.others["question_number"]
    assert keys.to_list() == items.frame["key"].to_list()
