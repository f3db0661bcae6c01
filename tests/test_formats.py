import shutil
from pathlib import Path

import polars as pl
import pytest

import mlxscore

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("run-*"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_run_folder_of_a_released_format_always_opens(fixture, tmp_path):
    [table] = fixture.glob("*.csv")
    out = shutil.copytree(fixture, tmp_path / "run", ignore=shutil.ignore_patterns("*.csv"))
    mlxscore.analyze(out)

    found, stored = pl.read_csv(out / table.name), pl.read_csv(table)
    assert found.select(stored.columns).to_dicts() == [pytest.approx(r) for r in stored.to_dicts()]
