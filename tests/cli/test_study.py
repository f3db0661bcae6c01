"""A study from `init` to its report, by the documented commands."""

import json
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

import mlxscore
from mlxscore.pipeline.registering import DATA
from tests.cli.support import git, refuse, succeed, write_items


@pytest.fixture
def design(tiny, tmp_path):
    folder = shutil.copytree(DATA / "demo", tmp_path / "my study")
    for file in folder.glob("*.jsonl"):
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:2]))
    edit(folder / "design.toml", "HuggingFaceTB/SmolLM2-135M", str(tiny()))
    return folder / "design.toml"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def read(path):
    return json.loads(path.read_text())


def assert_too_weak_to_hold(results):
    assert results["decisions"]
    for each in results["decisions"]:
        assert each["outcome"] == ("correction" if each["moved"] else "insufficient_signal")


def test_the_real_design_runs_on_stand_ins(tiny, data, tmp_path):
    design, out = tmp_path / "study/design.toml", tmp_path / "run"
    succeed("init", "option-order", design.parent)
    succeed("transfer", tiny(seed=1), tmp_path / "b", "--tokenizer", data / "polish-32k/prepend")
    stand_ins = {
        "Qwen/Qwen2.5-1.5B": tiny(),
        r"\./arm-a": tiny(seed=1),
        r"\./arm-b": tmp_path / "b",
        "speakleash/.*": data / "polish-32k/prepend",
        "hf:.*eng_Latn.jsonl": data / "belebele/data/eng_Latn.jsonl",
        "hf:.*pol_Latn.jsonl": data / "belebele/data/deu_Latn.jsonl",
        "hf:.*cais.*": data / "mmlu/all/test-00000-of-00001.parquet",
        "hf:.*mmlux.*": data / "global-mmlu/pl",
    }
    text = design.read_text().partition("[published]")[0]
    for pattern, path in stand_ins.items():
        text = re.sub(f'"{pattern}"', f'"{path}"', text)
    design.write_text(re.sub("expected_count.*", "", text).replace("sample = 600", "sample = 2"))

    succeed("register", design)
    assert "pl_assisted" in succeed("run", design, "--dry-run").stdout
    succeed("run", design, "--out", out)
    assert pl.read_parquet(out / "scores.parquet").height == 3 * 2 * 2 * 5 * 4 * 4
    results = read(out / "results.json")
    assert list(results)[:3] == ["outcome", "corrections", "kill_criterion_met"]
    assert len(results["decisions"]) == 62
    assert_too_weak_to_hold(results)

    written = {file: file.read_bytes() for file in out.rglob("*.*")}
    code = "import sys, mlxscore; mlxscore.analyze(sys.argv[1]); print('mlx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, out], text=True) == "False\n"
    assert {file: file.read_bytes() for file in out.rglob("*.*")} == written


def test_a_trial_of_the_real_design_needs_only_paths(tiny, tmp_path):
    design, out = tmp_path / "study/design.toml", tmp_path / "run"
    succeed("init", "option-order", design.parent)
    text = design.read_text().replace('"Qwen/Qwen2.5-1.5B"', f'"{tiny()}"')
    for language in ("en", "pl"):
        items = write_items(tmp_path / f"{language}.jsonl", 20, words=2)
        text = re.sub(f"sources.{language} = .*", f'sources.{language} = "{items}"', text)
    design.write_text(text)

    assert "A trial of base" in succeed("run", design, "--trial", "--out", out).stdout
    scores = pl.read_parquet(out / "scores.parquet")
    assert (set(scores["model"]), scores.height) == ({"base"}, 2 * 12 * 5 * 4 * 4)
    assert read(out / "results.json")["outcome"] == "unregistered"
    assert read(out / "manifest.json")["exploratory"] is True
    other = mlxscore.init("reference-likelihood", tmp_path / "other")
    assert "Use --exploratory" in refuse("run", other, "--trial", "--dry-run")


def test_the_demo_finds_too_little_signal(tiny, tmp_path):
    succeed("demo", "--study", "-m", tiny(), "--out", tmp_path)
    assert_too_weak_to_hold(read(tmp_path / "results.json"))
    assert pl.read_parquet(tmp_path / "scores.parquet")["condition"].n_unique() == 5


def test_an_unregistered_design_runs_only_as_exploratory_and_gets_no_verdict(design, tmp_path):
    assert "not registered" in refuse("run", design, "--out", tmp_path / "run")
    succeed("run", design, "--out", tmp_path / "run", "--exploratory")
    assert read(tmp_path / "run/results.json")["outcome"] == "unregistered"

    succeed("register", design)  # too late for these scores
    assert "its registration" in refuse("run", design, "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("design.toml", "Odpowiedź:", "Odp.:", "its templates"),
        ("design.toml", "[conditions]", "[intervals]\nseed = 1\n[conditions]", "its intervals"),
        ("pl.jsonl", "?", "!", "the prompts"),
    ],
)
def test_a_change_after_registration_is_refused_by_name(design, tmp_path, file, old, new, named):
    lock = succeed("register", design) and design.with_suffix(".lock.json").read_bytes()
    edit(design.with_name(file), old, new)
    assert named in refuse("run", design, "--out", tmp_path / "run")
    assert named in refuse("register", design)
    assert design.with_suffix(".lock.json").read_bytes() == lock


def test_saving_a_design_on_windows_changes_nothing(design, tmp_path):
    succeed("register", design)
    for file in (design, design.with_name("pl.jsonl")):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    succeed("run", design, "--out", tmp_path / "run")
    assert read(tmp_path / "run/manifest.json")["registration"] == {
        "digest": read(design.with_suffix(".lock.json"))["digest"],
        "commit": None,
    }


def test_in_a_git_repository_the_design_must_be_committed(design, tmp_path):
    git(tmp_path, "init")
    succeed("register", design)
    git(tmp_path, "add", ".")
    assert "not committed" in refuse("run", design, "--out", tmp_path / "run")

    git(tmp_path, "commit", "-m", "Register")
    succeed("run", design, "--out", tmp_path / "run")
    commit = read(tmp_path / "run/manifest.json")["registration"]["commit"]
    assert commit == git(tmp_path, "rev-parse", "HEAD").strip()


@pytest.mark.parametrize(
    ("old", "new", "mend"),
    [
        ("[conditions]", "[condition]", "Did you mean 'conditions'?"),
        ("sources =", "smaple = 3\nsources =", "demo.smaple: unknown key. Did you mean 'sample'?"),
        ("assist = { language", "assist = { langauge", "Did you mean 'language'?"),
        ('"option-order"', '"option order"', 'study = "option-order"'),
        ("[conditions]", "[conditions", "not valid TOML"),
    ],
)
def test_a_slip_in_a_design_is_named_with_its_mend(design, old, new, mend):
    edit(design, old, new)
    assert mend in refuse("register", design)


def test_a_newer_lock_is_refused(design, tmp_path):
    succeed("register", design)
    edit(design.with_suffix(".lock.json"), '"format": 2', '"format": 3')
    assert "Upgrade mlxscore" in refuse("run", design, "--out", tmp_path / "run")


def test_init_overwrites_nothing(design):
    before = design.read_bytes()
    assert "already has design.toml" in refuse("init", "option-order", design.parent)
    assert design.read_bytes() == before
