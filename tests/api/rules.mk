.PHONY: options-page soak-model test-aborting-host

options-page: ## Rewrite the table in docs/options.md from src/options/table.rs
	CUTDECK_WRITE_DOCS=1 $(CARGO_TEST) --test api options::the_manual

soak: soak-model

soak-model:
	CUTDECK_MODEL_SEEDS=0..3000 $(CARGO_TEST) --test api model::

# Cargo's tests always unwind, so this host is linked by hand, against the tests' build.
with-debug-build: test-aborting-host
test-aborting-host: debug-build
	rustc --edition 2024 -C panic=abort -D warnings -o target/aborting_host tests/api/aborting_host.rs \
		--extern cutdeck=target/debug/deps/libcutdeck.rlib -L target/debug/deps
	target/aborting_host
