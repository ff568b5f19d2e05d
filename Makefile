# `make demo` counts words, `make test` runs every test, and `make bench SUITE=engine` races Spark.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:

export CUTDECK_CACHE ?= $(HOME)/.cache/cutdeck
# The rules and the tests look for builds in target/.
unexport CARGO_TARGET_DIR
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
LIBRARY := target/release/libcutdeck.so
WARNINGS := -Wall -Wextra -Werror
CFLAGS ?= -O2 -g
# FEATURES=s3 adds object storage.
RELEASE_OPTIONS = --release --locked $(if $(FEATURES),--features "$(addprefix cutdeck/,$(FEATURES))")
# Cargo builds the crate again for each other choice of packages or features, so rules choose only targets.
CARGO_RELEASE = cargo build $(RELEASE_OPTIONS) -p cutdeck -p cutdeck-cli
CARGO_TEST = cargo test --locked --workspace --features fault-injection

.PHONY: all library header test test-tools test-rust test-header lint lint-rust lint-imports lint-python soak soak-codec clean

all: library

library:
	@command -v cargo >/dev/null || { echo "cutdeck needs Rust 1.95 or later: see https://rustup.rs" >&2; exit 1; }
	$(CARGO_RELEASE) --lib
	@ln -sf libcutdeck.so $(LIBRARY).1

header:
	@mkdir -p target
	cargo run -q --locked -p cutdeck-header > target/cutdeck.h
	cp target/cutdeck.h include/cutdeck.h

test: test-tools test-rust test-header

# Names everything that is missing at once, before the long builds.
test-tools:
	@missing=$$(for tool in cargo $(CC) $(CXX) javac mvn python3 micromamba cmake pkg-config valgrind curl openssl; do \
		command -v $$tool >/dev/null || echo $$tool; done); \
	[ -z "$$missing" ] || { echo "the tests need:" $$missing >&2; exit 1; }

test-rust:
	$(CARGO_TEST)

test-header:
	cargo run -q --locked -p cutdeck-header | diff include/cutdeck.h - || { echo "run make header" >&2; exit 1; }

lint: lint-imports lint-python lint-rust

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features fault-injection -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings

lint-imports:
	python3 tools/checks/imports.py

lint-python:
	bin=$$(tools/venv lint)/bin && "$$bin/ruff" check && "$$bin/ruff" format --check && "$$bin/mypy"

soak: soak-codec

# The codec's property tests, with fifty times the seeds.
soak-codec:
	CUTDECK_SEEDS=50 $(CARGO_TEST) --lib layout::rows

clean:
	rm -rf target dist

include $(wildcard */rules.mk tests/*/rules.mk)
