# `make help` lists the targets. Each folder's rules.mk has the rules for that folder.
SHELL := bash
ifdef CUTDECK_TIMES
SHELL = $(CURDIR)/.ci/timed-shell target=$@
endif
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory

export CUTDECK_CACHE ?= $(HOME)/.cache/cutdeck
# The rules and the tests look for builds in target/.
unexport CARGO_TARGET_DIR
# Cargo uses every core, and does not look for the job slots of `make -j`.
export CARGO_MAKEFLAGS :=
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
LIBRARY := target/release/libcutdeck.so
WARNINGS := -Wall -Wextra -Werror
CFLAGS ?= -O2 -g
# FEATURES=s3 adds object storage.
RELEASE_OPTIONS = --release --locked $(if $(FEATURES),--features "$(addprefix cutdeck/,$(FEATURES))")
# Cargo builds the crate again for each other choice of packages or features, so rules choose only targets.
CARGO_RELEASE = cargo build $(RELEASE_OPTIONS) -p cutdeck -p cutdeck-cli
CARGO_TEST = cargo test --locked --workspace --features fault-injection
# For the few tests of another choice of features, compiling takes far longer than running.
CARGO_TEST_VARIANT = cargo test --locked --config profile.dev.package.cutdeck.opt-level=0
OPTIONAL_FEATURES := s3,record-batch

# The processors for which the jars, wheels and tarballs are built. `make dist` and `make release` choose them all.
HOST_ARCH := $(shell uname -m)
ALL_ARCHS := x86_64 aarch64
ARCHS := $(HOST_ARCH)
# $(call for_arch,ARCH) goes before a cargo command, whose release build then lies in $(call release_dir,ARCH).
for_arch = packaging/for-target $(1)-unknown-linux-gnu
release_dir = target/$(if $(filter-out $(HOST_ARCH),$(1)),$(1)-unknown-linux-gnu/)release
LICENSES := target/licenses/THIRD-PARTY.txt
# Lets a pattern rule name its prerequisites with $$(call release_dir,$$*).
.SECONDEXPANSION:

.PHONY: all help library header quick fetch test test-tools test-debug test-release with-debug-build with-release-build
.PHONY: debug-build test-rust lint lint-rust lint-imports lint-python soak soak-codec clean

all: library

help: ## List these targets
	@sed -nE 's/^([a-z-]+)[a-z -]*:.* ## (.*)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

library: ## Build target/release/libcutdeck.so; FEATURES=s3 adds object storage
	@command -v cargo >/dev/null || { echo "cutdeck needs Rust 1.95 or later: see https://rustup.rs" >&2; exit 1; }
	$(CARGO_RELEASE) --lib
	@ln -sfn libcutdeck.so $(LIBRARY).1

header: ## Generate include/cutdeck.h from src/ffi
	$(CARGO_TEST) --test header -- --write

quick: ## Run the unit tests and the Rust API's, in about a minute; ONLY=NAME picks some
	CUTDECK_MODEL_SEEDS=0..24 $(CARGO_TEST) --lib --test api --test pinned $(ONLY)

# The tests form two lanes, which `make -j2` runs side by side. Each lane is the only one to build in its half of target/.
test: test-tools | $(filter lint,$(MAKECMDGOALS)) ## Run every test; -j2 --output-sync runs two at a time
	@$(MAKE) test-debug test-release

# Each choice of features overwrites target/debug/deps/libcutdeck.*, so they take turns.
test-debug:
	@$(MAKE) with-debug-build
	@$(MAKE) test-metrics-without-net
	@$(MAKE) test-optional-features

# Everything is built first and then held still, so that no test sees a jar or a library being replaced.
RELEASE_BUILDS = library command jni $(JNI_LIBRARY) jars $(SPARK_JAR) $(SPARK_HELPERS) tarball tarball-$(HOST_ARCH) wheel $(WHEEL) \
	target/python/cutdeck target/metrics_peers/demo
test-release:
	@$(MAKE) $(RELEASE_BUILDS)
	@$(MAKE) $(addprefix --old-file=,$(RELEASE_BUILDS)) with-release-build

# The rules files add their tests to these two. The longest are named here, so that they start first.
with-debug-build: test-rust
with-release-build: test-spark test-install test-metrics-peers test-python test-arrow

# Names everything that is missing at once, before the long builds.
test-tools:
	@missing=$$(for tool in cargo $(CC) $(CXX) javac mvn python3 micromamba qemu-aarch64-static cmake pkg-config valgrind curl openssl; do \
		command -v $$tool >/dev/null || echo $$tool; done); \
	[ -z "$$missing" ] || { echo "the tests need:" $$missing >&2; exit 1; }

# Rules and tests fetch what they need by themselves, so this only saves time. It goes in order of first use.
fetch: ## Download the tests' Spark releases, Python packages and servers
	@{ tools/spark-home 4.3.0; tools/venv zig; tools/spark-home 3.5.10; tools/venv maturin; tools/venv spark; \
		tools/dataset tpch-small; tools/conda-package seaweedfs; tools/venv python; tools/conda-package prometheus; \
		tools/venv python-oldest; tools/venv arrow; } >/dev/null

debug-build:
	$(CARGO_TEST) --no-run

test-rust: debug-build ## Run the Rust tests and the examples in the Rust docs
	$(CARGO_TEST)

lint: lint-imports lint-python lint-rust ## Run every linter

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features fault-injection -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	CUTDECK_PORTABLE=1 cargo clippy --locked --features $(OPTIONAL_FEATURES) --lib --test net -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --features $(OPTIONAL_FEATURES) --no-deps

lint-imports:
	python3 -m unittest discover tools/checks
	python3 tools/checks/imports.py

lint-python:
	bin=$$(tools/venv lint)/bin && "$$bin/ruff" check && "$$bin/ruff" format --check && "$$bin/mypy"

soak: soak-codec ## Run the long forms of the tests, for hours

# The codec's property tests, with fifty times the seeds.
soak-codec:
	CUTDECK_SEEDS=50 $(CARGO_TEST) --lib layout::rows

clean: ## Remove target/ and dist/
	rm -rf target dist

include $(wildcard */rules.mk tests/*/rules.mk)
