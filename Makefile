PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench schema

demo: $(VENV)/.has-core
	$(BIN)/studyfolio plan scenarios/examples/starter.toml

# One thread for each worker: the tests' matrices are small, and more threads only compete.
test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto -q

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks

schema: $(VENV)/.has-core
	$(BIN)/python -m scenarios.schema > docs/scenario.schema.json

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
