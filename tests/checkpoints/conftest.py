import pytest

from mlxscore.checkpoints import weights


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """mlxscore's own cache, apart from the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(weights, "CACHE", folder)
    return folder
