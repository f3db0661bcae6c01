from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from mlxscore.studies.reference_likelihood import analyze
from mlxscore.studies.reference_likelihood.hypothesis import verdict
from tests.studies.reference_likelihood.simulation import (
    decide,
    organization,
    result,
    rows_of,
    study,
)

RUN = {"name": "run", "organization": "org"}


def shift(rows, by):
    for row in rows:
        row["logprob_per_token"] += by
        row["logprob"] += by * row["tokens"]


def without(content, ids):
    for rows in content["results"].values():
        rows[:] = [row for row in rows if row["id"] not in ids]


@pytest.mark.parametrize(
    ("a", "b", "expected"), [(0.1, 0.1, "pass"), (0.1, 0, "mixed"), (0, -0.1, "fail")]
)
def test_the_gate_counts_halves_strictly_above_zero(tmp_path, a, b, expected):
    content = result(0, noise=0)
    shift(content["results"]["adapter:org-a|org-a|s1"], a)
    shift(content["results"]["adapter:org-b|org-b|s1"], b)
    analysis = analyze(*study(tmp_path, [(RUN, content)]))
    assert analysis.results["runs"][0]["gate"]["logprob_per_token"] == expected
    contrasts = analysis.tables["own_minus_sibling"].filter(metric="logprob_per_token")
    assert contrasts["estimate"].to_list() == pytest.approx([a, b])


def test_the_seed_with_the_median_estimate_binds(tmp_path):
    content = result(0, seeds=(1, 2, 10))
    for half, effects in {"a": (0.9, -0.2, -0.1), "b": (0.1, -0.9, 0.2)}.items():
        for seed, effect in zip((1, 2, 10), effects, strict=True):
            shift(content["results"][f"adapter:org-{half}|org-{half}|s{seed}"], effect)
    analysis = analyze(*study(tmp_path, [(RUN, content)]))
    binding = analysis.tables["own_minus_sibling"].filter(metric="logprob_per_token", binding=True)
    assert binding.select("half", "seed").rows() == [("a", 10), ("b", 1)]
    assert analysis.results["runs"][0]["gate"]["logprob_per_token"] == "mixed"


def test_the_files_own_seed_draws_the_gate(tmp_path):
    def lows(seed):
        analysis = analyze(*study(tmp_path, [(RUN, result(0) | {"bootstrap_seed": seed})]))
        return analysis.tables["own_minus_sibling"]["low"].to_list()

    assert lows(0) == lows(0) != lows(42)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(1e-9, 0.005, "supported"), (0, 0.0099, "bounded"), (0, 0.01, "inconclusive")],
)
def test_verdict_edges(low, high, expected):
    assert verdict(low, high, margin=0.01) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"effect": 0.05}, "supported"), ({}, "bounded"), ({"noise": 0.3}, "inconclusive")],
)
def test_h1_holds_only_if_every_organization_supports_it(tmp_path, options, expected):
    results = decide(tmp_path, organization(0.05, "first") + organization(**options)).results
    assert [row["verdict"] for row in results["h1"][:2]] == ["supported", expected]
    assert results["verdict"] == ("supported" if expected == "supported" else "inconclusive")
    assert results["secondary_verdict"] == "bounded"  # in both


@pytest.mark.parametrize(("read", "runs", "mean"), [("first_k", 3, 0.02), ("all", 5, 0.08)])
def test_the_development_runs_may_be_read_whole(tmp_path, read, runs, mean):
    pilots = organization(runs=5, noise=0)
    for (_, content), effect in zip(pilots, (0.01, 0.02, 0.03, 0.04, 0.3), strict=False):
        shift(rows_of(content, "sibling"), -effect)
    primary, _, total = decide(tmp_path, pilots, development_runs=read).results["h1"]
    assert (primary["k"], primary["runs"], total["runs"]) == (3, runs, runs)
    assert primary["estimate"] == pytest.approx(mean)


def test_exact_match_has_its_own_reading_and_the_total_decides_nothing(tmp_path):
    runs = organization(-0.05, noise=0)
    for _, content in runs:
        for row in list(rows_of(content, "own"))[::2]:
            row["exact_match"] = 1.0
    primary, secondary, total = decide(tmp_path, runs).results["h1"]
    assert (primary["verdict"], secondary["verdict"]) == ("bounded", "supported")
    assert secondary["estimate"] == pytest.approx(0.35)
    tokens = fmean(row["tokens"] for row in rows_of(runs[0][1], "own"))
    assert total["estimate"] == pytest.approx(-0.05 * tokens)
    assert total["verdict"] == total["margin"] == total["k"] == "unregistered"


def test_h1_reads_the_first_k_test_runs_with_halves_of_equal_weight(tmp_path):
    runs = organization(0.3)
    for position, effect in enumerate([0.01, 0.02, 0.06, 0.9]):
        content = result(0, effect, noise=0)
        own_a = content["results"]["adapter:org-a|org-a|s1"]
        shift(own_a, 0.2)
        without(content, {row["id"] for row in own_a[::2]})
        runs.append((RUN | {"name": f"test-{9 - position}", "window": "test"}, content))
    results = decide(tmp_path, runs).results
    assert results["window"] == "test"
    assert results["h1"][0]["estimate"] == pytest.approx(0.03 + 0.2 / 2)


def test_holm_widens_the_interval(tmp_path):
    one, three = (decide(tmp_path, organization(), hypotheses=j).results for j in (1, 3))
    assert three["level"] == pytest.approx(1 - 0.05 / 3)
    width = [results["h1"][0]["high"] - results["h1"][0]["low"] for results in (one, three)]
    assert width[1] / width[0] == pytest.approx(2.394 / 1.960, rel=0.1)


@pytest.mark.parametrize(
    ("sd", "pilots", "xi", "k"),
    [(0.0128, 24, 0.01, 20), (0.0056, 24, 0.0183366, 10), (0.03, 10, 0.01, 40)],
)
def test_k_vectors(tmp_path, sd, pilots, xi, k):
    effects = np.arange(pilots) - (pilots - 1) / 2
    effects *= sd / effects.std(ddof=1)
    runs = organization(runs=pilots, noise=0, examples=40)
    for (_, content), effect in zip(runs, effects, strict=False):
        shift(rows_of(content, "sibling"), -effect)
    limits = {"min_runs": 10, "max_runs": 40, "exact_match_sesoi": xi / 2}
    reading = decide(tmp_path, runs, **limits).results["h1"][0]
    assert (reading["margin"], reading["pilot_sd"]) == pytest.approx((xi, sd))
    assert reading["k"] == k
    assert (reading["k_unclamped"] > k) == (k == 40)
    if k > pilots:
        assert reading["verdict"] == "refused"
        assert "has 10 unplanted development runs. Add 30 more" in reading["reason"]


def test_one_percent_of_examples_may_be_lost_and_no_more(tmp_path):
    runs = organization(0.05, examples=200)
    without(runs[1][1], {"e100", "e101"})
    reading = decide(tmp_path, runs).results["h1"][0]
    assert (reading["verdict"], reading["n"], reading["examples_lost"]) == ("supported", 198, 2)
    without(runs[2][1], {"e102"})
    reading = decide(tmp_path, runs).results["h1"][0]
    assert (reading["verdict"], reading["estimate"]) == ("refused", None)
    assert "3 of org's 200 examples are missing" in reading["reason"]


def rename_a_change(runs):
    for rows in runs[0][1]["results"].values():
        rows[0]["change_id"] = "other"


def keep_one_pilot(runs):
    for entry, _ in runs[1:]:
        entry["pilot"] = False


def lose_half_the_changes(runs):
    runs[:3] = organization(examples=40)[:3]
    runs[0] = runs[0][0], result(0, examples=80)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (rename_a_change, "another change_id in another run"),
        (keep_one_pilot, "2 or more pilot runs, and org has 1"),
        (lose_half_the_changes, "a half has under 10 changes"),
    ],
)
def test_h1_refusals(tmp_path, edit, reason):
    runs = organization()
    edit(runs)
    results = decide(tmp_path, runs, max_examples_lost=0.5).results
    assert results["verdict"] == "refused"
    assert reason in results["h1"][0]["reason"]


def failed_checks(tmp_path, runs):
    results = decide(tmp_path, runs).results
    failed = [name for name, check in results["checks"]["org"].items() if not check["passed"]]
    for reading in results["h1"][:2]:
        assert (reading["verdict"] == "not_read") == (reading["estimate"] is None) == bool(failed)
    return failed


@pytest.mark.parametrize(
    ("plants", "failed"),
    [
        ([], ["check_5"]),
        ([(0.25, 0.3)], ["check_5"]),
        ([(0.5, 0.3), (0.5, 0)], ["check_5"]),
        ([(0.5, 0.3), (0.25, 0)], []),
    ],
)
def test_check_5_needs_every_run_planted_at_a_half_to_pass(tmp_path, plants, failed):
    planted = [
        (RUN | {"name": f"plant-{split}"}, result(split, effect, planted=fraction))
        for split, (fraction, effect) in enumerate(plants)
    ]
    assert failed_checks(tmp_path, organization()[:-1] + planted) == failed


@pytest.mark.parametrize(
    ("run", "arm", "match", "failed"),
    [
        (0, "base|org-a", 0, ["check_6"]),
        (0, "adapter:org-a|org-b|s1", 1, ["check_6"]),
        (-1, "base|org-a", 0, []),
        (-1, "adapter:org-a|org-a|s1", 0, ["check_5", "check_6"]),
    ],
)
def test_check_6_exempts_only_the_base_of_planted_runs(tmp_path, run, arm, match, failed):
    runs = organization()
    for row in runs[run][1]["results"][arm]:
        row["exact_match"] = match
    assert failed_checks(tmp_path, runs) == failed


def test_one_organizations_failed_check_halts_all(tmp_path):
    results = decide(tmp_path, organization(0.05, "first") + organization()[:-1]).results
    assert [row["verdict"] for row in results["h1"][:4]] == ["not_read"] * 4


def test_an_unfinished_run_is_incomplete_and_never_averaged(tmp_path):
    design, evidence = study(tmp_path, organization())
    cut = evidence.tables | {"imported": evidence.tables["imported"][:-1]}
    results = analyze(design, replace(evidence, tables=cut)).results
    assert results["secondary_verdict"] == "incomplete"
    assert results["unfinished_runs"] == ["org-planted"]
    assert len(results["runs"]) == 3
