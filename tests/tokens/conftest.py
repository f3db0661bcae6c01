import json
from functools import cache
from random import Random

import pytest

from mlxscore import hub
from mlxscore.tokens import load_tokenizer
from tests.tokens.kinds import REAL, ROLES, TRAINED, random_text, train


@pytest.fixture(scope="session")
def folder(request, tmp_path_factory):
    """`folder(name)`, for a trained kind, a tokenizer in the data folder, or one on the Hub."""

    @cache
    def find(name):
        if name in REAL:
            return request.getfixturevalue("data") / name
        if name not in TRAINED:
            return hub.snapshot(name, "model", None, ["*.json"])
        random = Random(0)
        made = tmp_path_factory.mktemp(name)
        train(name, [random_text(random, 30) for _ in range(300)]).save(f"{made}/tokenizer.json")
        (made / "tokenizer_config.json").write_text(json.dumps(ROLES))
        return made

    return find


@pytest.fixture(scope="session")
def loaded(folder):
    return cache(lambda name: load_tokenizer(folder(name)))
