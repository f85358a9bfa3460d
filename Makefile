# Every target makes .venv and installs what it needs. It takes Python 3.14 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
# For `make benchmark`: cases to run (all by default), the folder of real data sets, and where results go.
CASES ?=
DATA ?= data
RESULTS ?= build/results

.PHONY: demo test test-thorough test-slow lint benchmark contrast

demo: .venv/installed
	$(BIN)/python -m benchmarks demo

test: .venv/installed-dev
	$(PYTEST) -m "not thorough and not slow"

test-thorough: .venv/installed-dev
	$(PYTEST) -m "thorough and not slow"

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest -m slow -rs

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-bench
contrast: .venv/installed-plot
contrast: CASES = contrast
benchmark contrast:
	$(BIN)/python -m benchmarks run $(CASES) --data "$(DATA)" --results "$(RESULTS)"
	cp docs/performance.md "$(RESULTS)"
	$(BIN)/python -m benchmarks report --results "$(RESULTS)" --page "$(RESULTS)/performance.md"
	@echo "The tables are in $(RESULTS)/performance.md"

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
