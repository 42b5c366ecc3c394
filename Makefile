PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench wheel lowest newest

# The kernels run compiled here, so the first run takes some seconds more, and warms their cache.
demo: .venv/has-fitline
	FITLINE_JIT=always $(BIN)/fitline fit examples/galton.csv "child ~ parent"

test: .venv/has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY=core` runs one group, or the jobs whose names hold that text.
bench: .venv/has-bench
	$(BIN)/python -m bench $(ONLY)

wheel: .venv/has-fitline
	bash .ci/check-install $(PYTHON)

# The tests, on the oldest version of each dependency that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear --upgrade-deps .venv-lowest
	sed -nE '/^dependencies/,/^.project.scripts/s/.*"([a-z0-9-]+)[^>]*>=([0-9.]+)".*/\1==\2/p' pyproject.toml >.venv-lowest/pins
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/pins --editable . --group test
	.venv-lowest/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests, on what a fresh install gets today, which constraints.txt hides from every other target.
newest:
	$(NEWEST_PYTHON) -m venv --clear --upgrade-deps .venv-newest
	.venv-newest/bin/pip install --quiet --editable . --group test
	.venv-newest/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.venv/has-fitline: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade "pip>=25.1"
	$(PIP) --editable .
	touch $@

.venv/has-%: .venv/has-fitline
	$(PIP) --group $*
	touch $@
