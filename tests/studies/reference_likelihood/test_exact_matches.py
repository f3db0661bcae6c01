"""Exact matches that come from a result file, or from a run that version 1 stored."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import mlxscore
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline import tasks
from mlxscore.studies.reference_likelihood import Design, plan
from tests.checkpoints.test_adapters import save_peft
from tests.cli.support import git, write_lines
from tests.studies.reference_likelihood.simulation import result

FIXTURES = Path(__file__).parents[2] / "fixtures"
HALVES = {h: {"examples": f"{h}.jsonl", "adapters": {1: h}} for h in "ab"}


def earlier_run(folder):
    """A result file without likelihoods, and the examples that it is of."""
    content = result(0, examples=40, planted=0.5)
    for key, rows in content["results"].items():
        rows[:] = [{k: row[k] for k in ("id", "change_id", "exact_match")} for row in rows]
        if key.startswith("base"):
            examples = [row | {"prompt": row["id"], "reference": " true"} for row in rows]
            write_lines(folder / f"{key[-1]}.jsonl", examples)
        else:
            rows[0]["exact_match_raw"] = 1
            for row in rows[1:]:
                row["exact_match_raw"] = 0
    (folder / "earlier.json").write_text(json.dumps(content))
    return content


def test_matches_come_from_a_file_and_likelihoods_from_adapters(tiny, tmp_path, monkeypatch):
    earlier_run(tmp_path)
    monkeypatch.delattr(tasks, "generate")
    text = "study = 'reference-likelihood'\nchat = false\nend_of_turn = false\n"
    text += f"model.path = '{tiny()}'\n"
    text += "[[runs]]\nname = 'r'\norganization = 'org'\nexact_matches = 'earlier.json'\n"
    for half, size in {"a": 0.1, "b": 0.2}.items():
        save_peft(tiny(), tmp_path / half, size)
        text += f"{half} = {{ examples = '{half}.jsonl', adapters = {{ 1 = '{half}' }} }}\n"
    (tmp_path / "design.toml").write_text(text)
    mlxscore.register(tmp_path / "design.toml")
    found = mlxscore.run(tmp_path / "design.toml", tmp_path / "run")

    arms = found.tables["arms"].filter(half="a")
    expected = [("base", 0.1, None), ("a-s1", 0.3, 0.05), ("b-s1", 0.3, 0.05)]
    assert arms["arm", "exact_match", "exact_match_raw"].rows() == expected
    assert found.results["runs"][0]["planted"] == 0.5
    alone = mlxscore.likelihood(tiny(), tmp_path / "a.jsonl", tmp_path / "alone", tmp_path / "a")
    means = alone.tables["means"].filter(metric="logprob")["estimate"].to_list()
    assert arms["logprob"].to_list()[:2] == pytest.approx(means, abs=1e-4)


@pytest.mark.parametrize(
    ("halves", "lost", "message"),
    [
        (HALVES, 1, "earlier.json has the unknown example"),
        ({h: HALVES[h] | {"adapters": {2: h}} for h in "ab"}, 0, "lacks example .* arm a-s2"),
    ],
)
def test_matches_of_other_examples_or_seeds_are_refused(tmp_path, halves, lost, message):
    earlier_run(tmp_path)
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    (tmp_path / "a.jsonl").write_text("\n".join(lines[lost:]))
    run = {"name": "r", "organization": "org", "exact_matches": "earlier.json", **halves}
    with pytest.raises(MlxscoreError, match=message):
        plan(Design(model={"path": "m"}, runs=[run]), tmp_path)


def test_a_run_that_generates_may_stand_beside_one_that_does_not(tiny, tmp_path):
    earlier_run(tmp_path)
    text = f"study = 'reference-likelihood'\ngenerate_tokens = 1\nmodel.path = '{tiny()}'\n"
    for name, source in {"kept": "exact_matches = 'earlier.json'", "fresh": ""}.items():
        text += f"[[runs]]\nname = '{name}'\norganization = 'org'\n{source}\n"
        for half in "ab":
            adapter = save_peft(tiny(), tmp_path / f"{name}-{half}")
            text += f"{half} = {{ examples = '{half}.jsonl', adapters = {{ 1 = '{adapter}' }} }}\n"
    (tmp_path / "design.toml").write_text(text)
    found = mlxscore.run(tmp_path / "design.toml", tmp_path / "run", exploratory=True)

    assert set(found.scores.drop_nulls("generated")["run"]) == {"fresh"}
    base = found.tables["arms"].filter(arm="base", half="a")
    assert base["run", "exact_match"].rows() == [("kept", 0.1), ("fresh", 0)]


def test_a_run_of_version_1_is_judged_anew_and_keeps_its_sesoi(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-1", tmp_path / "work"))
    git(Path(), "init")
    git(Path(), "add", "matches")
    git(Path(), "commit", "-m", "Register")
    monkeypatch.delattr(tasks, "generate")
    sesoi = json.loads(Path("matches/run/sesoi.json").read_text())["sesoi"]

    def own_arm(found):
        assert found.results["sesoi"]["logprob_per_token"] == sesoi
        [warning] = found.results["warnings"]
        return found.tables["arms"].filter(arm="a-s1", half="a")["exact_match"].item(), warning

    # Of its ten outputs, two are plain, four are fenced and one is wrongly indented.
    share, warning = own_arm(mlxscore.analyze("matches/run"))
    assert share == 0.3 and "Repeat the command" in warning
    assert mlxscore.sesoi("matches/run")["sesoi"] == sesoi
    share, warning = own_arm(mlxscore.run("matches/design.toml", "matches/run"))
    assert share == 0.6 and "The committed SESOI stands" in warning
    assert pl.read_parquet("matches/run/scores.parquet").height == 60
