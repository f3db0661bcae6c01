import json
import os
import shutil
import subprocess
import sys

import click
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from scipy.stats import binomtest

import mlxscore
from mlxscore.cli import main
from tests.cli.support import refuse, succeed, write_items, write_lines

SINGLE = [
    (name, option.opts[-1])
    for name, command in main.commands.items()
    for option in command.params
    if isinstance(option, click.Option) and not option.multiple and not option.is_flag
]


@pytest.mark.parametrize(("command", "option"), [*SINGLE, ("lm-eval", "--tasks")])
def test_the_last_of_a_repeated_option_never_wins(command, option):
    model = ["-m", "m"] if option == "--tasks" else []
    assert f"{option} is given 2 times" in refuse(command, *model, option, "a", f"{option}=b")


def test_items_that_are_left_out_are_counted_where_the_results_are_read(tiny, tmp_path):
    en, pl_ = write_items(tmp_path / "en.jsonl", 12), write_items(tmp_path / "pl.jsonl", 8)
    out = tmp_path / "run"
    shown = succeed(
        "score", "-m", tiny(), f"en={en}", f"pl={pl_}", "--exclude", "q1,q2", "--out", out
    )
    page = (out / "report.html").read_text()
    for text in (" ".join(shown.stdout.split()), page[: page.index("<h2>")]):
        assert "Left out: 6 of 12 items (4 that another language lacks" in text
    assert "Dropped items q1 and q2 from the benchmark items" in shown.stderr.replace(",", " and")
    assert pl.read_parquet(out / "scores.parquet")["item_id"].n_unique() == 6


def test_items_are_grouped_by_subject_or_any_column_and_stored_with_their_text(tiny, tmp_path):
    rows = map(json.loads, write_items(tmp_path / "i.jsonl", 30).read_text().splitlines())
    rows = [r | {"subject": "ab"[n < 10], "Level": n % 3} for n, r in enumerate(rows)]
    items = write_lines(tmp_path / "i.jsonl", rows)
    results = mlxscore.score(tiny(), items, tmp_path / "run")

    stored = pl.read_parquet(tmp_path / "run/items.parquet")
    assert stored["question", "choices"].rows() == [(r["question"], r["choices"]) for r in rows]
    predictions = results.tables["predictions"].join(stored, on="item_id")
    hits = dict(
        predictions.group_by("subject").agg((pl.col("identity") == pl.col("gold")).sum()).rows()
    )
    a, b, mean = results.tables["groups"].filter(endpoint="identity").iter_rows(named=True)
    assert set(a) == {*results.cells.columns, "group"}
    assert (a["group"], a["n"], b["n"], a["accuracy"]) == ("a", 20, 10, hits["a"] / 20)
    assert (b["low"], b["high"]) == pytest.approx(
        binomtest(hits["b"], 10).proportion_ci(method="wilson")
    )
    assert mean["accuracy"] == pytest.approx((hits["a"] / 20 + hits["b"] / 10) / 2)

    by_level = mlxscore.score(tiny(), items, tmp_path / "levels", by=["level"]).tables["groups"]
    assert by_level.filter(endpoint="identity")["n"].to_list() == [10, 10, 10, 30]
    renamed = mlxscore.score(tiny(), items, columns={"subject": "Level"}, by="Level")
    assert renamed.tables["groups"].equals(by_level)
    unknown = refuse("score", "-m", tiny(), items, "--by", "topic", "--dry-run")
    assert "no 'topic' to group by. They have level, subject, question" in unknown
    empty = succeed("score", "-m", tiny(), items, "--by", "passage", "--dry-run")
    assert "No item has any passage" in empty.stderr


def test_loading_and_evaluating_import_no_study(tiny, tmp_path):
    write_items(tmp_path / "i.jsonl", 2)
    write_lines(tmp_path / "e.jsonl", [{"prompt": "the", "reference": " river"}])
    code = (
        f"import sys, mlxscore; model = {str(tiny())!r}; mlxscore.load(model)\n"
        "mlxscore.score(model, 'i.jsonl', 'a'); mlxscore.likelihood(model, 'e.jsonl', 'b')\n"
        "print([name for name in sys.modules if name.startswith('mlxscore.studies')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"


@pytest.mark.parametrize("pickled", [False, True])
def test_the_program_imports_torch_only_for_a_pickled_model(tiny, tmp_path, pickled):
    model = shutil.copytree(tiny(), tmp_path / "model")
    if pickled:
        torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
        (model / "model.safetensors").unlink()
    command = [sys.executable, "-X", "importtime", "-m", "mlxscore", "convert", model, "out"]
    cache = os.environ | {"HF_ASSETS_CACHE": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=cache, capture_output=True, text=True)
    assert (tmp_path / "out/model.safetensors").exists(), done.stderr[-1000:]
    assert ("torch._C\n" in done.stderr) == pickled
