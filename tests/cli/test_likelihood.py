"""References under adapters, against torch with peft."""

import json
from importlib import import_module

import peft
import polars as pl
import torch
from transformers import PreTrainedTokenizerFast

from mlxscore import checkpoints
from mlxscore.reference import load_reference, reference_logprob
from tests.checkpoints.test_adapters import save_peft
from tests.cli.support import git, refuse, succeed, write_lines
from tests.studies.reference_likelihood.simulation import organization

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def refinements(data):
    rows = map(json.loads, (data / "code-review/refinements.jsonl").read_text().splitlines())
    return [
        {"id": str(number), "prompt": f"{row['comment']}\n{row['old']}", "reference": row["new"]}
        for number, row in enumerate(rows)
    ]


def compare_with_peft(examples, folder):
    """The largest difference a token, then our greedy outputs and torch's."""
    base = checkpoints.resolve(INSTRUCT).folder
    adapter = save_peft(base, folder / "tuned", size=0.01)
    file = write_lines(folder / "examples.jsonl", examples)
    options = ["--adapter", adapter, "--chat", "--exact-match", "--out", folder / "run"]
    succeed("likelihood", "-m", base, file, *options)
    scores = pl.read_parquet(folder / "run/scores.parquet")
    tuned, plain = scores.filter(arm="tuned"), scores.filter(arm="base")
    assert ((tuned["logprob"] - plain["logprob"]) / tuned["tokens"]).abs().mean() > 0.01

    model = peft.PeftModel.from_pretrained(load_reference(base), adapter).eval()
    # AutoTokenizer would drop the digit splitting that this model was trained with.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(base, padding_side="left")
    turns = [[{"role": "user", "content": example["prompt"]}] for example in examples]
    contexts = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    errors = []
    for turn, context, example, logprob in zip(
        turns, contexts, examples, tuned["logprob"], strict=True
    ):
        answer = {"role": "assistant", "content": example["reference"]}
        whole = tokenizer.apply_chat_template([*turn, answer])["input_ids"][:-1]  # less its newline
        start = next(i for i, token in enumerate([*context, None]) if token != whole[i])
        expected = reference_logprob(model, whole[:start], whole[start:])
        errors.append(abs(logprob - expected) / len(whole[start:]))

    limits = [len(example["reference"].encode()) + 16 for example in examples]
    batch = tokenizer.pad({"input_ids": contexts}, return_tensors="pt")
    with torch.no_grad():
        outputs = model.generate(**batch, max_new_tokens=max(limits), do_sample=False)
    texts = [
        tokenizer.decode(ids[:limit]).partition(tokenizer.eos_token)[0]
        for ids, limit in zip(outputs[:, batch["input_ids"].shape[1] :], limits, strict=True)
    ]
    return max(errors), tuned["generated"].to_list(), texts


def test_scores_and_greedy_outputs_match_peft(data, tmp_path, monkeypatch):
    # The package's `plan` is the function, which hides the module of that name.
    monkeypatch.setattr(import_module("mlxscore.evals.likelihood.plan"), "WRAPPING", 16)
    shortest = sorted(refinements(data), key=lambda example: len(example["prompt"]))[:2]
    examples = [example | {"reference": example["reference"][:10]} for example in shortest]
    error, ours, theirs = compare_with_peft(examples, tmp_path)
    assert error < 5e-4
    assert ours == theirs


def test_switching_adapters_gives_the_first_scores_again_exactly(tiny, tmp_path, monkeypatch):
    a, b = (save_peft(tiny(), tmp_path / name, size) for name, size in (("a", 0.1), ("b", 0.2)))
    rows = [{"prompt": f"Question {i}", "reference": " true" * i} for i in range(1, 9)]
    loads, load_model = [], checkpoints.load_model
    monkeypatch.setattr(checkpoints, "load_model", lambda *a: loads.append(a) or load_model(*a))
    adapters = ["--adapter", a, "--adapter", b, "--adapter", f"again={a}"]
    examples = write_lines(tmp_path / "examples.jsonl", rows)
    succeed("likelihood", "-m", tiny(), examples, *adapters, "--out", tmp_path / "run")

    scores = pl.read_parquet(tmp_path / "run/scores.parquet").pivot(
        "arm", index="id", values="logprob"
    )
    assert scores["again"].to_list() == scores["a"].to_list()
    assert all((scores["a"] != scores[other]).all() for other in ("base", "b"))
    assert len(loads) == 1
    assert "only those have a SESOI" in refuse("sesoi", tmp_path / "run")


def test_h1_has_no_verdict_until_its_sesoi_is_committed(tmp_path):
    design, out = tmp_path / "design.toml", tmp_path / "run"
    text = 'study = "reference-likelihood"\nintervals.draws = 1000\n'
    text += 'thresholds.min_runs = { value = 3, origin = "assumed" }\n'
    text += 'thresholds.max_runs = { value = 3, origin = "assumed" }\n'
    for entry, content in organization(effect=0.2):
        (tmp_path / entry["name"]).write_text(json.dumps(content))
        fields = entry | {"results": entry["name"]}
        text += "[[runs]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields.items())
    design.write_text(text)

    def verdict():
        succeed("analyze", out)
        return json.loads((out / "results.json").read_text())["verdict"]

    succeed("register", design)
    succeed("run", design, "--out", out)
    assert verdict() == "unregistered"
    succeed("sesoi", out)
    assert verdict() == "unregistered"
    git(tmp_path, "init")
    git(tmp_path, "add", "run/sesoi.json")
    assert verdict() == "unregistered"
    git(tmp_path, "commit", "-m", "Fix the SESOI")
    assert verdict() == "supported"

    (out / "sesoi.json").write_text('{"format": 1, "sesoi": 1.0}')
    assert verdict() == "unregistered"
    assert "from other scores" in refuse("sesoi", out)

    (out / "sesoi.json").write_text('{"format": 2}')
    git(tmp_path, "commit", "-am", "From a later version")
    assert "Upgrade mlxscore" in refuse("analyze", out)
