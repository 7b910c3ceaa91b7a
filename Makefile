PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/examples.installed
	$(BIN)/python examples/demo.py

test: .venv/test.installed
	$(BIN)/python -m pytest -q -n auto

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
