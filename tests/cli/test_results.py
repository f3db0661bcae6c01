"""`compare`, `show` and what a report holds."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from scipy.special import softmax

import mlxscore
from tests.cli.support import refuse, succeed, write_items, write_lines


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    """Two models, together and alone. The second saw fewer items, in a file of another name."""
    folder = tmp_path_factory.mktemp("runs")
    items, fewer = write_items(folder / "quiz.jsonl", 30), write_items(folder / "copy.jsonl", 24)
    models = {"a": tiny(), "b": tiny("llama")}
    mlxscore.score(models, fewer, folder / "both")
    mlxscore.score({"a": tiny()}, items, folder / "a")
    mlxscore.score({"b": tiny("llama")}, fewer, folder / "b")
    return folder


def test_compare_gives_on_the_shared_items_what_one_run_would(runs, tmp_path):
    shown = succeed("compare", runs / "a", runs / "b", "--out", tmp_path)
    assert "Left out 6 items of a that another run lacks" in shown.stderr
    assert "Left out: 6 of 30 items (6 that another run lacks" in shown.stdout
    found, expected = (
        pl.read_csv(each / "differences.csv")
        .drop("benchmark", "condition")
        .remove(endpoint="pride")
        for each in (tmp_path, runs / "both")
    )
    assert found.equals(expected) and found["n"].unique().to_list() == [24]
    assert mlxscore.analyze(tmp_path).tables["differences"].height == 4
    assert "Continuations: ' A'" in succeed("show", tmp_path, "q3").stdout
    assert "would be lost" in refuse("compare", runs / "a", runs / "b", "--out", runs / "both")


@pytest.mark.parametrize("change", [{"answer": "D"}, {"question": "other"}])
def test_compare_refuses_items_that_differ(runs, tiny, tmp_path, change):
    first, *rest = map(json.loads, (runs / "copy.jsonl").read_text().splitlines())
    mlxscore.score(
        tiny(), write_lines(tmp_path / "quiz.jsonl", [first | change, *rest]), tmp_path / "c"
    )
    assert "text or answer key of q0" in refuse(
        "compare", runs / "a", tmp_path / "c", "--out", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


def test_compare_tells_one_model_under_two_prompts_apart(runs, tiny, tmp_path):
    mlxscore.score(
        {"a": tiny()}, runs / "quiz.jsonl", tmp_path / "chat", chat=True, orders="identity"
    )
    results = mlxscore.compare([runs / "a", tmp_path / "chat"], tmp_path / "out")
    assert results.tables["differences"]["model", "baseline", "endpoint"].rows() == [
        ("chat/a", "a/a", "identity")
    ]
    assert [(each["models"], each["chat"]) for each in results.results["setups"]] == [
        (["a/a"], False),
        (["chat/a"], True),
    ]


def test_a_released_run_is_compared_and_shown_without_its_text(tmp_path):
    old = Path(__file__).parents[1] / "fixtures/format-1/score"
    copies = [shutil.copytree(old, tmp_path / name) for name in "ab"]
    assert mlxscore.compare(copies, tmp_path / "out").tables["differences"]["gained"].sum() == 0
    assert "without its items' text" in succeed("show", copies[0], "q2").stdout


def test_show_gives_the_prompt_and_each_orders_probabilities(runs):
    item = json.loads((runs / "copy.jsonl").read_text().splitlines()[5])
    shown = succeed("show", runs / "both", "q5").stdout
    lines = [f"{letter}. {text}" for letter, text in zip("ABCD", item["choices"], strict=True)]
    assert "\n".join([f"Question: {item['question']}", *lines, "Answer:"]) in shown
    scores = pl.read_parquet(runs / "both/scores.parquet").filter(model="b", item_id="q5")
    logprobs = scores.sort("order", "option")["logprob"].to_numpy().reshape(4, 4)
    shares = softmax([*logprobs, logprobs.mean(axis=0)], axis=1)
    figures = " ".join(f"{100 * p:.1f}" for p in shares[:, 1])
    assert f"{item['choices'][1]} (right) {figures}" in " ".join(shown.split())
    assert "no scored item q99" in refuse("show", runs / "both", "q99")


def test_show_lists_the_wrong_unstable_and_changed_items(runs):
    rows = pl.read_csv(runs / "both/predictions.csv").with_columns(
        right=pl.col("marginalised") == pl.col("gold")
    )
    expected = {
        "--wrong": rows.filter(~pl.col("right")),
        "--unstable": rows.filter(~pl.col("stable")),
        "--changed": rows.filter(pl.col("right").n_unique().over("item_id") > 1),
    }
    for option, found in expected.items():
        listed = re.findall(r"^q\d+", succeed("show", runs / "both", option).stdout, re.MULTILINE)
        assert listed and set(listed) == set(found["item_id"])
    assert "has one model" in refuse("show", runs / "a", "--changed")


def test_a_report_states_its_prompt_and_holds_items_only_if_asked(runs, tmp_path):
    out = shutil.copytree(runs / "both", tmp_path / "run")
    question = mlxscore.show(out, wrong=True).answers["question"][0]
    page = (out / "report.html").read_text()
    assert "Question: {question}" in page and "No shots" in page and "no chat template" in page
    for asked in (True, False):
        succeed("analyze", out, *["--items"] * asked)
        written = [file for file in out.rglob("*.*") if file.suffix != ".parquet"]
        holders = {file.name for file in written if question in file.read_text()}
        assert holders == ({"report.html", "wrong_items.csv"} if asked else set())


def test_tables_and_figures_also_come_as_files(runs):
    exports = runs / "both/exports"
    assert "| Model | Accuracy | Difference |" in (exports / "summary.md").read_text()
    assert r"Model & Accuracy & Difference" in (exports / "tables.tex").read_text()
    figure = ElementTree.parse(next(exports.glob("figure-1-accuracy*.svg"))).getroot()
    assert {"a", "b", "chance"} <= set(figure.itertext())


def test_the_demo_is_short_and_says_what_its_run_gave(tiny, tmp_path):
    shown = succeed("demo", "-m", tiny(), "--out", tmp_path).stdout
    assert len(shown.splitlines()) <= 30
    cell = pl.read_csv(tmp_path / "cells.csv").filter(benchmark="text", endpoint="identity")
    assert f"own text: {100 * cell['accuracy'].item():.1f}% " in shown
    assert shown.count("not clearly above chance") == 2  # the weights are random
    succeed("show", tmp_path, "q01")


def test_the_doctor_checks_and_times_and_names_no_folder(tiny):
    shown = succeed("doctor", "-m", tiny()).stdout
    assert "within 5e-04" in shown and shown.count("tokens/s") == 2
    assert str(Path(tiny()).parent) not in shown
