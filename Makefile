PYTHON ?= python3
BIN := .venv/bin

PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal

.PHONY: demo test test-all lint bench

demo: .venv/examples.installed
	$(BIN)/python examples/demo.py

# These tests run short records, so optimising the compiled code would cost far more than it saves.
test: .venv/test.installed
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow
	MSGPASS_PLAIN_JIT=1 $(PYTEST) -m plain_jit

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
