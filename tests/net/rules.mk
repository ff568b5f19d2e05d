.PHONY: test-s3 lint-s3 soak-tracker

# The default build has no object storage, so the feature gets a run of its own.
test: test-s3
test-s3:
	cargo test --locked --features s3 --test net objects
	cargo build --locked --features s3 --lib
	! nm -D --defined-only target/debug/libcutdeck.so | grep -v ' cutdeck_'

lint: lint-s3
lint-s3:
	cargo clippy --locked --features s3 --lib --test net -- -D warnings

soak: soak-tracker
soak-tracker:
	CUTDECK_TEST_MAPS=100000 cargo test --locked --release --lib tracker::scale -- --nocapture
