.PHONY: test-metrics-without-net

test: test-metrics-without-net
test-metrics-without-net:
	cargo test --locked --no-default-features --test metrics life_cycle
