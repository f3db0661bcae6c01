"""A run takes more models, benchmarks and items, and scores only what it lacks."""

import errno
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import mlxscore
from mlxscore import MlxscoreError
from mlxscore.engine import Engine
from mlxscore.pipeline import scoring
from tests.cli.support import assert_same_scores, refuse, succeed, write_items
from tests.runs.support import contents, edit, read, retrain


@pytest.fixture
def scored(format_1, monkeypatch):
    """How many requests each call of the engine gets. There is also a model called `second`."""
    retrain("second", "model")
    counts, stream = [], Engine.stream

    def counting(engine, requests, fast):
        counts.append(len(requests))
        return stream(engine, requests, fast=fast)

    monkeypatch.setattr(Engine, "stream", counting)
    # Trying a few scores of format 1 would count too. `test_formats.py` tests that.
    monkeypatch.setattr("mlxscore.pipeline.scoring.require_reproduced", lambda *_: None)
    return counts


@pytest.mark.parametrize("version", [1, 2])
def test_a_new_model_joins_one_that_is_no_longer_there(scored, version):
    if version == 2:
        mlxscore.score("model", "quiz.jsonl", "score", limit=8)
    Path("model").rename("away")
    grown = mlxscore.score("second", "quiz.jsonl", "score", limit=8)
    assert scored == [8 * 16]
    assert grown.tables["differences"]["baseline"].unique().to_list() == ["model"]
    assert "no folder" in refuse("score", "-m", "./model", "quiz.jsonl", "--out", "score")

    Path("away").rename("model")
    mlxscore.score(["model", "second"], "quiz.jsonl", "fresh", limit=8)
    assert_same_scores(Path("score"), Path("fresh"))


@pytest.mark.parametrize(("out", "saved"), [("score", 128), ("score-unfinished", 65)])
def test_a_higher_limit_and_another_benchmark_score_only_what_is_missing(scored, out, saved):
    write_items(Path("other.jsonl"), count=3, seed=5)
    mlxscore.score("model", ["quiz.jsonl", "other.jsonl"], out, limit=10)
    assert scored == [13 * 16 - saved]
    mlxscore.score("model", ["quiz.jsonl", "other.jsonl"], "fresh", limit=10)
    assert_same_scores(Path(out), Path("fresh"))


@pytest.mark.parametrize(
    ("first", "second", "conditions"),
    [
        (None, "b.txt", ["quiz", "b"]),
        (None, {"terse": "b.txt"}, ["quiz", "terse"]),
        ("a.txt", "b.txt", ["quiz", "b"]),
        ("a.txt", ["a.txt", "b.txt"], ["quiz", "b"]),
        (["default", "a.txt"], "b.txt", ["quiz", "a", "b"]),
    ],
)
def test_another_template_is_another_condition(scored, first, second, conditions):
    for name in "ab":
        Path(f"{name}.txt").write_text(f"{name}: {{question}}\n{{options}}\nAnswer:")

    def score(template, out):
        return mlxscore.score("model", "quiz.jsonl", out, limit=1, template=template).scores

    score(first, "run")
    scored.clear()
    score(second, "run")
    grown = score(second, "run")
    assert scored == [16]
    assert grown["condition"].unique(maintain_order=True).to_list() == conditions
    alone = score("b.txt", "fresh")["logprob"].to_list()
    assert grown["logprob"].tail(16).to_list() == pytest.approx(alone, abs=1e-4)

    edit("b.txt", "b:", "c:")
    with pytest.raises(MlxscoreError, match="its templates"):
        score(second, "run")


def test_another_adapter_joins_a_likelihood_run(scored):
    retrain("later", "adapter")
    mlxscore.likelihood("model", "examples.jsonl", "fresh", {"tuned": "adapter", "later": "later"})
    mlxscore.likelihood("model", "examples.jsonl", "likelihood-unfinished", {"tuned": "adapter"})
    shutil.rmtree("adapter")
    scored.clear()
    mlxscore.likelihood("model", "examples.jsonl", "likelihood-unfinished", "later")
    assert scored == [6]
    assert_same_scores(Path("likelihood-unfinished"), Path("fresh"))


def test_a_trainers_folder_can_be_scored_at_each_step_under_a_new_name(scored):
    retrain("model")
    command = ["quiz.jsonl", "--limit", "8", "--out", "score"]
    assert "the weights of model. Undo the change, give what is new a name" in refuse(
        "score", "-m", "model", *command
    )
    succeed("score", "-m", "step-200=model", *command)
    assert list(read("score/manifest.json")["jobs"]) == ["model", "step-200"]


def test_a_model_that_loses_its_name_in_a_command_is_not_scored_again(scored):
    mlxscore.score({"base": "model"}, "quiz.jsonl", "run", limit=1)
    grown = mlxscore.score(["model", "second"], "quiz.jsonl", "run", limit=1)
    assert grown.scores["model"].unique(maintain_order=True).to_list() == ["base", "second"]
    assert scored == [16, 16]


def test_a_model_keeps_its_name_when_a_namesake_joins_it(scored):
    for folder, source in (("a", "model"), ("b", "second")):
        shutil.copytree(source, f"{folder}/final")
    mlxscore.score("a/final", "quiz.jsonl", "run", limit=1)
    mlxscore.score(["a/final", "b/final"], "quiz.jsonl", "run", limit=1)
    assert (list(read("run/manifest.json")["jobs"]), scored) == (["final", "b/final"], [16, 16])
    retrain("a/final")
    with pytest.raises(MlxscoreError, match="the weights of final"):
        mlxscore.score(["a/final", "b/final"], "quiz.jsonl", "run", limit=1)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--limit 7", "Give --limit 8 or more"),
        ("--limit 8 --exclude q0,q1,q2,q3,q4", "its items"),
        ("--limit 8 --chat", "its chat"),
        ("--limit 8 --dtype bfloat16", "its dtype"),
    ],
)
def test_nothing_stored_is_dropped_or_set_beside_other_settings(scored, options, named):
    before = contents("score")
    assert named in refuse(
        "score", "-m", "second", "quiz.jsonl", *options.split(), "--out", "score"
    )
    assert contents("score") == before


def test_items_that_format_1_did_not_hash_are_checked_by_their_tokens(scored):
    edit("bench/test.jsonl", '"question": "', '"question": "not ')
    with pytest.raises(MlxscoreError, match="the prompts of model"):
        mlxscore.score("second", "bench", "shots", shots=2, shots_from="bench")


def test_the_grouping_may_change_freely(scored):
    mlxscore.score("model", "quiz.jsonl", "score", limit=8, by=["options"])
    assert "4" in mlxscore.analyze("score").tables["groups"]["group"]
    assert scored == []


def test_growth_that_is_stopped_at_any_write_loses_nothing(scored, monkeypatch):
    def grow(out):
        mlxscore.score("model", "quiz.jsonl", out, limit=9)

    def fsync(_):
        writes.append(None)
        if len(writes) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(scoring, "analyze_folder", lambda folder: None)
    monkeypatch.setattr(os, "fsync", fsync)
    writes, failing = [], None
    grow("fresh")
    writes.clear()
    grow(shutil.copytree("score", "whole"))
    for failing in range(1, len(writes) + 1):
        out = shutil.copytree("score", Path(f"run-{failing}"))
        writes.clear()
        with pytest.raises(OSError, match="No space"):
            grow(out)
        scored.clear()
        grow(out)
        assert scored in ([16], [])
        assert_same_scores(out, Path("fresh"))


def test_growth_that_is_interrupted_can_be_analysed_and_grown_further(scored, monkeypatch):
    stream = Engine.stream

    def cut_short(engine, requests, fast):
        yield from stream(engine, requests[:20], fast=fast)
        raise KeyboardInterrupt

    before = pl.read_parquet("score/scores.parquet")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "stream", cut_short)
        mlxscore.score("model", "quiz.jsonl", "score", limit=10)
    assert pl.read_parquet("score/scores.parquet").equals(before)
    assert mlxscore.analyze("score").cells["n"].unique().to_list() == [9]

    scored.clear()
    mlxscore.score("second", "quiz.jsonl", "score")
    assert scored == [4 * 16 - 20, 12 * 16]
    mlxscore.score(["model", "second"], "quiz.jsonl", "fresh")
    assert_same_scores(Path("score"), Path("fresh"))


def test_each_wording_is_scored_once_however_it_is_named(scored):
    Path("a.txt").write_text("A: {question}\n{options}\n>")
    Path("b.txt").write_text("B: {question}\n{options}\n>")
    for template in ("a.txt", ["default", "a.txt", "b.txt"], "b.txt", None):
        results = mlxscore.score("model", "quiz.jsonl", "score", limit=8, template=template)
    assert scored == [8 * 16, 8 * 16]
    assert results.cells["condition"].unique(maintain_order=True).to_list() == ["quiz", "a", "b"]
