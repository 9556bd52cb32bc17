PYTHON ?= python3
VENV ?= .venv
# `quick` is optimised but skips link-time optimisation. Wheels and `make bench` use `release`.
PROFILE ?= quick
FUZZ_SECONDS ?= 600

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(abspath .tools/bin):$(PATH)
export VIRTUAL_ENV := $(abspath $(VENV))

.PHONY: demo build test test-integration lint bench wheel fuzz

demo: build
	$(BIN)/python examples/demo.py

build: $(VENV)/.build
	$(BIN)/maturin develop --profile $(PROFILE)

test: build $(VENV)/.test
	cargo test
	$(BIN)/pytest

# Also needs Java 17 or later, `minio` on the PATH, and PostgreSQL in .tools/postgres.
test-integration: build $(VENV)/.test $(VENV)/.integration $(VENV)/.old-readers
	$(BIN)/pytest tests/integration

lint: build $(VENV)/.lint $(VENV)/.integration
	cargo fmt --check
	cargo clippy --all-targets --all-features -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml cdm_jsonl._native

bench: PROFILE = release
bench: build $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

wheel: $(VENV)/.build
	$(BIN)/maturin build --release --out dist

# Needs a C++ compiler, for libFuzzer.
fuzz: HOST = $(shell rustc --print host-tuple)
fuzz:
	RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
	  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
	  -Cllvm-args=-sanitizer-coverage-trace-compares -Coverflow-checks -Copt-level=1" \
	  cargo build --example fuzz --features fuzz --target $(HOST)
	mkdir -p target/corpus
	target/$(HOST)/debug/examples/fuzz target/corpus -artifact_prefix=target/ -max_total_time=$(FUZZ_SECONDS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"

# In a folder of their own, since the tests need today's versions too.
$(VENV)/.old-readers: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade --target $(VENV)/old-readers --group old-readers
	touch $@

# A stamp for each dependency group of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@
