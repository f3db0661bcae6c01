"""What earlier versions stored opens, resumes and stays registered."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import mlxscore
from tests.cli.support import assert_same_scores, refuse, succeed
from tests.runs.support import read

FIXTURES = Path(__file__).parent / "fixtures"
COMMANDS = {
    "score": "score -m model quiz.jsonl --limit 8",
    "likelihood": "likelihood -m model examples.jsonl --adapter tuned=adapter",
    "study": "run study/design.toml",
    "exploratory": "run study/design.toml --exploratory",
}


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("run-*")), ids=lambda path: path.name)
def test_a_run_folder_of_a_released_format_always_opens(fixture, tmp_path):
    [table] = fixture.glob("*.csv")
    out = shutil.copytree(fixture, tmp_path / "run", ignore=shutil.ignore_patterns("*.csv"))
    mlxscore.analyze(out)

    found, stored = pl.read_csv(out / table.name), pl.read_csv(table)
    assert found.select(stored.columns).to_dicts() == [pytest.approx(r) for r in stored.to_dicts()]


@pytest.mark.parametrize("name", COMMANDS)
def test_an_unfinished_run_resumes(format_1, name):
    out, command = Path(f"{name}-unfinished"), COMMANDS[name].split()
    saved = pl.read_parquet(out / "shards/scores").height
    assert f"{saved} of " in succeed(*command, "--out", out).stderr
    succeed(*command, "--out", "fresh")
    assert_same_scores(out, Path("fresh"))


def test_a_finished_score_run_opens_and_its_converted_model_scores_the_same(format_1):
    columns = ["model", "benchmark", "condition", "n", "accuracy"]
    stored = pl.read_csv("score/cells.csv").filter(endpoint="identity").select(columns)
    found = mlxscore.analyze("score").cells.filter(endpoint="identity").select(columns)
    assert found.rows() == stored.rows() != []

    scores = pl.read_parquet("score/scores.parquet")
    fresh = mlxscore.score("model", "quiz.jsonl", "fresh", limit=8).scores
    assert fresh["logprob"].to_list() == pytest.approx(scores["logprob"].to_list(), abs=1e-4)


@pytest.mark.parametrize("out", ["study-unfinished", "fresh"])
def test_a_lock_runs_and_stays_registered(format_1, out):
    lock = Path("study/design.lock.json")
    before = lock.read_bytes()
    mlxscore.register("study/design.toml")
    mlxscore.run("study/design.toml", out)
    assert mlxscore.analyze(out).results["outcome"] == "insufficient_signal"
    assert read(f"{out}/manifest.json")["registration"]["digest"] == read(lock)["digest"]
    assert lock.read_bytes() == before


def test_scores_that_the_first_release_got_wrong_are_not_kept(format_1):
    scores = Path("score/scores.parquet")
    pl.read_parquet(scores).with_columns(pl.col("logprob") - 0.01).write_parquet(scores)
    before = scores.read_bytes(), Path("score/manifest.json").read_bytes()
    assert "off by 0.01 a token" in refuse(*COMMANDS["score"].split(), "--out", "score")
    assert (scores.read_bytes(), Path("score/manifest.json").read_bytes()) == before
