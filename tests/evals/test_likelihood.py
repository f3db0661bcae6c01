import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from tokenizers import Tokenizer

import mlxscore
from mlxscore.errors import MlxscoreError
from mlxscore.evals.likelihood import analyze, plan
from mlxscore.evals.likelihood.matching import matches
from mlxscore.evals.likelihood.plan import design_from
from mlxscore.pipeline import tasks
from mlxscore.plans import Evidence
from tests.cli.support import write_lines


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
    design = design_from("model", str(examples), {"tuned": "path"}, exact_match=True)
    planned = plan(design, examples.parent)
    tokens, per_token = np.arange(1, 25), np.random.default_rng(0).uniform(-5, -1, 24)
    base, tuned = (
        job.keys.with_columns(
            logprob=(per_token + gain) * tokens,
            tokens=tokens,
            generated=pl.Series(f"```\n{'ż' * n * (n <= right)}\n```" for n in range(1, 25)),
        )
        for job, gain, right in zip(planned.jobs, (0, 0.25), (0, 6), strict=True)
    )
    scores = pl.concat([base, tuned.reverse()])
    tables = analyze(design, Evidence(planned.tables | {"scores": scores}, False)).tables
    assert tables["means"]["estimate"][0] == pytest.approx(per_token.mean())
    never_matched = tables["means"].filter(arm="base", metric="exact_match").row(0)[2:]
    t = stats.t.ppf(0.975, 11)  # Wilson's bound on 12 changes, with Student's t for z
    assert never_matched == pytest.approx((0, 0, t**2 / (12 + t**2)))
    on_likelihood, on_match, raw, in_total = tables["differences"].select(pl.col(pl.Float64)).rows()
    assert raw[0] == 0
    assert on_likelihood == pytest.approx((0.25, 0.25, 0.25))
    # 3 of 12 changes is no sure gain, though 6 of 24 examples would be.
    assert on_match[0] == 0.25 and on_match[1] < 0 < 0.5 < on_match[2]
    assert in_total[0] == pytest.approx(0.25 * 12.5)
    with pytest.raises(MlxscoreError, match="Only 47 of 48"):
        analyze(design, Evidence(planned.tables | {"scores": scores[1:]}, False))


def test_generation_is_on_request_and_long_enough_for_every_reference(examples):
    (plain,) = plan(design_from("model", str(examples)), examples.parent).jobs
    assert (plain.chat, plain.end_of_turn, plain.generate_tokens) == (False, False, ())
    design = design_from("model", str(examples), chat=True, exact_match=True)
    (job,) = plan(design, examples.parent).jobs
    assert job.chat and job.end_of_turn
    answer = f"Here is the revised code:\n\n```python\n{'ż' * 24}\n```"
    assert max(job.generate_tokens) >= len(answer.encode())  # even at a token for each byte


@pytest.mark.parametrize(
    ("generated", "match", "raw"),
    [
        ("  x = 1", True, True),
        ("  x = 1\n\n", True, False),
        ("Here it is:\n```c++\n  x = 1\n```\nOr:\n```\ny\n```", True, False),
        ("```\n  x = 1```", True, False),
        ("```\ny\n```\n```\n  x = 1\n```", False, False),
        ("```\n  x = 1\n", False, False),  # never closed
        ("x = 1", False, False),
        ("```py\n    x = 1\n```", False, False),
        ("  x = 1 ", False, False),
        ("\n  x = 1", False, False),
    ],
)
def test_exact_match_is_of_the_first_fenced_block_byte_for_byte(generated, match, raw):
    found = pl.DataFrame({"generated": [generated]}).select(**matches(pl.lit("  x = 1")))
    assert found.row(0) == (match, raw)


def test_a_reference_that_cannot_match_is_told_before_scoring(tmp_path):
    path = write_lines(
        tmp_path / "e.jsonl", [{"prompt": "p", "reference": r} for r in ("a\n", "b")]
    )
    [note] = plan(design_from("model", path, exact_match=True), tmp_path).notes
    assert note.startswith("1 of the references")


def test_a_leading_space_of_sentencepiece_is_kept(tiny, data, tmp_path, monkeypatch):
    model = tmp_path / "model"
    mlxscore.transfer(tiny(), model, tokenizer=data / "polish-32k/prepend")
    ids = Tokenizer.from_file(str(model / "tokenizer.json")).encode("kot", add_special_tokens=False)
    monkeypatch.setattr(tasks, "generate", lambda *_: [(0, ids.ids)])
    path = write_lines(tmp_path / "e.jsonl", [{"prompt": "To jest", "reference": " kot"}])
    scores = mlxscore.likelihood(model, path, tmp_path / "run", exact_match=True).scores
    assert scores["generated", "exact_match", "exact_match_raw"].row(0) == (" kot", True, True)


def test_an_adapter_cannot_take_the_name_of_the_base():
    with pytest.raises(MlxscoreError, match="--adapter tuned=runs/base"):
        design_from("model", "examples.jsonl", {"base": "runs/base"})
