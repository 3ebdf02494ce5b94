# Every target sets up what it needs. Requirements: Python 3.11 or later, Rust and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH_PYTHON ?= $(PYTHON)
TORCH_VENV ?= .venv-torch
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: build test test-torch lint

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

build: $(VENV)/.ready
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --quiet

test: build
	cargo test --quiet
	$(BIN)/python -m pytest -q

# PyTorch gets an environment of its own. If TORCH_PYTHON has it already, it is not downloaded.
$(TORCH_VENV)/.ready: pyproject.toml
	$(TORCH_PYTHON) -m venv --system-site-packages $(TORCH_VENV)
	$(TORCH_VENV)/bin/python -m pip install --quiet --upgrade "pip>=26.2"
	$(TORCH_VENV)/bin/python -m pip install --quiet --group dev
	$(TORCH_VENV)/bin/python -m pip install --quiet --only-deps ".[torch]"
	touch $@

test-torch: build $(TORCH_VENV)/.ready
	PYTHONPATH=$(abspath python) $(TORCH_VENV)/bin/python -m pytest -q tests/test_torch_*.py tests/test_docs.py
	$(TORCH_VENV)/bin/python -m mypy --cache-dir $(TORCH_VENV)/mypy

lint: build
	cargo fmt --check
	cargo clippy --quiet --all-targets --all-features -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
