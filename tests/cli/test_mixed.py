"""`--dtype mixed` gives float32's predictions, whatever float16 and the run go through."""

import json
import shutil
import zlib
from dataclasses import replace

import mlx.core as mx
import numpy as np
import polars as pl
import pytest

import mlxscore
from mlxscore import runs
from mlxscore.engine import Engine
from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice import KIND
from mlxscore.evals.choice.predictions import predict
from mlxscore.pipeline.registering import DATA
from mlxscore.pipeline.stored import stored_design
from mlxscore.plans import Evidence
from mlxscore.runs import folder as folder_module
from mlxscore.scorer import precision
from tests.cli.support import refuse, succeed, write_items, write_lines

PAIRS = [("The river is", " long."), ("Answer:", " A B C"), ("Which of the", " following")]


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setenv(precision.FORCE, "1")


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("items") / "items.jsonl", count=60, words=3)


@pytest.fixture(scope="module")
def float32(tiny, items, tmp_path_factory):
    return mlxscore.score(tiny(), items, tmp_path_factory.mktemp("float32"))


@pytest.fixture(scope="module")
def overflowing(tiny, tmp_path_factory):
    """The same function as `tiny()`, by way of values that float16 cannot hold."""
    folder = shutil.copytree(tiny(), tmp_path_factory.mktemp("overflowing") / "model")
    weights = mx.load(str(tiny() / "model.safetensors"))
    for name, scale in {"up_proj": 2.0**16, "down_proj": 2.0**-16}.items():
        weights[f"model.layers.0.mlp.{name}.weight"] *= scale
    mx.save_safetensors(str(folder / "model.safetensors"), weights, {"format": "pt"})
    return folder


@pytest.fixture
def noisy(monkeypatch):
    """Float16's errors are made large enough to turn predictions, and one score in 100 NaN.

    As in real models, most of an error is common to a prompt's continuations.
    """
    stream = Engine.stream

    def error(request):
        rng = np.random.default_rng(zlib.crc32(b"".join(map(bytes, request))))
        size = 0.03 * len(request.continuation) ** 0.5
        common = np.random.default_rng(zlib.crc32(bytes(request.context))).normal(0, 0.2)
        return np.nan if rng.random() < 1 / 100 else rng.normal(common, size)

    def with_errors(engine, requests, fast):
        for done in stream(engine, requests):
            errors = [error(requests[index]) if fast else 0 for index in done.indices]
            yield replace(done, logprobs=done.logprobs + errors)

    monkeypatch.setattr(Engine, "stream", with_errors)


def predictions(results, column="logprob"):
    """Under every order and every endpoint, had this column been the scores."""
    manifest = runs.read_manifest(results.folder)
    tables = runs.RunFolder(results.folder).read_tables(manifest)
    logprob = pl.col(column).fill_nan(pl.col("logprob"))
    tables["scores"] = tables["scores"].with_columns(logprob=logprob)
    found = predict(stored_design(manifest, results.folder), Evidence(tables, False))
    answers = found.answers.sort("item", "endpoint").select("endpoint", "option", "correct")
    return found.by_order["option"].to_list(), answers.rows()


def measured(results):
    return next(iter(json.loads((results.folder / "manifest.json").read_text())["mixed"].values()))


def test_rows_say_whether_they_are_exact_and_the_summary_what_it_took(
    tiny, items, float32, tmp_path
):
    output = succeed("score", "-m", tiny(), items, "--dtype", "mixed", "--out", tmp_path).stdout
    mixed = mlxscore.analyze(tmp_path)
    assert predictions(mixed) == predictions(float32)
    assert mixed.scores.columns == [*float32.scores.columns, "exact", "fast_logprob"]

    exact, found = mixed.scores["exact"], measured(mixed)
    errors = (mixed.scores["fast_logprob"] - float32.scores["logprob"]).abs()
    assert (mixed.scores["logprob"] - float32.scores["logprob"]).filter(exact).abs().max() < 1e-4
    assert found["largest_error"] == pytest.approx(errors.filter(exact).max(), abs=1e-4)
    signed = (mixed.scores["fast_logprob"] - float32.scores["logprob"]).to_numpy()
    assert 1e-3 < np.ptp(signed.reshape(-1, 4), axis=1).max() < found["margin"]
    assert 0 < exact.mean() <= found["rescored_share"] < 0.6
    for text in (output, (tmp_path / "report.html").read_text()):
        assert f"{found['largest_error']:.4f}" in text
        assert f"{100 * found['rescored_share']:.1f}" in text


@pytest.mark.parametrize("options", [{}, {"continuation": "text"}], ids=["letter", "text"])
def test_predictions_that_float16_turns_are_turned_back(tiny, items, noisy, tmp_path, options):
    expected = predictions(mlxscore.score(tiny(), items, tmp_path / "float32", **options))
    mixed = mlxscore.score(tiny(), items, tmp_path / "mixed", dtype="mixed", **options)
    assert predictions(mixed, "fast_logprob") != expected
    assert predictions(mixed) == expected
    assert measured(mixed)["overflowed"] > 0
    assert mixed.scores["logprob"].is_finite().all()
    assert not mixed.scores["exact"].all()
    by_prompt = mixed.scores.group_by("item_id", "order").agg(pl.col("exact").n_unique())
    assert by_prompt["exact"].max() == 1
    if not options:
        assert measured(mixed)["margin"] < measured(mixed)["largest_error"]


def test_no_error_within_the_bounds_turns_what_is_not_called_close(float32):
    manifest = runs.read_manifest(float32.folder)
    design = stored_design(manifest, float32.folder)
    tables = runs.RunFolder(float32.folder).read_tables(manifest)
    rng, scores = np.random.default_rng(0), float32.scores
    for bound in (0.02, 0.05, 0.1):
        off = pl.Series(bound * rng.choice([-1, 1], scores.height))  # the worst that is allowed
        off += pl.Series(rng.uniform(-1, 1, scores.height // 4).repeat(4))  # common to a prompt
        rows = scores.with_columns(
            pl.col("logprob") + off, error=bound + 1, own_error=bound, true="logprob"
        )
        for _ in range(2):  # PriDe's prior moves once its sample is exact
            close = KIND.close_calls(design, Evidence(tables | {"scores": rows}, False))
            exact = pl.int_range(rows.height).is_in(runs.places(rows[:, :8], [close]).implode())
            rows = rows.with_columns(
                pl.col("error", "own_error") * ~exact,
                logprob=pl.when(exact).then("true").otherwise("logprob"),
            )
        found, true = (
            predict(design, Evidence(tables | {"scores": each}, False)) for each in (rows, scores)
        )
        assert rows["error"].max() > 0
        assert found.by_order["option"].equals(true.by_order["option"])
        a, b = (each.answers.sort("item", "endpoint")["option"] for each in (found, true))
        assert a.equals(b)


@pytest.mark.parametrize("calls", [1, 3])  # after the fast pass, and after rounds of rescoring
def test_an_interrupted_run_is_not_finished_until_its_close_calls_are_settled(
    tiny, items, float32, noisy, tmp_path, monkeypatch, calls
):
    stream, left = Engine.stream, iter(range(calls))

    def cut_short(*arguments, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return stream(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "stream", cut_short)
        mlxscore.score(tiny(), items, tmp_path, dtype="mixed")
    assert not (tmp_path / "scores.parquet").exists()
    assert "close calls" in refuse("analyze", tmp_path)

    # The command names only another model, and the first is settled all the same.
    grown = mlxscore.score({"other": tiny(seed=1)}, items, tmp_path, dtype="mixed")
    assert grown.scores["model"].n_unique() == 2
    for found, expected in zip(predictions(grown), predictions(float32), strict=True):
        assert found[: len(expected)] == expected


def test_a_run_that_grows_is_settled_anew(tiny, items, float32, noisy, tmp_path):
    mlxscore.score(tiny(), items, tmp_path, dtype="mixed", limit=25)
    assert predictions(mlxscore.score(tiny(), items, tmp_path, dtype="mixed")) == predictions(
        float32
    )


def test_a_lost_shard_of_exact_rows_leaves_no_close_call_in_a_finished_table(
    tiny, items, float32, noisy, tmp_path, monkeypatch
):
    finish = runs.RunFolder.finish

    def losing(*arguments):
        for file in tmp_path.glob("shards/scores/*.parquet"):
            if pl.read_parquet(file)["exact"].all():
                file.unlink()
        finish(*arguments)

    with monkeypatch.context() as patch, pytest.raises(MlxscoreError, match="went missing"):
        patch.setattr(folder_module.RunFolder, "finish", losing)
        mlxscore.score(tiny(), items, tmp_path, dtype="mixed")
    mixed = mlxscore.score(tiny(), items, tmp_path, dtype="mixed")
    assert predictions(mixed) == predictions(float32)


def test_a_model_that_overflows_float16_is_scored_in_float32(overflowing, items, float32, tmp_path):
    mixed = mlxscore.score(overflowing, items, tmp_path, dtype="mixed")
    assert measured(mixed)["overflowed"] == mixed.scores.height
    assert (mixed.scores["logprob"] - float32.scores["logprob"]).abs().max() < 1e-4


def test_likelihood_measures_its_error_on_a_sample(tiny, tmp_path):
    rows = [{"prompt": f"Question {i}", "reference": " A B" * (1 + i % 5)} for i in range(50)]
    examples = write_lines(tmp_path / "examples.jsonl", rows)
    mixed = mlxscore.likelihood(tiny(), examples, tmp_path / "run", dtype="mixed")
    assert mixed.scores["exact"].sum() == 32
    assert 1e-4 < measured(mixed)["largest_error"] < 0.02


def test_perplexity_and_divergence_survive_a_baseline_that_overflows(tiny, overflowing, tmp_path):
    texts = write_lines(tmp_path / "t.jsonl", [{"text": "The river is. " * n} for n in range(1, 7)])
    models = {"first": overflowing, "second": tiny(seed=1)}
    expected = mlxscore.perplexity(models, texts, tmp_path / "float32")
    both = mlxscore.perplexity(models, texts, tmp_path / "both", dtype="mixed")
    assert both.scores["exact"].all()
    assert both.tables["divergence"]["kl"][0] == pytest.approx(
        expected.tables["divergence"]["kl"][0], abs=1e-4
    )

    alone = mlxscore.perplexity(tiny(seed=1), texts, tmp_path / "alone", dtype="mixed")
    errors = (alone.scores["logprob"] - expected.scores.filter(model="second")["logprob"]).abs()
    assert alone.scores["exact"].sum() == 3
    assert errors.filter(alone.scores["exact"]).max() < 2e-4 < errors.max() < 0.1
    assert measured(alone)["largest_error"] > 0


def test_a_scorer_in_memory_settles_its_close_calls(tiny, items, float32, noisy, tmp_path):
    mixed = mlxscore.score(mlxscore.load(tiny(), dtype="mixed"), items, tmp_path)
    assert predictions(mixed, "fast_logprob") != predictions(float32) == predictions(mixed)
    assert measured(mixed)["rescored_share"] > 0


def test_a_study_keeps_its_calibrated_predictions(tiny, noisy, tmp_path):
    folder = shutil.copytree(DATA / "demo", tmp_path / "study")
    for file in folder.glob("*.jsonl"):
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:6]))
    text = (folder / "design.toml").read_text().replace("HuggingFaceTB/SmolLM2-135M", str(tiny()))
    found = {}
    for dtype in ("float32", "mixed"):
        (folder / "design.toml").write_text(f'dtype = "{dtype}"\n{text}')
        found[dtype] = mlxscore.run(folder / "design.toml", tmp_path / dtype, exploratory=True)
    assert "calibrated" in found["mixed"].tables["predictions"]
    assert found["mixed"].tables["predictions"].equals(found["float32"].tables["predictions"])
    assert not found["mixed"].scores["exact"].all()


def test_a_scorer_runs_in_float16_and_rescores_what_overflows(tiny, overflowing):
    import mlx_lm

    def tokens(scorer):
        scores = scorer.loglikelihood(PAIRS, per_token=True)
        return np.concatenate([score.token_logprobs for score in scores])

    def wrap(folder, **options):
        return mlxscore.wrap(*mlx_lm.load(str(folder)), **options)

    for make in (mlxscore.load, wrap):
        expected = tokens(make(tiny()))
        assert 1e-4 < abs(tokens(make(tiny(), dtype="mixed")) - expected).max() < 0.02
        assert abs(tokens(make(overflowing, dtype="mixed")) - expected).max() < 1e-4


def test_where_float16_does_not_pay_mixed_is_float32_and_says_so(
    tiny, items, float32, tmp_path, monkeypatch
):
    monkeypatch.delenv(precision.FORCE)
    monkeypatch.setattr(precision, "float16_pays", lambda: False)
    result = succeed("score", "-m", tiny(), items, "--dtype", "mixed", "--out", tmp_path)
    assert "runs as float32" in result.stderr
    assert "every score was computed in float32" in result.stdout
    scores = pl.read_parquet(tmp_path / "scores.parquet")
    assert scores["exact"].all()
    assert scores["logprob"].equals(float32.scores["logprob"])


@pytest.mark.parametrize("pays", [True, False])
def test_float32_hints_at_mixed_where_it_pays(tiny, items, tmp_path, monkeypatch, pays):
    monkeypatch.setattr(precision, "float16_pays", lambda: pays)
    notes = succeed("score", "-m", tiny(), items, "--limit", 2, "--out", tmp_path).stderr
    assert notes.count("`mixed`") == pays


def test_convert_has_no_mixed(tiny, tmp_path):
    assert "'mixed' is not one of" in refuse("convert", tiny(), tmp_path / "m", "--dtype", "mixed")
