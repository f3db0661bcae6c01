import json
from dataclasses import replace

import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.studies.reference_likelihood import analyze, sesoi
from tests.studies.reference_likelihood.simulation import organization, result, rows_of, study

WITHHELD = ("estimate", "low", "high", "pilot_sd", "k_unclamped")


def set_scores(rows, per_token, matches):
    for index, row in enumerate(rows):
        row.update(logprob_per_token=per_token, logprob=per_token * row["tokens"])
        row.update(exact_match=float(index < matches))


def with_gains(name, per_token, matches, examples=40):
    content = result(0, examples=examples)
    for key, rows in content["results"].items():
        set_scores(rows, *((-3, 0) if key.startswith("base") else (per_token - 3, matches)))
    return {"name": name, "organization": "org"}, content


def test_the_published_sesoi(tmp_path):
    design, evidence = study(tmp_path, [with_gains("run", 0.4372340544926547, 5)])
    scores = evidence.tables["imported"]
    scores = scores.with_columns(exact_match=0.2384485616827202 * (scores["arm"] != "base"))
    found = sesoi(design, replace(evidence, tables=evidence.tables | {"imported": scores}))
    assert found["sesoi"] == pytest.approx(0.018336619495924602, rel=1e-12)


def test_it_is_a_ratio_of_means_over_arms_of_equal_weight(tmp_path):
    runs = [with_gains("small", 0.2, 2), with_gains("large", 1.0, 30, examples=200)]
    found = sesoi(*study(tmp_path, runs))
    assert found["sesoi"] == pytest.approx(0.01 * (0.2 + 1.0) / (0.1 + 0.3))
    assert found["arms"] == 4


def test_sibling_planted_and_test_scores_do_not_move_it(tmp_path):
    runs = organization()
    before = sesoi(*study(tmp_path, runs))
    for _, content in runs:
        set_scores(rows_of(content, "sibling"), -9.0, 7)
    set_scores(rows_of(runs[-1][1], "own"), -0.1, 70)
    runs.append(({"name": "t", "organization": "org", "window": "test"}, with_gains("", 2, 1)[1]))
    assert sesoi(*study(tmp_path, runs)) == before


@pytest.mark.parametrize(("per_token", "matches"), [(-0.1, 5), (0.4, 0), (0, 5)])
def test_it_is_refused_unless_both_gains_are_positive(tmp_path, per_token, matches):
    with pytest.raises(MlxscoreError, match="both must be positive"):
        sesoi(*study(tmp_path, [with_gains("run", per_token, matches)]))


def test_it_is_refused_without_finished_development_runs(tmp_path):
    with pytest.raises(MlxscoreError, match="needs unplanted development runs"):
        sesoi(*study(tmp_path, organization(runs=0)))
    design, evidence = study(tmp_path, organization())
    cut = evidence.tables | {"imported": evidence.tables["imported"][1:]}
    with pytest.raises(MlxscoreError, match="'org-0', which is not fully scored"):
        sesoi(design, replace(evidence, tables=cut))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda artifact: None, "not committed"),
        (lambda artifact: {}, "not what this design and these scores give"),
        (lambda artifact: artifact | {"sesoi": 0.5}, "not what"),
        (lambda artifact: artifact | {"inputs": {"org-0": "0" * 64}}, "not what"),
    ],
)
def test_without_the_right_artifact_nothing_gives_the_verdict_away(tmp_path, edit, reason):
    design, evidence = study(tmp_path, organization(0.1))
    results = analyze(design, replace(evidence, sesoi=edit(sesoi(design, evidence)))).results
    primary, secondary, sensitivity = results["h1"]
    assert results["verdict"] == results["sesoi"]["logprob_per_token"] == "unregistered"
    assert reason in primary["reason"]
    for reading in (primary, sensitivity):
        assert reading["verdict"] == reading["margin"] == reading["k"] == "unregistered"
        assert [reading[key] for key in WITHHELD] == [None] * len(WITHHELD)
    assert "supported" not in json.dumps(results)
    assert (secondary["verdict"], secondary["margin"]) == ("bounded", 0.01)


def test_an_artifact_of_other_scores_does_not_count(tmp_path):
    artifact = sesoi(*study(tmp_path, organization(0.1, noise=0.02)))
    design, evidence = study(tmp_path, organization(0.1))
    results = analyze(design, replace(evidence, sesoi=artifact)).results
    assert results["verdict"] == "unregistered"


def test_an_exploratory_run_gets_no_verdict_even_with_the_artifact(tmp_path):
    design, evidence = study(tmp_path, organization(0.1))
    results = analyze(
        design, replace(evidence, registered=False, sesoi=sesoi(design, evidence))
    ).results
    assert {(r["verdict"], r["margin"], r["k"], r["low"]) for r in results["h1"]} == {
        ("unregistered", "unregistered", "unregistered", None)
    }
