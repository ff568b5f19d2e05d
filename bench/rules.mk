.PHONY: bench chart rust-host test-bench lint-bench

SUITE ?= engine
RUNS ?= 5
BENCH_CFLAGS = -std=gnu11 -O2 -g $(WARNINGS) -Iinclude
BENCH_CXXFLAGS = -std=c++17 -O2 -g $(WARNINGS) -Iinclude
BENCH_LINK = -L$(dir $(LIBRARY)) -lcutdeck -Wl,-rpath,'$$ORIGIN/../release'
BENCH_JOB = $(addprefix bench/c/,job.c harness.c table.c tally.c) $(wildcard bench/c/*.h) include/cutdeck.h

bench: ## Race cutdeck and its peers; SUITE, CASES, SYSTEMS and RUNS choose
	@PYTHONPATH=bench python3 -m runner '$(SUITE)' --cases '$(CASES)' --systems '$(SYSTEMS)' --runs '$(RUNS)'

CHART_RESULTS ?= target/bench/sweep.tsv
CHART_CASES ?= rows arrow sort-fixed sum nulls 500-columns nested doubles uuids urls json non-latin 1mb-values

chart: ## Draw docs/speed.svg from the last sweep
	python3 bench/chart.py $(CHART_RESULTS) $(CHART_CASES) > target/speed.svg
	cp target/speed.svg docs/speed.svg

target/bench/host: bench/c/host.c $(BENCH_JOB)
	mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^) -pthread -ldl -lz

target/bench/cpp_host: bench/c/cpp_host.cpp $(BENCH_JOB) include/cutdeck.hpp | library
	mkdir -p $(@D)
	$(CXX) $(BENCH_CXXFLAGS) -c -o $@.o $<
	$(CC) $(BENCH_CFLAGS) -o $@ $@.o $(filter %.c,$^) -pthread -lstdc++ -lz $(BENCH_LINK)

rust-host:
	$(CARGO_RELEASE) -p cutdeck-bench --bin rust-host

target/bench/%_host.so: bench/c/%_host.cpp include/cutdeck.h include/cutdeck.hpp | library
	mkdir -p $(@D)
	$(CXX) $(BENCH_CXXFLAGS) -shared -fPIC -o $@ $< $(BENCH_LINK)

target/bench/three_files target/bench/counter target/bench/net: target/bench/%: \
		bench/c/%.c bench/c/harness.c bench/c/harness.h include/cutdeck.h
	mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^) -pthread -ldl -lz

target/bench/harness.jar: $(wildcard bench/jvm/*.java)
	$(call bench_jar,$$(tools/spark-home 4.3.0)/jars/*)

with-release-build: test-bench
test-bench: library target/bench/host
	MAKEFLAGS= PYTHONPATH=bench python3 -m unittest discover tests/bench_runner

lint: lint-bench
lint-bench: target/bench/arrow_host.so target/bench/sort_host.so target/bench/cpp_host
lint-bench: target/bench/host target/bench/net target/bench/counter target/bench/three_files target/bench/harness.jar
