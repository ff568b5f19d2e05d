.PHONY: test-metrics-without-net

test-metrics-without-net:
	$(CARGO_TEST_VARIANT) --no-default-features --test metrics life_cycle
