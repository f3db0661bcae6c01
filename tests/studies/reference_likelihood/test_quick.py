import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from mlxscore.errors import MlxscoreError
from mlxscore.plans import Evidence
from mlxscore.studies.reference_likelihood import analyze, plan, quick_design


@pytest.fixture
def examples(tmp_path):
    rows = (
        {"id": f"e{i}", "change_id": f"c{i // 2}", "prompt": "p", "reference": "ż" * (i + 1)}
        for i in range(24)
    )
    path = tmp_path / "examples.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_the_difference_is_paired_and_each_example_weighs_the_same(examples):
    design = quick_design("model", str(examples), {"tuned": "path"}, exact_match=True)
    planned = plan(design, examples.parent)
    tokens, per_token = np.arange(1, 25), np.random.default_rng(0).uniform(-5, -1, 24)
    base, tuned = (
        job.keys.with_columns(logprob=(per_token + gain) * tokens, tokens=tokens, exact_match=match)
        for job, gain, match in zip(planned.jobs, (0, 0.25), (False, tokens <= 6), strict=True)
    )
    scores = pl.concat([base, tuned.reverse()])
    tables = analyze(design, Evidence(planned.tables | {"scores": scores}, False)).tables
    assert tables["means"]["estimate"][0] == pytest.approx(per_token.mean())
    never_matched = tables["means"].filter(arm="base", metric="exact_match").row(0)[2:]
    wilson = stats.binomtest(0, 12).proportion_ci(method="wilson")  # 12 changes
    assert never_matched == pytest.approx((0, *wilson))
    on_likelihood, on_match, in_total = tables["differences"].select(pl.col(pl.Float64)).rows()
    assert on_likelihood == pytest.approx((0.25, 0.25, 0.25))
    assert on_match == pytest.approx((0.25, 0, 0.5))  # 3 of 12 changes; examples would give 0.08
    assert in_total[0] == pytest.approx(0.25 * 12.5)
    with pytest.raises(MlxscoreError, match="Only 47 of 48"):
        analyze(design, Evidence(planned.tables | {"scores": scores[1:]}, False))


def test_generation_is_on_request_and_long_enough_for_every_reference(examples):
    (plain,) = plan(quick_design("model", str(examples)), examples.parent).jobs
    assert (plain.chat, plain.end_of_turn, plain.generate_tokens) == (False, False, ())
    design = quick_design("model", str(examples), chat=True, exact_match=True)
    (job,) = plan(design, examples.parent).jobs
    assert job.chat and job.end_of_turn and max(job.generate_tokens) > 48


def test_an_adapter_cannot_take_the_name_of_the_base():
    with pytest.raises(MlxscoreError, match="--adapter tuned=runs/base"):
        quick_design("model", "examples.jsonl", {"base": "runs/base"})
