# `make soak-fuzz` fuzzes each parser for ten minutes. tests/fuzz_replay.rs runs the same targets briefly.
.PHONY: soak-fuzz lint-fuzz
FUZZ_TARGETS ?= frames index handle status blocks merged

soak: soak-fuzz
soak-fuzz:
	fuzz/run $(FUZZ_TARGETS)

lint: lint-fuzz
lint-fuzz:
	rustfmt --check --edition 2024 fuzz/parsers.rs
