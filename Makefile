# Every target sets up what it needs. Requirements: Python 3.11 or later, Rust and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH_PYTHON ?= $(PYTHON)
TORCH_VENV ?= .venv-torch
PEER_PYTHON ?= python3.12
PEER_VENV ?= .venv-peer
GATO_VENV ?= .venv-gato
DEMO_VENV ?= .venv-demo
LOWEST_VENV ?= .venv-lowest
CORE_TESTS := tests/scores tests/hard_input/test_numbers.py tests/test_released_files.py
NARROWER := import scorebin; print(*(n for n in (64, 256) if n < scorebin.vector_bits()))
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: build demo parity test test-lowest test-torch lint study-profiled study-w-tagging study-single-top study-sculpting

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

build: $(VENV)/.ready
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --quiet

# The demo has an environment of its own, with only the package and its plots.
$(DEMO_VENV)/.ready: pyproject.toml $(wildcard Cargo.*) $(shell find python src -name '*.py' -o -name '*.rs')
	@echo "Installing scorebin. The first build of its core takes a few minutes."
	@$(PYTHON) -m venv $(DEMO_VENV)
	@env -u PYO3_PYTHON $(DEMO_VENV)/bin/python -m pip install --quiet --disable-pip-version-check ".[plot]"
	@touch $@

demo: $(DEMO_VENV)/.ready
	@$(DEMO_VENV)/bin/python examples/demo.py

study-profiled: build
	$(BIN)/python examples/nuisance_profiled_ds.py

# The core's tests run again at each narrower vector width that the processor has.
test: build
	cargo test --quiet
	$(BIN)/python -m pytest -q -n auto
	for bits in $$($(BIN)/python -c "$(NARROWER)"); do \
	  export SCOREBIN_VECTOR_BITS=$$bits; \
	  cargo test --quiet && $(BIN)/python -m pytest -q -n auto $(CORE_TESTS) || exit; \
	done

# PyTorch's lowest version is not among these: its wheels take several GB.
$(LOWEST_VENV)/.ready: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python -m pip install --quiet --upgrade "pip>=25.1"
	$(PYTHON) .ci/lowest.py > $(LOWEST_VENV)/lowest.txt
	$(LOWEST_VENV)/bin/python -m pip install --quiet --requirement $(LOWEST_VENV)/lowest.txt --group test
	touch $@

test-lowest: build $(LOWEST_VENV)/.ready
	PYTHONPATH=$(abspath python) $(LOWEST_VENV)/bin/python -m pytest -q -n auto

# PyTorch gets an environment of its own. If TORCH_PYTHON has it already, it is not downloaded.
$(TORCH_VENV)/.ready: pyproject.toml
	$(TORCH_PYTHON) -m venv --system-site-packages $(TORCH_VENV)
	$(TORCH_VENV)/bin/python -m pip install --quiet --upgrade "pip>=26.2"
	$(TORCH_VENV)/bin/python -m pip install --quiet --group dev
	$(TORCH_VENV)/bin/python -m pip install --quiet --only-deps ".[torch]"
	touch $@

test-torch: build $(TORCH_VENV)/.ready
	PYTHONPATH=$(abspath python) $(TORCH_VENV)/bin/python -m pytest -q tests/decorrelation tests/test_docs.py
	$(TORCH_VENV)/bin/python -m mypy --cache-dir $(TORCH_VENV)/mypy python/scorebin studies

study-w-tagging study-single-top study-sculpting: study-%: build $(TORCH_VENV)/.ready
	PYTHONPATH=$(abspath python) $(TORCH_VENV)/bin/python -m studies.$(subst -,_,$*) $(ARGS)

# scorequant needs Python 3.12, so it too gets an environment of its own.
$(PEER_VENV)/.ready: pyproject.toml
	$(PEER_PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install --quiet --upgrade "pip>=25.1"
	$(PEER_VENV)/bin/python -m pip install --quiet --group peer
	touch $@

parity: build $(PEER_VENV)/.ready
	PYTHONPATH=$(abspath python) JAX_ENABLE_X64=1 $(PEER_VENV)/bin/python -m pytest -q parity

.PHONY: bench bench-peers

BASE ?= HEAD
ONLY ?= .
bench:
	$(PYTHON) benches/compare.py '$(BASE)' '$(ONLY)'

# gato-hep holds TensorFlow, and with it NumPy, to older versions.
$(GATO_VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(GATO_VENV)
	$(GATO_VENV)/bin/python -m pip install --quiet --upgrade "pip>=26.2"
	$(GATO_VENV)/bin/python -m pip install --quiet --only-deps ".[sklearn]"
	$(GATO_VENV)/bin/python -m pip install --quiet gato-hep
	touch $@

RELEASE ?= 95ffdf6
RELEASED := build/release-$(RELEASE)
$(RELEASED): | $(VENV)/.ready
	$(BIN)/python -m pip install --quiet --no-deps --target $@ git+file://$(CURDIR)@$(RELEASE)

# The last command also rewrites the manual's table. OPENBLAS_* settings would slow the peers.
# nextstat is under the AGPL, so it is only ever a peer here.
BITS ?= 256
AS_PEER := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PYTHONPATH=$(abspath python) JAX_ENABLE_X64=1 \
  SCOREBIN_VECTOR_BITS=$(BITS) PEER_RELEASE=$(abspath $(RELEASED)) PEER_DATA=$(DATA)
bench-peers: build $(PEER_VENV)/.ready $(TORCH_VENV)/.ready $(GATO_VENV)/.ready $(RELEASED)
	$(TORCH_VENV)/bin/python -m pip install --quiet dcor
	$(BIN)/python -m pip install --quiet nextstat
	$(AS_PEER) $(TORCH_VENV)/bin/python -m benches.peers decorrelation
	$(AS_PEER) $(GATO_VENV)/bin/python -m benches.peers categories
	$(AS_PEER) OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benches.peers likelihood
	$(AS_PEER) $(BIN)/python -m benches.peers analysis released scaling
	$(AS_PEER) $(PEER_VENV)/bin/python -m benches.peers partition kernels clustering certify

docs: $(VENV)/.ready
	$(BIN)/zensical build --clean --strict

.PHONY: bench-dask bench-import dist docs test-install test-no-avx

dist: $(VENV)/.ready
	rm -rf dist
	$(BIN)/maturin build --release --locked --quiet --out dist
	$(BIN)/maturin sdist --out dist

# The installs from source share the compiled dependencies, but each compiles our crate afresh.
# The git install takes the last commit, not the working tree.
CHECK_INSTALL := CARGO_TARGET_DIR=$(abspath target) $(PYTHON) .ci/check_install.py
FORGET_CRATE := cargo clean --quiet --release --package scorebin
test-install: dist
	$(CHECK_INSTALL) --extras dist/*.whl
	$(FORGET_CRATE) && $(CHECK_INSTALL) dist/*.tar.gz
	$(FORGET_CRATE) && $(CHECK_INSTALL) git+file://$(CURDIR)@$$(git rev-parse HEAD)
	$(FORGET_CRATE)

# Needs x86-64 Linux and qemu-user. Nehalem is about the oldest CPU that NumPy's wheels run on.
test-no-avx: dist
	env -u OPENBLAS_CORETYPE $(CHECK_INSTALL) --emulator "qemu-x86_64 -cpu Nehalem" dist/*.whl

bench-dask: build
	$(BIN)/python -m benches.dask_parquet $(ARGS)

bench-import: build
	$(BIN)/python benches/import_time.py

lint: build
	cargo fmt --check
	cargo clippy --quiet --all-targets --all-features -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest.txt scorebin._core
	$(BIN)/lint-imports --no-cache
