import numpy as np
import polars as pl
import pytest
from scipy.special import log_softmax, softmax

from mlxscore.evals.choice.predictions import predict, pride_prior
from mlxscore.plans import Evidence
from tests.studies.option_order.simulated import (
    analysed,
    cyclic,
    design_of,
    estimate,
    items_of,
    score_table,
)

ONE_CELL = [("base", "en")]


def predicted(analysis, endpoint):
    number = pl.col("item_id").str.strip_prefix("quiz-").cast(int)
    return analysis.tables["predictions"].sort(number)[endpoint].to_list()


def checks(analysis):
    return analysis.results["diagnostics"][0]


def test_a_letter_bias_fools_every_order_but_not_their_mean():
    scores = score_table(cyclic([[0, 0, 1, 0]], [2, 0, 0, 0]), [2])
    analysis = analysed(scores)
    assert analysis.tables["slots"].filter(predicted=1)["letter"].to_list() == ["A"] * 4
    assert (predicted(analysis, "identity"), predicted(analysis, "marginalised")) == ([0], [2])
    finished = predict(
        design_of(ONE_CELL), Evidence({"items": items_of(scores), "scores": scores}, False)
    )
    margin = finished.answers.filter(endpoint="marginalised")["margin"].item()
    assert margin == pytest.approx(-1.15516 - -2.15516, abs=1e-5)
    prior = pride_prior(finished.scores).sort("slot")["pride_prior"]
    assert list(prior) == pytest.approx([0.71123, 0.09626, 0.09626, 0.09626], abs=1e-5)


def test_marginalising_is_a_mean_of_logs_and_neither_a_vote_nor_a_mean_of_probabilities():
    by_option = np.array([[0.6, 0.3, 0.1], [0.6, 0.3, 0.1], [0.001, 0.5, 0.499]])
    by_slot = np.stack([np.roll(row, -k) for k, row in enumerate(by_option)])
    assert predicted(analysed(score_table(np.log(by_slot)[None], [0])), "marginalised") == [1]


@pytest.mark.parametrize("rotation", [0, 1])
def test_the_prediction_ignores_a_letter_prior_and_the_stored_order(rotation):
    utility = np.random.default_rng(0).normal(size=(100, 4))
    stored = np.roll(utility, rotation, axis=1)
    analysis = analysed(score_table(cyclic(stored, [9, -2, 0, 3]), [0] * 100))
    assert predicted(analysis, "marginalised") == list((utility.argmax(axis=1) + rotation) % 4)


def test_an_always_a_model_ties_everywhere_and_is_caught_despite_an_order_sd_of_zero():
    analysis = analysed(score_table(cyclic(np.zeros((40, 4)), [2, 0, 0, 0]), np.arange(40) % 4))
    assert analysis.tables["cells"].filter(endpoint="marginalised")["ties"].item() == 40
    found = checks(analysis)
    assert (found["order_sd"], found["stable_share"], found["same_letter_share"]) == (0, 0, 1)
    assert found["rstd"] == pytest.approx(43.30, abs=0.005)


def test_a_model_that_ignores_the_prompt_is_at_chance_though_every_key_is_a():
    scores = score_table(cyclic(np.zeros((600, 4)), [2, 0, 0, 0]), [0] * 600)
    cells = dict(analysed(scores).tables["cells"]["endpoint", "accuracy"].rows())
    assert (cells["identity"], cells["circular"]) == (1, 0)
    assert [cells["marginalised"], cells["pride"]] == pytest.approx([0.25, 0.25], abs=0.05)


def test_a_tie_goes_to_the_same_text_wherever_it_is_stored():
    scores, texts = score_table(cyclic(np.zeros((50, 4))), [0] * 50), np.array(list("wxyz"))
    chosen = []
    for stored in (texts, np.roll(texts, 1)):
        items = items_of(scores).with_columns(choices=pl.lit(stored.tolist()))
        chosen.append(list(stored[predicted(analysed(scores, items=items), "marginalised")]))
    assert chosen[0] == chosen[1] and len(set(chosen[0])) == 4


def test_an_always_b_model_clears_the_floor_but_is_flagged():
    gold = [1] * 176 + [0, 2, 3] * 140 + [0, 2]
    analysis = analysed(score_table(cyclic(np.zeros((598, 4)), [0, 2, 0, 0]), gold))
    cell = analysis.tables["cells"].row(0, named=True)
    assert cell["low"] > 0.25 and cell["reaches_constant_letter"]
    assert checks(analysis)["constant_letter"] == "B"
    assert checks(analysis)["constant_letter_accuracy"] == pytest.approx(176 / 598)


def test_ties_go_to_the_first_slot_and_near_ties_are_counted():
    analysis = analysed(score_table(cyclic([[0, 1, 1 + d, 0] for d in (5e-7, 5e-5, 1)]), [1] * 3))
    assert predicted(analysis, "identity") == [1, 2, 2]
    assert analysis.tables["cells"]["ties", "near_ties"].row(0) == (1, 2)
    assert predicted(analysis, "stable") == [False, True, True]


def test_diagnostics_and_further_endpoints_match_numpy():
    rng = np.random.default_rng(1)
    gold, bias = rng.integers(4, size=200), np.array([1.0, 0, 0.5, 0])
    logs = cyclic(1.5 * np.eye(4)[gold], bias + rng.normal(size=(200, 4, 4))) - 3
    fillers = log_softmax(bias + rng.normal(size=(3, 4)), axis=1) - [[0], [1], [2]]
    content_free = score_table(fillers[:, None], [0] * 3).with_columns(options=4, filler="item_id")
    analysis = analysed(score_table(logs, gold), content_free=content_free)

    hits = (logs.argmax(axis=2) + np.arange(4)) % 4 == gold[:, None]
    by_option = np.stack([np.roll(logs[:, k], k, axis=1) for k in range(4)], axis=1)
    marginalised = (by_option.mean(axis=1).argmax(axis=1) == gold).mean()
    expected = {
        "order_sd": hits.mean(axis=0).std(),
        "order_effect": hits.mean() - hits[:, 0].mean(),
        "ensemble_effect": marginalised - hits.mean(),
        "letter_mass": np.exp(-3),
    }
    assert {name: checks(analysis)[name] for name in expected} == pytest.approx(expected)
    assert "little probability on the letters" in analysis.results["warnings"][0]
    assert estimate(analysis, "accuracy", "circular")["estimate"] == hits.all(axis=1).mean()
    prior = np.exp(fillers).sum(axis=0) / np.exp(fillers).sum()
    assert list(analysis.tables["priors"]["prior"]) == pytest.approx(prior)
    assert predicted(analysis, "calibrated") == list((logs[:, 0] - np.log(prior)).argmax(axis=1))

    turns = np.random.default_rng(42).permutation(200)
    drawn = np.array(sorted(range(200), key=str))[turns < 10]
    prior = softmax(logs[drawn].mean(axis=1), axis=1).mean(axis=0)
    pride = (logs[:, 0] - np.log(prior)).argmax(axis=1)
    pride[drawn] = softmax(by_option[drawn], axis=2).mean(axis=1).argmax(axis=1)
    assert predicted(analysis, "pride") == list(pride)


@pytest.mark.parametrize(
    ("continuation", "expected"),
    [
        ("letter", {"identity": 1}),
        ("letter-text", {"identity": 0}),
        ("text", {"identity": 0, "per_token": 1}),
    ],
)
def test_each_continuation_ranks_by_its_own_score(continuation, expected):
    scores = score_table(np.array([[[-2, -3]]]), [1]).with_columns(tokens=pl.Series([1, 3]))
    design = design_of(ONE_CELL, roles=False, orders="identity", continuation=continuation)
    assert dict(analysed(scores, design).tables["cells"]["endpoint", "accuracy"].rows()) == expected


def test_per_character_divides_by_characters_and_not_by_tokens_or_bytes():
    scores = score_table(np.array([[[-2, -3, -4]]]), [1]).with_columns(tokens=pl.Series([1, 1, 4]))
    items = items_of(scores).with_columns(characters=[2, 6, 5], bytes=[9, 6, 5])
    analysis = analysed(scores, design_of(ONE_CELL, roles=False, continuation="text"), items=items)
    found = [predicted(analysis, name) for name in ("identity", "per_character", "per_token")]
    assert found == [[0], [1], [2]]


def test_all_orders_are_averaged():
    logs = np.tile([-1.0, -2, -3], (1, 6, 1))
    logs[0, 5, 0] = -0.5  # the last permutation shows option 2 first
    analysis = analysed(score_table(logs, [2]), design_of(ONE_CELL, roles=False, orders="all"))
    assert predicted(analysis, "marginalised") == [2]
    assert analysis.tables["orders"]["accuracy"].to_list() == [0, 0, 0, 0, 1, 1]


def test_items_may_differ_in_their_number_of_options():
    two = score_table(cyclic(np.zeros((10, 2)), [1, 0]), [0] * 10)
    four = score_table(cyclic(np.zeros((10, 4)), [1, 0, 0, 0]), [0] * 10, first=10)
    analysis = analysed(pl.concat([two, four]))
    assert analysis.tables["orders"]["n", "accuracy"].rows() == [(20, a) for a in (1, 0, 0.5, 0)]
    assert analysis.results["chance"] == {"quiz": {"en": 0.375}}
    assert checks(analysis)["order_mean"] == 0.375
