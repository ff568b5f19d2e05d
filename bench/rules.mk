.PHONY: bench test-bench lint-bench

SUITE ?= engine
RUNS ?= 5
BENCH_CFLAGS = -std=gnu11 -O2 -g $(WARNINGS) -Iinclude

bench:
	@PYTHONPATH=bench python3 -m runner '$(SUITE)' --cases '$(CASES)' --systems '$(SYSTEMS)' --runs '$(RUNS)'

target/bench/host: $(addprefix bench/c/,host.c harness.c table.c tally.c) $(wildcard bench/c/*.h) include/cutdeck.h
	mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^) -pthread -ldl -lz

target/bench/arrow_host.so: bench/c/arrow_host.cpp include/cutdeck.h include/cutdeck.hpp | library
	mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -g $(WARNINGS) -Iinclude -shared -fPIC -o $@ $< -L$(dir $(LIBRARY)) -lcutdeck -Wl,-rpath,'$$ORIGIN/../release'

target/bench/three_files: bench/c/three_files.c bench/c/harness.c bench/c/harness.h
	mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^)

target/bench/counter: bench/c/counter.c bench/c/harness.c bench/c/harness.h include/cutdeck.h
	mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^) -pthread -ldl

target/bench/net: bench/c/net.c bench/c/harness.c bench/c/harness.h include/cutdeck.h
	mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $(filter %.c,$^) -ldl -lz

target/bench/harness.jar: $(wildcard bench/jvm/*.java)
	rm -rf target/bench/classes
	javac -Xlint:all,-path -Werror -proc:none -cp "$$(tools/spark-home 4.3.0)/jars/*" -d target/bench/classes $^
	jar --create --file $@ -C target/bench/classes .

test: test-bench
test-bench: library target/bench/host
	PYTHONPATH=bench python3 -m unittest discover tests/bench

lint: lint-bench
lint-bench: target/bench/arrow_host.so
lint-bench: target/bench/host target/bench/net target/bench/counter target/bench/three_files target/bench/harness.jar
