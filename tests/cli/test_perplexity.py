"""`perplexity` against lm-eval's WikiText task, and its divergence against torch."""

import gc
import gzip
import json
import math
import random
import shlex
import shutil
from itertools import groupby
from operator import itemgetter

import mlx.core as mx
import numpy as np
import polars as pl
import pytest
import torch
from tokenizers import Tokenizer, processors

import mlxscore
from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine
from mlxscore.engine.divergence import LoneHead
from mlxscore.items.documents import find_texts
from mlxscore.items.wikitext import detokenise
from mlxscore.pipeline import tally, text_scoring
from mlxscore.reference import load_reference
from tests.cli.support import WORDS, refuse, succeed, write_lines
from tests.tiny_models import tiny_tokenizer

WIKITEXT = "benchmarks/wikitext_document_level/wikitext-2-raw-v1/wikitext-2-raw-v1-test.parquet"


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices([*WORDS, "żółw,\n", "🙂"], k=words))


@pytest.fixture
def texts(tmp_path):
    documents = [prose(3 + 5 * seed, seed) for seed in range(12)]
    return write_lines(tmp_path / "texts.jsonl", [{"text": each} for each in documents]), documents


def distributions(folder, documents, window, stride, bos=False):
    """By torch: every token's id and log-probabilities, from what its window shows before it."""
    model, targets, rows = load_reference(folder), [], []
    for text in documents:
        ids, done = [0, *tiny_tokenizer().encode(text)], 0
        while done < len(ids) - 1:
            stop = min(len(ids) - 1, done + stride if done else window)
            shown = ids[max(0, stop - window) : stop]
            with torch.no_grad():
                logits = model(torch.tensor([[0, *shown[1:]] if bos else shown])).logits[0]
            rows.append(logits[done - stop :].double().log_softmax(-1))
            done = stop
        targets += ids[1:]
    return torch.tensor(targets), torch.cat(rows)


def nats(targets, logprobs):
    return -logprobs[torch.arange(len(targets)), targets].sum().item()


def test_wikitext_gives_the_figures_of_lm_evals_task(tiny, data, tmp_path):
    from lm_eval.api.metrics import bits_per_byte, weighted_perplexity
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks.wikitext.preprocess_wikitext import process_results, wikitext_detokenizer

    pages = pl.read_parquet(data / WIKITEXT)
    assert [detokenise(page) for page in pages["page"]] == [
        wikitext_detokenizer(row) for row in pages.to_dicts()
    ]
    short = pages.select(pl.col("page").str.head(900)).head(10)
    short.write_parquet(tmp_path / "wiki.parquet")
    requests = [
        type("Rolling", (), {"args": (wikitext_detokenizer(row),)}) for row in short.to_dicts()
    ]
    scores = HFLM(str(tiny()), max_length=200, device="cpu").loglikelihood_rolling(requests)
    theirs = [process_results(row, [s]) for row, s in zip(short.to_dicts(), scores, strict=True)]

    results = mlxscore.perplexity(tiny(), tmp_path / "wiki.parquet", tmp_path / "run", window=200)
    [row] = results.tables["perplexity"].to_dicts()
    for key, metric in (("word_perplexity", weighted_perplexity), ("bits_per_byte", bits_per_byte)):
        assert row[key] == pytest.approx(metric([each[key] for each in theirs]), rel=1e-4)
    assert row["low"] < row["bits_per_byte"] < row["high"]


@pytest.mark.parametrize(
    ("family", "options", "stride"),
    [("qwen2", {}, 32), ("gemma3_text", {}, 5), ("gpt_neox", {"intermediate_size": 512}, 20)],
)
def test_perplexity_and_divergence_match_torch(tiny, texts, tmp_path, family, options, stride):
    first, second = tiny(family, **options), tiny(family, seed=1, **options)
    path, documents = texts
    sizes = "--window", 32, "--stride", stride
    succeed(
        "perplexity",
        "-m",
        f"a={first}",
        "-m",
        f"b={second}",
        path,
        *sizes,
        "--out",
        tmp_path / "run",
    )
    found = {
        name: pl.read_csv(tmp_path / f"run/{name}.csv").to_dicts()
        for name in ("perplexity", "divergence", "differences")
    }

    (targets, p), (_, q) = (distributions(m, documents, 32, stride) for m in (first, second))
    size = sum(len(text.encode()) for text in documents)
    for row, logprobs in zip(found["perplexity"], (p, q), strict=True):
        assert (row["documents"], row["tokens"], row["bytes"]) == (12, len(targets), size)
        expected = math.exp(nats(targets, logprobs) / len(targets))
        assert row["perplexity"] == pytest.approx(expected, rel=1e-5)

    [row], kl = found["divergence"], (p.exp() * (p - q)).sum(-1).numpy()
    assert (row["model"], row["baseline"]) == ("b", "a")
    assert row["low"] < row["kl"] == pytest.approx(kl.mean(), rel=1e-5)
    assert [row["kl_p99"], row["kl_max"]] == pytest.approx(np.quantile(kl, [0.99, 1]), rel=1e-4)
    assert row["same_top"] == pytest.approx((p.argmax(-1) == q.argmax(-1)).double().mean().item())
    [row] = [row for row in found["differences"] if row["endpoint"] == "bits_per_byte"]
    expected = (nats(targets, q) - nats(targets, p)) / size / math.log(2)
    assert row["difference"] == pytest.approx(expected, abs=1e-5)


def test_a_model_does_not_diverge_from_itself_and_its_name_stays_text(tiny, texts, tmp_path):
    results = mlxscore.perplexity({"a": tiny(), "=<b>": tiny()}, texts[0], tmp_path / "run")
    assert results.tables["divergence"].select("kl", "same_top").row(0) == (0, 1)
    assert "=<b>" not in (tmp_path / "run/report.html").read_text()
    assert pl.read_csv(tmp_path / "run/divergence.csv")["model"][0] == "'=<b>"


def test_another_tokenizer_is_paired_over_the_windows_of_one_long_text(tiny, tmp_path):
    other = shutil.copytree(tiny(), tmp_path / "other")
    saved = json.loads((other / "tokenizer.json").read_text())
    del saved["model"]["merges"][20:]
    (other / "tokenizer.json").write_text(json.dumps(saved))
    (tmp_path / "book.txt").write_text(prose(400))
    models = {"a": tiny(), "b": other}
    results = mlxscore.perplexity(models, tmp_path / "book.txt", tmp_path / "run", window=32)

    a, b = results.tables["perplexity"].to_dicts()
    assert a["tokens"] < b["tokens"]
    assert results.results["intervals_over"] == "windows"
    assert "divergence" not in results.tables
    word, byte = results.tables["differences"].to_dicts()
    assert (word["endpoint"], byte["endpoint"]) == ("word_perplexity", "bits_per_byte")
    assert byte["difference"] == pytest.approx(b["bits_per_byte"] - a["bits_per_byte"])
    assert 0 < byte["low"] < byte["difference"] < byte["high"]


def test_a_tokenizer_that_adds_a_bos_has_it_in_every_window(tiny, texts, tmp_path):
    model = shutil.copytree(tiny(), tmp_path / "model")
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.post_processor = processors.TemplateProcessing(
        "<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
    )
    tokenizer.save(str(model / "tokenizer.json"))
    for bos in ("tokenizer", "never"):
        results = mlxscore.perplexity(model, texts[0], tmp_path / bos, window=16, bos=bos)
        expected = nats(*distributions(tiny(), texts[1], 16, 16, bos == "tokenizer"))
        assert -results.scores["logprob"].sum() == pytest.approx(expected, rel=1e-6)


def test_it_resumes_and_grows_with_one_model_in_memory_at_a_time(
    tiny, texts, tmp_path, monkeypatch
):
    models = {name: tiny(seed=seed) for seed, name in enumerate("abc")}
    expected = mlxscore.perplexity(models, texts[0], tmp_path / "whole", window=24).scores

    def engine(model):
        gc.collect()
        assert not any(
            type(each) is Engine and each.__dict__.get("watched") for each in gc.get_objects()
        )
        loads.append(None)
        made = Engine(model)
        made.watched = True
        return made

    def add(self, *arguments, add=tally.Tally.add):
        added.append(self.task.job.name)
        if added.count("b") == 3 and len(added) < 9:
            raise KeyboardInterrupt
        return add(self, *arguments)

    loads, added = [], []
    monkeypatch.setattr(text_scoring, "Engine", engine)
    monkeypatch.setattr(text_scoring, "available_memory", lambda: 0)
    monkeypatch.setattr(text_scoring, "BATCH_TOKENS", 200)
    monkeypatch.setattr(text_scoring, "STATE_BYTES", 128 * 4 * 300)
    monkeypatch.setattr(tally.Tally, "add", add)
    two = {name: models[name] for name in "ab"}
    with pytest.raises(KeyboardInterrupt):
        mlxscore.perplexity(two, texts[0], tmp_path / "run", window=24)
    assert "Repeat the `mlxscore perplexity`" in refuse("analyze", tmp_path / "run")
    added[:] = [None] * 9
    found = mlxscore.perplexity({"c": models["c"]}, texts[0], tmp_path / "run", window=24).scores

    assert added.count("b") < added.count("c")
    assert len(loads) > 6
    assert found.drop("logprob", "kl").equals(expected.drop("logprob", "kl"))
    assert found["logprob"].to_list() == pytest.approx(expected["logprob"].to_list(), abs=1e-3)
    np.testing.assert_allclose(*(each["kl"].explode() for each in (found, expected)), atol=1e-4)
    with pytest.raises(mlxscore.MlxscoreError, match="from a, which must stay its first"):
        mlxscore.perplexity({"d": tiny(seed=1)} | models, texts[0], tmp_path / "run", window=24)
    assert "its window" in refuse(
        "perplexity", "-m", f"a={tiny()}", texts[0], "--out", tmp_path / "run"
    )


def test_the_baselines_head_keeps_none_of_its_layers_in_memory(tiny):
    checkpoint = resolve(tiny(intermediate_size=4096))
    gc.collect()
    before = mx.get_active_memory()
    engine = Engine(load_model(checkpoint))
    loaded, head = mx.get_active_memory() - before, LoneHead(engine)
    del engine
    assert mx.get_active_memory() - before < loaded / 10
    assert np.isfinite(head.logprobs(mx.ones((1, 128)), np.array([3]))).all()


def test_a_text_scores_alike_however_it_is_saved(tiny, tmp_path):
    text, folder = prose(60), tmp_path / "folder"
    folder.mkdir()
    (tmp_path / "plain.txt").write_text(text)
    (tmp_path / "windows.txt").write_text(text, "utf-8-sig", newline="\r\n")
    (folder / "packed.md.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "empty.txt").touch()
    (folder / "README.md").write_text("What these are.")
    pl.DataFrame({"id": [1, 2], "Text": [text, None]}).write_csv(tmp_path / "table.csv")

    first = mlxscore.perplexity(tiny(), tmp_path / "plain.txt", tmp_path / "run")
    assert first.tables["perplexity"]["words"][0] == len(text.split()) + text.endswith("\n")
    for source in ("windows.txt", "folder", "table.csv"):  # a run folder takes no other text
        again = mlxscore.perplexity(tiny(), tmp_path / source, tmp_path / "run")
        assert again.tables["perplexity"].equals(first.tables["perplexity"])


def test_jsonl_read_in_parts_keeps_its_rows_lines_and_split(texts, tmp_path, monkeypatch):
    def read(path):
        pieces = find_texts(str(path), tmp_path, {}).pieces()
        return ["".join(p.text for _, p in group) for _, group in groupby(pieces, itemgetter(0))]

    monkeypatch.setattr("mlxscore.items.documents.PART_CHARACTERS", 300)
    path, documents = texts
    assert read(path) == documents
    rows = [{"text": d, "split": "train" if i < 9 else "test"} for i, d in enumerate(documents)]
    assert read(write_lines(tmp_path / "both.jsonl", rows)) == documents[9:]
    path.write_text(path.read_text() + "{oops")
    with pytest.raises(mlxscore.MlxscoreError, match="line 13, column 2"):
        read(path)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "żółw".encode("utf-16"), [], "not UTF-8"),
        ("a.txt", "żółw".encode("cp1250"), [], "not UTF-8"),
        ("a.txt.gz", b"plain", [], "is damaged"),
        ("a.txt", b"", [], "holds no text"),
        ("a.jsonl", b'{"body": "river"}', [], "--column text=NAME"),
        ("a.txt", b"river", ["--window", 5000], "reads at most 4,096 tokens"),
        ("a.txt", b"river", ["--window", 8, "--stride", 9], "would skip tokens"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tiny, tmp_path, name, content, options, message):
    (tmp_path / name).write_bytes(content)
    out = tmp_path / "run"
    assert message in refuse("perplexity", "-m", tiny(), tmp_path / name, *options, "--out", out)
    assert not out.exists()


def test_convert_names_a_command_that_measures_its_cost(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wikitext").write_text(prose(50))  # a local file outranks the data set
    shown = succeed("convert", tiny(intermediate_size=128), "my model", "--bits", 8).stdout
    assert "Divergence from original" in succeed(*shlex.split(shown.splitlines()[-1])[1:]).stdout
    assert 0 < pl.read_csv("my model-cost/divergence.csv")["kl"][0] < 0.01
