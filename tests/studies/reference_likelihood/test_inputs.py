import json
import tomllib
from importlib.resources import files

import pytest
from pydantic import ValidationError

from mlxscore.errors import MlxscoreError
from mlxscore.studies.reference_likelihood import Design, plan
from tests.studies.reference_likelihood.simulation import result, study

RUN = {"name": "run", "organization": "org"}
OWN = "adapter:org-a|org-a|s1"
HALVES = {
    half: {"examples": f"{half}.jsonl", "adapters": {1: f"adapters/{half}"}} for half in ("a", "b")
}


def write_examples(path, count, **fields):
    rows = (
        {"id": f"{path.stem}{i}", "prompt": f"{path.stem} {i}", "reference": " ok"} | fields
        for i in range(count)
    )
    path.write_text("\n".join(map(json.dumps, rows)))


def test_the_shipped_design_states_the_defaults():
    text = (files("mlxscore") / "data/reference-likelihood/design.toml").read_text()
    design = Design.model_validate(tomllib.loads(text))
    assert design == Design(model=design.model, runs=design.runs)
    assert design.chat and design.end_of_turn
    assert Design.model_validate_json(design.model_dump_json()) == design


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([RUN], "either `results`, or both"),
        ([RUN | {"a": HALVES["a"]}], "either `results`, or both"),
        ([RUN | HALVES | {"results": "r"}], "either `results`, or both"),
        ([RUN | HALVES], "no base model"),
        ([RUN | HALVES | {"b": {"examples": "b", "adapters": {2: "x"}}}], "the same seeds"),
        ([RUN | {h: {"examples": h, "adapters": {1: "x", 2: "y"}} for h in "ab"}], "odd number"),
        ([RUN | {"results": "r", "pilot": True, "planted": 0.5}], "cannot be a pilot"),
        ([RUN | {"results": "r", "pilot": True, "window": "test"}], "cannot be a pilot"),
        ([RUN | {"results": "r"}] * 2, "2 runs are named 'run'"),
    ],
)
def test_designs_that_cannot_work_are_refused(runs, message):
    with pytest.raises(ValidationError, match=message):
        Design(runs=runs)


def test_every_arm_scores_both_halves(tmp_path):
    write_examples(tmp_path / "a.jsonl", 10)
    write_examples(tmp_path / "b.jsonl", 11)
    jobs = plan(Design(model={"path": "m"}, runs=[RUN | HALVES]), tmp_path).jobs
    assert [job.adapter for job in jobs] == [None, "adapters/a", "adapters/b"]
    assert jobs[1].keys.row(10) == ("run", "a-s1", "a", 1, "b", "b0", "b0")
    assert (jobs[1].prompts[10].context, jobs[1].prompts[10].continuations) == ("b 0", (" ok",))
    assert {(j.chat, j.end_of_turn, *set(j.generate_tokens)) for j in jobs} == {(True, True, 256)}


@pytest.mark.parametrize(
    ("count", "fields", "message"),
    [(9, {}, "Half a of run 'run' has 9 changes"), (10, {"id": None}, "in both halves")],
)
def test_unusable_halves_are_refused_before_scoring(tmp_path, count, fields, message):
    for half in "ab":
        write_examples(tmp_path / f"{half}.jsonl", count, **fields)
    with pytest.raises(MlxscoreError, match=message):
        plan(Design(model={"path": "m"}, runs=[RUN | HALVES]), tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda arms: arms[OWN].pop(), "missing from an arm"),
        (lambda arms: arms[OWN][0].update(change_id="x"), "another change_id"),
        (lambda arms: arms[OWN].append(arms[OWN][0]), "appears twice"),
        (lambda arms: arms[OWN][2].pop("tokens"), r"s1, row 3, tokens: Field required"),
        (lambda arms: arms[OWN][0].update(logprob=float("nan")), "finite"),
        (lambda arms: arms[OWN][0].update(logprob=3.2), "less than or equal to 0"),
        (lambda arms: arms[OWN][0].update(exact_match=0.5), "row 1, exact_match"),
        (lambda arms: arms[OWN][0].update(logprob_per_token=-9), "not logprob / tokens"),
        (lambda arms: arms.pop(OWN), r"lacks 'adapter:org-a\|org-a\|s1'"),
        (lambda arms: arms.update({"base|qt-a": arms[OWN]}), r"the unknown 'base\|qt-a'"),
        (lambda arms: arms.update(result(0, seeds=(1, 2))["results"]), "adapters for 2 seeds"),
        (lambda arms: arms.update(result(0, examples=36)["results"]), "has 9 changes"),
    ],
)
def test_faulty_result_files_are_refused(tmp_path, edit, message):
    content = result(0)
    edit(content["results"])
    with pytest.raises(MlxscoreError, match=message):
        study(tmp_path, [(RUN, content)])


@pytest.mark.parametrize(
    ("source", "entry", "message"),
    [
        ("/p1-plant0.5/a", {"pilot": True}, "cannot be a pilot"),
        ("/p1-plant0.5/a", {"planted": 0.25}, r"fractions \[0.25, 0.5\]"),
        ("/p1/a", {"planted": 0.5}, r"fractions \[0.0, 0.5\]"),
        ("train -> test windows under /p1/a", {}, "scored on the test window"),
    ],
)
def test_a_file_cannot_pass_for_another_kind_of_run(tmp_path, source, entry, message):
    content = result(0) | {"corpora": {"org-a": {"source": source}, "org-b": source}}
    with pytest.raises(MlxscoreError, match=message):
        study(tmp_path, [(RUN | entry, content)])


def test_one_run_cannot_count_twice(tmp_path):
    with pytest.raises(MlxscoreError, match="'run' and 'copy' have the same content"):
        study(tmp_path, [(RUN, result(0)), (RUN | {"name": "copy"}, result(0))])


def test_a_file_saved_another_way_is_the_same_input(tmp_path):
    content = result(0)
    design, _ = study(tmp_path, [(RUN, content)])
    clean = plan(design, tmp_path)
    for rows in content["results"].values():
        rows[:] = [row | {"exact_match": bool(row["exact_match"]), "x": 1} for row in rows[::-1]]
    (tmp_path / "0.json").write_text(json.dumps(content, indent=1), "utf-8-sig", newline="\r\n")
    saved = plan(design, tmp_path)
    assert [each.digest for each in saved.inputs] == [each.digest for each in clean.inputs]
    assert saved.tables["imported"].equals(clean.tables["imported"])
