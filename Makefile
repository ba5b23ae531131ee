PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
INSTALL_PACKAGES ?= $(BIN)/pip install --quiet --disable-pip-version-check
# Work stealing keeps neighbouring tests on one worker, where they share a browser and fork servers.
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: demo test test-quick compiled lint schemas benchmark

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL_PACKAGES) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL_PACKAGES) --editable '.[dev]'
	touch $@

demo: $(VENV)/installed
	@sh examples/demo.sh

# The commands that tests start write no bytecode, so each would compile the source anew.
compiled: $(VENV)/installed-dev
	$(BIN)/python -m compileall -q src tests/support

test: compiled
	$(PYTEST)

test-quick: compiled
	$(PYTEST) -m "not slow"

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: $(VENV)/installed
	$(BIN)/python scripts/write_schemas.py

benchmark: $(VENV)/installed
	$(BIN)/python benchmarks/gate.py
	$(BIN)/python benchmarks/drift.py
	$(BIN)/python benchmarks/cost.py
