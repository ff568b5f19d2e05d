.PHONY: test-s3 soak-tracker soak-fetch

# The default build has no object storage, so the feature gets a run of its own.
test-s3:
	$(CARGO_TEST_VARIANT) --features s3 --lib --test net objects
	tools/checks/library.sh target/debug/deps/libcutdeck.so

soak: soak-tracker
soak-tracker:
	CUTDECK_TEST_MAPS=100000 cargo test --locked --release --lib tracker::scale -- --nocapture

soak: soak-fetch
soak-fetch:
	CUTDECK_TEST_BLOCK_MIB=4200 $(CARGO_TEST) --test net a_block_of_any_size
