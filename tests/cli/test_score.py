import json
import shutil
import subprocess
import sys

import polars as pl
import pytest
from safetensors.torch import load_file, save_file

import mlxscore
from mlxscore.cli import main
from mlxscore.reference import load_reference, reference_logprob
from tests.cli.support import refuse, succeed, write_items, write_lines
from tests.tiny_models import tiny_tokenizer

KEYS = ["model", "benchmark", "condition", "item_id", "order", "slot", "option", "gold"]


def test_every_row_is_the_torch_score_of_its_prompt(tiny, tmp_path):
    files = {
        name: write_items(tmp_path / f"{name}.jsonl", seed=ord(name[0])) for name in ("en", "pl")
    }
    out = tmp_path / "wyniki żółte"
    shown = succeed("score", "-m", tiny(), *(f"{k}={v}" for k, v in files.items()), "--out", out)

    scores, reference = pl.read_parquet(out / "scores.parquet"), load_reference(tiny())
    assert scores.columns == [*KEYS, "logprob", "tokens"]
    assert scores.height == 2 * 12 * 4 * 4
    for row in scores.sample(40, seed=0).iter_rows(named=True):
        item = json.loads(files[row["condition"]].read_text().splitlines()[int(row["item_id"][1:])])
        lines = [f"{'ABCD'[s]}. {item['choices'][(s + row['order']) % 4]}" for s in range(4)]
        context = "\n".join([f"Question: {item['question']}", *lines, "Answer:"])
        ids = map(tiny_tokenizer().encode, (context, " " + "ABCD"[row["slot"]]))
        assert row["logprob"] == pytest.approx(reference_logprob(reference, *ids), abs=5e-4)
        assert row["option"] == (row["slot"] + row["order"]) % 4
        assert "ABCD"[row["gold"]] == item["answer"]

    by_option = scores.group_by("condition", "item_id", "option", "gold").agg(pl.mean("logprob"))
    best = by_option.sort("logprob").group_by("condition", "item_id").last()
    expected = best.filter(condition="pl").select((pl.col("option") == pl.col("gold")).mean())
    cell = pl.read_csv(out / "cells.csv").filter(condition="pl", endpoint="marginalised")
    assert cell["accuracy"].item() == pytest.approx(expected.item())
    assert max(map(len, shown.stdout.splitlines()[:-1])) <= 80
    assert {"manifest.json", "results.json", "report.html"} <= {p.name for p in out.iterdir()}


def test_python_gives_the_frames_that_the_folder_holds(tiny, tmp_path):
    items = write_items(tmp_path / "items.jsonl")
    results = mlxscore.score([tiny(), tiny("llama")], {"en": items}, tmp_path / "run", limit=5)

    assert results.scores.equals(pl.read_parquet(tmp_path / "run/scores.parquet"))
    assert results.scores.group_by("model").agg(pl.n_unique("item_id"))["item_id"].to_list() == [
        5,
        5,
    ]
    assert mlxscore.analyze(tmp_path / "run").cells.equals(results.cells)


@pytest.mark.parametrize(
    ("call", "mend"),
    [
        (lambda m, i, o: mlxscore.load(m).loglikelihood(("2+", "2=")), "not a pair of strings"),
        (lambda m, i, o: mlxscore.load(m).loglikelihood([("a", None)]), "not a pair of strings"),
        (lambda m, i, o: mlxscore.load(m, dtype="fp16"), "Choose from 'float32'"),
        (lambda m, i, o: mlxscore.score([], i, o), "at least one model"),
        (lambda m, i, o: mlxscore.score(m, i, o, order="all"), "Did you mean 'orders'"),
        (lambda m, i, o: mlxscore.score(m, i, o, dtype="fp16"), "dtype: .*'float32'"),
        (lambda m, i, o: mlxscore.likelihood(m, i, o, [7]), "a name or a path"),
        (lambda m, i, o: mlxscore.init("order", o), "Choose option-order"),
    ],
)
def test_a_slip_in_python_is_named_with_its_mend(tiny, tmp_path, call, mend):
    with pytest.raises(mlxscore.MlxscoreError, match=mend):
        call(tiny(), write_items(tmp_path / "items.jsonl"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_dry_run_shows_a_prompt_and_writes_nothing(tiny, tmp_path):
    items = write_items(tmp_path / "items.jsonl", count=3)
    shown = succeed("score", "-m", tiny(), items, "--out", tmp_path / "run", "--dry-run").stdout
    assert "\nAnswer:" in shown
    assert shown.splitlines()[-3].split()[1:3] == ["12", "48"]  # prompts and scores
    assert not (tmp_path / "run").exists()


def test_an_item_past_the_context_length_is_refused_before_any_scoring(tiny, tmp_path):
    short = tiny("qwen2", max_position_embeddings=64)
    items = write_items(tmp_path / "items.jsonl", count=1, words=80)
    message = refuse("score", "-m", tiny(), "-m", short, items, "--out", tmp_path / "run")
    assert "at most 64 tokens" in message
    assert "q0" in message
    assert not (tmp_path / "run").exists()


def test_float16_overflow_names_the_item_and_stores_no_nan(tiny, tmp_path):
    model = shutil.copytree(tiny(), tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    for name in ("q_proj", "k_proj"):
        weights[f"model.layers.0.self_attn.{name}.weight"] *= 50_000
    save_file(weights, model / "model.safetensors")
    items = write_items(tmp_path / "items.jsonl", count=1)

    message = refuse("score", "-m", model, items, "--out", tmp_path / "run", "--dtype", "float16")
    assert "q0" in message
    assert "float32" in message
    assert not list((tmp_path / "run").rglob("scores*"))


def test_a_chat_template_is_used_only_on_request(tiny):
    scorer, reference = mlxscore.load(tiny()), load_reference(tiny())
    turn = "<|im_start|>user\nWhich?<|im_end|>\n<|im_start|>assistant\n"
    for chat, texts in [(False, ("Which?", " A")), (True, (turn, "A"))]:
        [score] = scorer.loglikelihood([("Which?", " A")], chat=chat)
        expected = reference_logprob(reference, *map(tiny_tokenizer().encode, texts))
        assert (score.logprob, score.tokens) == (pytest.approx(expected, abs=5e-4), 1)


def test_no_access_token_reaches_the_run_folder(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secretsecret")
    succeed("score", "-m", tiny(), write_items(tmp_path / "i.jsonl"), "--out", tmp_path / "run")
    assert not [p for p in (tmp_path / "run").rglob("*.*") if b"hf_secret" in p.read_bytes()]


def test_users_text_stays_text_in_the_report_and_the_tables(tiny, tmp_path):
    row = {"id": "=1+1", "question": "<script>{options}", "choices": ["x", "x"], "answer": "A"}
    fine = {"id": "ok", "question": "[red]?", "choices": ["x", "y"], "answer": "A"}
    model = shutil.copytree(tiny(), tmp_path / "=<script>")
    succeed(
        "score",
        "-m",
        model,
        write_lines(tmp_path / "i.jsonl", [row, fine]),
        "--out",
        tmp_path / "run",
    )

    assert "<script>" not in (tmp_path / "run/report.html").read_text()
    assert pl.read_csv(tmp_path / "run/cells.csv")["model"].unique().to_list() == ["'=<script>"]


def test_verify_passes_a_right_engine_and_fails_a_wrong_one(tiny, monkeypatch):
    shown = succeed("verify", tiny()).stdout
    assert "from plain scoring" in shown
    assert "from torch" in shown

    # A fault that the probe on loading is too short to meet.
    from mlxscore.engine.as_tree import Layout

    monkeypatch.setattr(Layout, "mask", lambda self, _, mask=Layout.mask: mask(self, 30))
    assert "beyond the tolerance" in refuse("verify", tiny())


@pytest.mark.parametrize("command", main.commands)
def test_every_help_has_an_example(command):
    assert f"Example:\n    mlxscore {command}" in succeed(command, "--help").stdout


def test_help_imports_no_heavy_library():
    code = "import sys, mlxscore.cli; print({'mlx', 'numpy', 'polars', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
