"""Nothing in a run folder is taken on trust, and content decides what resumes."""

import hashlib
import shutil
from pathlib import Path

import pytest

import mlxscore
from mlxscore.checkpoints import Checkpoint
from mlxscore.engine import Engine
from mlxscore.pipeline import commands
from tests.cli.support import assert_same_scores, refuse, succeed
from tests.runs.support import contents, edit, editing, read, upgrade

pytestmark = pytest.mark.usefixtures("format_1")

SCORE = ["score", "-m", "model", "quiz.jsonl", "--limit", "8", "--out"]
SHOTS = ["score", "-m", "model", "bench", "--shots", "2", "--shots-from", "bench", "--out"]


@pytest.mark.parametrize("out", ["run", "shots"], ids=["format 2", "format 1"])
def test_items_that_share_a_folder_with_their_shots_are_hashed_too(out):
    if not Path(out).exists():
        succeed(*SHOTS, out)
    edit("bench/test.jsonl", '"answer": "A"', '"answer": "B"')
    assert "items" in refuse(*SHOTS, out).rpartition("differs in")[2]


def test_the_manifest_has_the_hash_of_each_table_and_how_each_model_was_run():
    succeed(*SCORE, "run")
    manifest = read("run/manifest.json")
    assert manifest["files"] == {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in Path("run").glob("*.parquet")
    }
    assert manifest["jobs"]["model"]["route"] == mlxscore.load("model").engine.route
    assert manifest["jobs"]["model"]["unchecked"] is False


def test_a_summary_names_a_model_of_an_unchecked_family(monkeypatch):
    assert "unchecked" not in succeed(*SCORE, "checked").stdout
    monkeypatch.setattr(Checkpoint, "unchecked", True)
    assert "model is unchecked" in succeed(*SCORE, "run").stdout
    assert "model is unchecked" in succeed("analyze", "run").stdout


@pytest.mark.parametrize("table", ["scores", "items"])
@pytest.mark.parametrize("harm", ["a flipped bit", "another run's", "deleted"])
def test_a_harmed_table_is_refused_by_analyze_and_made_again_by_score(table, harm):
    succeed(*SCORE, "score")
    whole, file = Path(shutil.copytree("score", "whole")), Path(f"score/{table}.parquet")
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.unlink()
    if harm != "deleted":
        file.write_bytes(Path("shots", file.name).read_bytes() if "run" in harm else content)

    before = contents("score")
    assert file.name in refuse("analyze", "score")
    assert contents("score") == before
    succeed(*SCORE, "score")
    assert_same_scores(Path("score"), whole)
    assert Path("score/cells.csv").read_text() == (whole / "cells.csv").read_text()


def test_analysis_of_a_format_1_run_without_its_scores_touches_nothing():
    Path("score/scores.parquet").unlink()
    before = contents("score")
    assert "scores.parquet" in refuse("analyze", "score")
    assert contents("score") == before


@pytest.mark.parametrize("out", ["score", "score-unfinished"])
def test_resuming_does_not_depend_on_spelling(out, monkeypatch):
    again = ["--limit", "8", "--out", out]
    assert "saved already" in succeed("score", "-m", "model/", "./quiz.jsonl", *again).stderr
    monkeypatch.delattr(Engine, "stream")
    succeed("score", "-m", Path("model").resolve(), "bench/../quiz.jsonl", *again)


def test_a_new_design_key_strands_no_run_and_no_lock(monkeypatch):
    Path("study/design.lock.json").rename("format-1.json")
    mlxscore.register("study/design.toml")
    mlxscore.run("study/design.toml", "run")

    upgrade(monkeypatch, "option-order", added="later")
    assert "saved already" in succeed("run", "study/design.toml", "--out", "run").stderr
    Path("format-1.json").replace("study/design.lock.json")
    resumed = succeed("run", "study/design.toml", "--out", "study-unfinished")
    assert "saved already" in resumed.stderr
    assert read("study-unfinished/manifest.json")["design"]["added"] == "later"


@pytest.mark.parametrize(
    "text",
    ['{"format": 1}', '{"format": 2}', '{"format": 0}', '{"a":' * 6000 + "1" + "}" * 6000],
    ids=["1", "2", "0", "nested"],
)
def test_a_damaged_record_is_refused_by_name(text):
    for file, command in {
        "score/manifest.json": ["analyze", "score"],
        "score-unfinished/manifest.json": [*SCORE, "score-unfinished"],
        "study/design.lock.json": ["run", "study/design.toml", "--out", "run"],
        "model/mlxscore.json": [*SCORE, "run"],
    }.items():
        Path(file).write_text(text)
        assert file in refuse(*command)

    study = Path(__file__).parents[1] / "fixtures/run-1-reference-likelihood"
    (shutil.copytree(study, Path("likelihoods")) / "sesoi.json").write_text(text)
    assert "sesoi.json" in refuse("sesoi", "likelihoods")


@pytest.mark.parametrize(
    "key", read(Path(__file__).parents[1] / "fixtures/format-1/score/manifest.json")
)
def test_a_manifest_with_any_part_spoilt_is_refused(key):
    with editing("score/manifest.json") as manifest:
        (manifest["design"] if key == "study" else manifest)[key] = [[1]]
    assert "manifest.json" in refuse("analyze", "score")


@pytest.mark.parametrize(
    ("out", "cause"), [("study", "holds other data"), ("quiz.jsonl/run", "is a file")]
)
def test_a_wrong_out_is_refused_before_anything_is_read(out, cause, monkeypatch):
    monkeypatch.setattr(commands, "plan_design", None)
    for command in (
        SCORE,
        ["likelihood", "-m", "model", "examples.jsonl", "--out"],
        ["run", "study/design.toml", "--exploratory", "--out"],
        ["demo", "-m", "model", "--out"],
    ):
        assert cause in refuse(*command, out)
