"""Every family that both libraries have is scored as torch scores it, or refused."""

import json

import numpy as np
import pytest

from mlxscore.checkpoints import load_model, resolve
from mlxscore.engine import Engine
from mlxscore.errors import MlxscoreError
from mlxscore.reference import reference_logprobs
from mlxscore.requests import Request
from tests.checkpoints.helpers import TOLERANCE
from tests.families.cases import (
    CHECKED,
    PUBLISHED,
    config_of,
    error_of,
    save_as_written,
    seeded_part,
)
from tests.families.tiny import IN_BOTH_LIBRARIES, save_checkpoint
from tests.families.variations import variations

TEXT = np.random.default_rng(0).integers(3, 320, 80, np.int32)
# They fork inside and past every window, and end on both sides of an original RoPE length.
REQUESTS = [
    Request(np.concatenate([TEXT[:shared], TEXT[own : own + 3]]), TEXT[answer : answer + 4])
    for shared, own in [(4, 50), (4, 55), (40, 50), (40, 55)]
    for answer in (60, 70)
]


@pytest.mark.parametrize("name", seeded_part(PUBLISHED, 10) + seeded_part(CHECKED, 8))
def test_a_model_matches_torch_and_shares_tokens_in_both_forms_of_its_config(name, tmp_path):
    config = config_of(name)
    reference = save_checkpoint(tmp_path, config)
    expected = reference_logprobs(reference, REQUESTS)
    for form in ((tmp_path / "config.json").read_text(), json.dumps(config)):
        (tmp_path / "config.json").write_text(form)
        checkpoint = resolve(tmp_path)
        engine = Engine(load_model(checkpoint))
        scores = [score.logprob for score in engine.score(REQUESTS)]
        assert scores == pytest.approx(expected, abs=TOLERANCE)
        assert not checkpoint.unchecked
        assert engine.packs, engine.route
        # No way fell through, but the tree for a class that takes one offset for all its tokens.
        assert (";" in engine.route) == (name == "gpt_bigcode"), engine.route


@pytest.mark.parametrize("family", sorted(set(IN_BOTH_LIBRARIES) - set(CHECKED)))
def test_any_other_family_is_refused_as_transformers_saves_it(family, tmp_path):
    save_checkpoint(tmp_path, config_of(family))
    with pytest.raises(MlxscoreError):
        resolve(tmp_path)


@pytest.mark.parametrize("family", seeded_part(CHECKED, 15, "varied"))
def test_each_other_value_of_a_setting_matches_torch_or_is_refused(family, tmp_path):
    errors = {}
    for name, settings in seeded_part(variations(family).items(), 4, family):
        try:
            reference = save_as_written(tmp_path / name, config_of(family, **settings))
            reference_logprobs(reference, REQUESTS[-1:])
        except Exception:  # transformers has no such model, and says so in any way
            continue
        try:
            errors[name] = error_of(tmp_path / name, reference)
        except MlxscoreError:
            errors[name] = 0
    assert errors
    assert {name: error for name, error in errors.items() if not error < TOLERANCE} == {}
