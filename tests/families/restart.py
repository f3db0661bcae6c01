"""A pytest plugin for `make families`: a run that was cut off goes on from where it stopped."""

from pathlib import Path

import pytest

PASSED = Path(".pytest_cache/families-passed.txt")


def pytest_collection_modifyitems(config, items):
    PASSED.parent.mkdir(exist_ok=True)
    PASSED.touch()
    passed = set(PASSED.read_text().splitlines())
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
    items[:] = [item for item in items if item.nodeid not in passed]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        with PASSED.open("a") as file:
            print(report.nodeid, file=file)


def pytest_sessionfinish(exitstatus):
    if exitstatus != pytest.ExitCode.INTERRUPTED:
        PASSED.unlink(missing_ok=True)
