PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-slow lint docs bench

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "emobench needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing emobench and torch into .venv; the first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[local,cluster,dev]"
	@touch $@

demo: setup
	$(BIN)/emobench demo

# Three processes fill two cores, as tests also wait for servers. On such small tables a library's threads only slow it.
test: setup
	POLARS_MAX_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses 3 --dist worksteal -o faulthandler_timeout=180

# Three, since these spend much of their time waiting for servers and sensors.
test-slow: setup
	$(BIN)/pytest -m slow --numprocesses 3 --dist load --maxschedchunk 1

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -W ignore docs/generate_reference.py
	$(BIN)/zensical build --clean --strict

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
