PYTHON ?= python3
BIN := .venv/bin
# These two hold numpy to an older, slower BLAS kernel.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: demo test lint wheel bench bench-full

demo: .venv/installed
	$(BIN)/mlxscore demo

test: .venv/installed-test
	$(BIN)/pytest

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed-test
	.ci/check-wheel $(BIN)/python

bench: .venv/installed-test
	$(TIMED) $(BIN)/python -m bench

bench-full: .venv/installed-test
	$(TIMED) $(BIN)/python -m bench --rest --minutes 120

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@ .venv/installed
