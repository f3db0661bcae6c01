"""Scorers, frames and lists in place of folders and files."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import mlxscore
from mlxscore.reference import load_reference, reference_logprob
from tests.cli.support import write_items
from tests.tiny_models import tiny_tokenizer

ITEMS = [
    {"question": "which river", "choices": ["long", "true", "passage"]},
    {"question": "which answer", "choices": ["long", "river"]},
]


@pytest.fixture(scope="module")
def scorer(tiny):
    return mlxscore.load(tiny())


def test_choose_averages_torchs_probabilities_over_the_orders(tiny, scorer):
    found, reference = scorer.choose(ITEMS), load_reference(tiny())
    assert found["id", "option"].rows() == [("1", 0), ("1", 1), ("1", 2), ("2", 0), ("2", 1)]
    for item, rows in zip(ITEMS, found.partition_by("id"), strict=True):
        count, shares = len(item["choices"]), []
        for order in range(count):
            lines = [f"{'ABC'[s]}. {item['choices'][(s + order) % count]}" for s in range(count)]
            context = tiny_tokenizer().encode(
                "\n".join([f"Question: {item['question']}", *lines, "Answer:"])
            )
            letters = [tiny_tokenizer().encode(f" {letter}") for letter in "ABC"[:count]]
            by_slot = softmax([reference_logprob(reference, context, ids) for ids in letters])
            shares.append(np.roll(by_slot, order))
        assert list(rows["probability"]) == pytest.approx(np.mean(shares, axis=0), abs=1e-4)
        assert set(rows["stable"]) == {len(set(np.argmax(shares, axis=1))) == 1}
    assert scorer.choose(pl.DataFrame(ITEMS)).equals(found)
    assert scorer.choose(ITEMS, continuation="text")["stable"].all()


def test_a_scorer_and_rows_give_what_a_folder_and_a_file_give(tiny, scorer, tmp_path, monkeypatch):
    file = write_items(tmp_path / "items.jsonl")
    rows = list(map(json.loads, file.read_text().splitlines()))
    expected = mlxscore.score({"m": tiny()}, file, tmp_path / "run")
    monkeypatch.chdir(tmp_path / "run")
    before = set(tmp_path.rglob("*"))
    for model, items in ((scorer, rows), (scorer, pl.DataFrame(rows)), (tiny(), rows)):
        found = mlxscore.score({"m": model}, items)
        assert found.folder is None and found.cells.equals(expected.cells)
    assert set(tmp_path.rglob("*")) == before
    assert "<td>items</td>" in found._repr_html_()

    stored = mlxscore.score([scorer, {"other": tiny("llama")}], rows, tmp_path / "stored")
    assert mlxscore.analyze(stored.folder).tables["differences"]["model"][0] == "other"
    with pytest.raises(mlxscore.MlxscoreError, match="may have changed since"):
        mlxscore.score(scorer, rows, tmp_path / "stored")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: s.choose(7), "Expected items"),
        (lambda s: s.choose([]), "Expected items"),
        (lambda s: s.choose(ITEMS, order="all"), "no option 'order'"),
        (lambda s: s.choose([{"question": "q"}]), "^items.jsonl has no column 'choices'"),
        (lambda s: mlxscore.score(s, ITEMS), "answer"),
        (lambda s: mlxscore.score(s, 7), "a name or a path"),
        (lambda s: mlxscore.score(object(), "quiz.csv"), "a name or a path"),
    ],
)
def test_a_wrong_type_is_named(scorer, call, cause):
    with pytest.raises(mlxscore.MlxscoreError, match=cause):
        call(scorer)
