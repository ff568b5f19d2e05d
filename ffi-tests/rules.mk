# Each C or C++ file here is a host that loads the library with dlopen. `make ffi-NAME` runs one, and
# `make valgrind-NAME` runs a shorter form under valgrind. Those in faults/ get a library with injected faults.
.PHONY: test-ffi test-ffi-library soak-ffi faulty-library

ffi_hosts = $(basename $(patsubst ffi-tests/%,%,$(wildcard ffi-tests/$(1)*.c ffi-tests/$(1)*.cpp)))
FFI_HOSTS := $(call ffi_hosts,)
FFI_FAULT_HOSTS := $(call ffi_hosts,faults/)
FFI_SOAK_HOSTS := $(call ffi_hosts,soak/)
FFI_HEADERS := $(wildcard ffi-tests/*.h ffi-tests/model/*.h include/*)
FFI_FLAGS = $(CFLAGS) $(WARNINGS) -Iinclude -Iffi-tests $< -o $@ -pthread -ldl -lm
VALGRIND := valgrind -q --error-exitcode=1 --leak-check=full --show-leak-kinds=definite,indirect \
	--errors-for-leak-kinds=definite,indirect --fair-sched=yes

target/ffi-tests/%: ffi-tests/%.c $(FFI_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=c99 $(FFI_FLAGS)

target/ffi-tests/%: ffi-tests/%.cpp $(FFI_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(FFI_FLAGS)

# The same build as the Rust tests', so that it costs nothing more.
faulty-library:
	$(CARGO_TEST) --no-run

$(addprefix ffi-,$(FFI_HOSTS) $(FFI_SOAK_HOSTS)): ffi-%: target/ffi-tests/% library
	CUTDECK_LIBRARY=$(LIBRARY) $< $(ONLY)

$(addprefix ffi-,$(FFI_FAULT_HOSTS)): ffi-%: target/ffi-tests/% faulty-library
	CUTDECK_LIBRARY=target/debug/deps/libcutdeck.so $< $(ONLY)

$(addprefix valgrind-,$(FFI_HOSTS)): valgrind-%: target/ffi-tests/% library
	@command -v valgrind >/dev/null || { echo "this test needs valgrind" >&2; exit 1; }
	CUTDECK_LIBRARY=$(LIBRARY) CUTDECK_TEST_SHORT=1 $(VALGRIND) $< $(ONLY)

test-ffi-library: library
	ffi-tests/check_library.sh $(LIBRARY)

test: test-ffi
test-ffi: test-ffi-library $(addprefix ffi-,$(FFI_HOSTS) $(FFI_FAULT_HOSTS)) $(addprefix valgrind-,$(FFI_HOSTS))

soak: soak-ffi
soak-ffi: $(addprefix ffi-,$(FFI_SOAK_HOSTS))

.PHONY: soak-ffi-model
soak: soak-ffi-model
soak-ffi-model: target/ffi-tests/model library
	CUTDECK_LIBRARY=$(LIBRARY) CUTDECK_MODEL_SEEDS=120..2120 $<
