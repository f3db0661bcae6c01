"""A registration holds every value and file that decides, from the lock to the analysis."""

import shutil
from pathlib import Path

import pytest

import mlxscore
from mlxscore.pipeline.kinds import kind_of
from tests.cli.support import refuse, succeed, write_lines
from tests.runs.support import contents, edit, editing, read, retrain, upgrade

DESIGN, LOCK = "study/design.toml", Path("study/design.lock.json")
RUN = ["run", DESIGN, "--out", "run"]


@pytest.fixture
def unregistered(format_1):
    LOCK.unlink()


@pytest.fixture
def registered(unregistered):
    mlxscore.register(DESIGN)


def test_a_lock_holds_the_defaults(registered, monkeypatch):
    thresholds = kind_of("option-order").design.model_fields["thresholds"].default
    stricter = thresholds.model_validate({"gap_large": {"value": 0.2, "origin": "assumed"}})
    upgrade(monkeypatch, "option-order", thresholds=stricter)
    assert "its thresholds.gap_large.value changed" in refuse(*RUN)

    stated = 'thresholds.gap_large = { value = 0.1, origin = "assumed" }'
    edit(DESIGN, "[models", f"{stated}\n[models")
    succeed(*RUN)


def test_a_lock_holds_items_that_share_a_folder_with_their_shots(unregistered):
    Path("design.toml").write_text(
        'study = "option-order"\nshots = 2\nmodels.m.path = "model"\n'
        'benchmarks.b = { sources.en = "bench", shots_from.en = "bench" }\n'
        'conditions.en = { language = "en", template = "en" }\n'
    )
    mlxscore.register("design.toml")
    edit("bench/test.jsonl", '"answer": "A"', '"answer": "B"')
    assert "the items of b" in refuse("run", "design.toml", "--out", "run")


def test_weights_that_are_swapped_after_registration_are_refused(registered):
    retrain("model")
    assert "the weights of model" in refuse(*RUN)
    assert "the weights of model" in refuse("register", DESIGN)
    assert not Path("run").exists()


def test_a_registered_model_may_move(registered):
    Path("model").rename("moved")
    edit(DESIGN, "../model", "../moved")
    assert mlxscore.run(DESIGN, "run").results["outcome"] == "insufficient_signal"


def test_two_arms_with_the_same_weights_are_refused(unregistered):
    shutil.copytree("model", "copy")
    edit(DESIGN, "[benchmarks", '[models.b]\nrole = "continued"\npath = "../copy"\n[benchmarks')
    assert "model and b have the same weights" in refuse("register", DESIGN)
    retrain("copy")
    succeed("register", DESIGN)


def test_two_arms_with_the_same_adapter_are_refused_and_an_adapter_is_frozen(format_1):
    text = 'study = "reference-likelihood"\nchat = false\nmodel.path = "model"\n'
    text += '[[runs]]\nname = "r"\norganization = "o"\n'
    for half in "ab":
        rows = [{"id": f"{half}{i}", "prompt": f"{half}{i}", "reference": " A"} for i in range(30)]
        write_lines(Path(f"{half}.jsonl"), rows)
        shutil.copytree("adapter", half)
        text += f'{half} = {{ examples = "{half}.jsonl", adapters.0 = "{half}" }}\n'
    Path("design.toml").write_text(text)
    assert "have the same adapter" in refuse("register", "design.toml")

    retrain("b")
    succeed("register", "design.toml")
    retrain("b", seed=1)
    assert "the adapter of r " in refuse("run", "design.toml", "--out", "run")


@pytest.mark.parametrize("version", [1, 2])
def test_the_analysis_refuses_a_manifest_that_is_not_as_registered(format_1, version):
    if version == 2:
        LOCK.unlink()
        mlxscore.register(DESIGN)
    succeed(*RUN)
    with editing("run/manifest.json") as manifest:
        manifest["design"]["thresholds"]["gap_large"]["value"] = 0.2
    before = contents("run")
    assert "its thresholds.gap_large.value changed" in refuse("analyze", "run")
    assert contents("run") == before

    with editing("run/manifest.json") as manifest:  # nor does it help to edit its copy of the lock
        copy = manifest["lock"]["stated" if version == 1 else "design"]
        copy["thresholds"] = manifest["design"]["thresholds"]
    assert "its registration changed" in refuse("analyze", "run")


def test_an_edited_lock_is_refused(registered):
    edit(DESIGN, "[models", "shots = 1\n[models")
    with editing(LOCK) as lock:
        lock["design"]["shots"] = 1
    assert "does not match its own digest" in refuse(*RUN)


def test_a_registered_run_stays_closed(registered):
    succeed(*RUN)
    before, digest = contents("run"), read(LOCK)["digest"]
    retrain("second", "model")
    assert "its registration" in refuse("score", "-m", "second", "quiz.jsonl", "--out", "run")

    edit(DESIGN, "[benchmarks", '[models.second]\npath = "../second"\n[benchmarks')
    LOCK.unlink()
    assert read(mlxscore.register(DESIGN))["digest"] != digest
    assert "its registration" in refuse(*RUN)
    assert contents("run") == before
