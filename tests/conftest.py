import gc
import os
import shutil
from pathlib import Path

import pytest

# Two workers share the cores. torch's threads would spin while they wait for each other.
os.environ.setdefault("MKL_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def pytest_collection_finish():
    gc.freeze()  # or each collection walks all that torch and transformers have imported


@pytest.fixture(scope="session")
def data():
    """The folder of real benchmark files and tokenizers, which are not ours to ship."""
    folder = os.environ.get("MLXSCORE_TEST_DATA")
    if not folder:
        pytest.skip("MLXSCORE_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("llama", hidden_size=96)` is the folder of such a model. It is shared: copy to edit."""
    from tests.tiny_models import save_tiny_model

    folders = {}

    def folder(family="qwen2", **options):
        key = repr((family, sorted(options.items())))
        if key not in folders:
            folders[key] = save_tiny_model(tmp_path_factory.mktemp(family), family, **options)
        return folders[key]

    return folder


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """Work in a copy of `fixtures/format-1`, which has a tiny model, inputs and old runs."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "fixtures/format-1", tmp_path / "w"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("MLXSCORE_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in this run: {report.longrepr[2]}"
    return report
