.PHONY: soak-codec

# The codec's property tests, with fifty times the seeds.
soak: soak-codec
soak-codec:
	CUTDECK_SEEDS=50 $(CARGO_TEST) --lib records::payload
