# The metrics system beside real Spark and a real Prometheus server.
.PHONY: test-metrics-peers lint-metrics-peers

target/metrics_peers/demo: tests/metrics_peers/demo.c examples/host.h include/cutdeck.h
	@mkdir -p $(@D)
	$(CC) -std=c99 $(CFLAGS) $(WARNINGS) -Iinclude -Iexamples $< -o $@ -ldl -Wl,-rpath,'$$ORIGIN/../release'

test-metrics-peers: library jars target/metrics_peers/demo
	python3 -m unittest discover tests/metrics_peers

lint: lint-metrics-peers
lint-metrics-peers: target/metrics_peers/demo
	$(JAVAC) -Xlint:all,-path -Werror -cp "$$(tools/spark-home 4.3.0)/jars/*" \
		-d target/metrics_peers tests/metrics_peers/SparkSide.java
