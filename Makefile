# The first Python that is new enough. macOS's own is not.
SUITS := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$p $(SUITS) 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
# These two hold numpy to an older, slower BLAS kernel.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: demo test families lint wheel bench bench-full

demo: .venv/installed
	$(BIN)/mlxscore demo

# In their own order the slow files come early, and both workers end together.
test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# Every family and setting against torch. After an interruption it goes on.
families: .venv/installed-test
	MLXSCORE_ALL_FAMILIES=1 OMP_NUM_THREADS=1 nice $(BIN)/pytest -p tests.families.restart tests/families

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

# Made anew unless its Python suits, so one that an old Python left behind is never reused.
.venv/suitable:
	@.ci/check-platform "$(PYTHON)"
	$(BIN)/python $(SUITS) 2>/dev/null || $(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: pyproject.toml | .venv/suitable
	$(BIN)/pip install --quiet --editable .
	touch $@

# pip would compile on one core, and the libraries' tests too. A file that fails only imports slower.
.venv/installed-test: pyproject.toml | .venv/suitable
	$(BIN)/pip install --quiet --no-compile --editable '.[test]'
	$(BIN)/python -m compileall -qq -j0 -x '/test(s|ing/_internal)/' .venv/lib mlxscore || true
	touch $@ .venv/installed
