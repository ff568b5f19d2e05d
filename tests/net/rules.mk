.PHONY: test-s3 lint-s3 soak-tracker soak-fetch

# The default build has no object storage, so the feature gets a run of its own.
test: test-s3
test-s3:
	cargo test --locked --features s3 --lib --test net objects
	tools/checks/library.sh target/debug/deps/libcutdeck.so

lint: lint-s3
lint-s3:
	cargo clippy --locked --features s3 --lib --test net -- -D warnings

soak: soak-tracker
soak-tracker:
	CUTDECK_TEST_MAPS=100000 cargo test --locked --release --lib tracker::scale -- --nocapture

soak: soak-fetch
soak-fetch:
	CUTDECK_TEST_BLOCK_MIB=4200 $(CARGO_TEST) --test net a_block_of_any_size
