.PHONY: demo test-examples test-rust-example

EXAMPLES := $(patsubst examples/%.c,target/examples/%,$(wildcard examples/*.c))
INPUT ?= $(shell find README.md docs src include examples -type f | sort)

target/examples/%: examples/%.c $(wildcard examples/*.h) include/cutdeck.h
	@mkdir -p $(@D)
	$(CC) -std=c99 $(CFLAGS) $(WARNINGS) -Iinclude $< -o $@ -pthread -ldl -Wl,-rpath,'$$ORIGIN/../release'

demo: library target/examples/wordcount ## Count words from a C host; INPUT and OUT name files
	@target/examples/wordcount $(if $(OUT),-o "$(OUT)") $(INPUT)

with-release-build: test-examples

test-examples: library $(EXAMPLES)
	examples/test.sh
	examples/test_cluster.sh

with-debug-build: test-rust-example
test-rust-example: debug-build
	. tests/install/common.sh && counts Rust target/debug/examples/hello
