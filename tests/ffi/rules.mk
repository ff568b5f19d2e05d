# Each C or C++ file here is a host that loads the library with dlopen. `make ffi-NAME` runs one, and
# `make valgrind-NAME` runs a shorter form under valgrind. Those in faults/ get a library with injected faults.
.PHONY: test-ffi test-ffi-library soak-ffi test-ffi-release test-ffi-faults lint-exports

ffi_hosts = $(basename $(patsubst tests/ffi/%,%,$(wildcard tests/ffi/$(1)*.c tests/ffi/$(1)*.cpp)))
FFI_HOSTS := $(call ffi_hosts,)
FFI_FAULT_HOSTS := $(call ffi_hosts,faults/)
FFI_SOAK_HOSTS := $(call ffi_hosts,soak/)
FFI_HEADERS := $(wildcard tests/ffi/*.h tests/ffi/model/*.h include/*)
FFI_FLAGS = $(CFLAGS) $(WARNINGS) -Iinclude -Itests/ffi $< -o $@ -pthread -ldl -lm
VALGRIND := valgrind -q --error-exitcode=1 --leak-check=full --show-leak-kinds=definite,indirect \
	--errors-for-leak-kinds=definite,indirect --fair-sched=yes

target/ffi/%: tests/ffi/%.c $(FFI_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=c99 $(FFI_FLAGS)

target/ffi/%: tests/ffi/%.cpp $(FFI_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(FFI_FLAGS)

$(addprefix ffi-,$(FFI_HOSTS) $(FFI_SOAK_HOSTS)): ffi-%: target/ffi/% library
	CUTDECK_LIBRARY=$(LIBRARY) $< $(ONLY)

$(addprefix ffi-,$(FFI_FAULT_HOSTS)): ffi-%: target/ffi/% debug-build
	CUTDECK_LIBRARY=target/debug/deps/libcutdeck.so $< $(ONLY)

$(addprefix valgrind-,$(FFI_HOSTS)): valgrind-%: target/ffi/% library
	@command -v valgrind >/dev/null || { echo "this test needs valgrind" >&2; exit 1; }
	CUTDECK_LIBRARY=$(LIBRARY) CUTDECK_TEST_SHORT=1 $(VALGRIND) $< $(ONLY)

lint: lint-exports
lint-exports:
	tools/checks/exports.sh

test-ffi-library: library
	tools/checks/library.sh $(LIBRARY)

test-ffi: test-ffi-release test-ffi-faults ## Run the C and C++ hosts; ffi-NAME runs one, and ONLY=TEST one of its tests

with-release-build: test-ffi-release
test-ffi-release: test-ffi-library $(addprefix ffi-,$(FFI_HOSTS)) $(addprefix valgrind-,$(FFI_HOSTS))

with-debug-build: test-ffi-faults
test-ffi-faults: $(addprefix ffi-,$(FFI_FAULT_HOSTS))

soak: soak-ffi
soak-ffi: $(addprefix ffi-,$(FFI_SOAK_HOSTS))

.PHONY: soak-ffi-model
soak: soak-ffi-model
soak-ffi-model: target/ffi/model library
	CUTDECK_LIBRARY=$(LIBRARY) CUTDECK_MODEL_SEEDS=120..2120 $<

# `make soak-address` and `make soak-thread` run the short forms of the hosts here under a sanitizer, with the
# library instrumented too. HOSTS="model net" picks some.
.PHONY: soak-address soak-thread

soak: soak-address soak-thread
soak-address soak-thread: soak-%:
	tests/ffi/sanitize $* $(or $(HOSTS),$(FFI_HOSTS))
