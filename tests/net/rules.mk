.PHONY: test-optional-features soak-tracker soak-fetch

# The default build has no object storage, no RecordBatch and none of src/sys/portable, so they share a run of their own.
test-optional-features: export CUTDECK_PORTABLE := 1
test-optional-features:
	$(CARGO_TEST_VARIANT) --features $(OPTIONAL_FEATURES) --lib --test net -- objects record_batch sys:: recycler:: store:: fetch::
	$(CARGO_TEST_VARIANT) --features $(OPTIONAL_FEATURES) --doc record_batch
	tools/checks/library.sh target/debug/deps/libcutdeck.so

soak: soak-tracker
soak-tracker:
	CUTDECK_TEST_MAPS=100000 cargo test --locked --release --lib tracker::scale -- --nocapture

soak: soak-fetch
soak-fetch:
	CUTDECK_TEST_BLOCK_MIB=4200 $(CARGO_TEST) --test net a_block_of_any_size
