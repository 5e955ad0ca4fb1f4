PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-processors test-slow lint bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each set of extras, so that each target installs only what it needs.
.PRECIOUS: .venv/installed-%
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@

demo: .venv/installed-base
	mkdir -p build
	$(BIN)/python examples/make_customers.py build/customers.csv
	$(BIN)/seedbed kmeans build/customers.csv -k auto --seed 1 --labels build/segments.csv \
		--report build/segments.html

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

# The kernels again, as other processors would compile them.
test-processors: .venv/installed-dev
ifeq ($(shell uname -m),x86_64)
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= $(BIN)/pytest -q -n 2 tests/engine
endif
	NUMBA_CPU_NAME=generic $(BIN)/pytest -q -n 2 tests/engine

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)
