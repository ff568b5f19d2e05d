.PHONY: wheel

wheels = $(foreach arch,$(1),dist/cutdeck-$(VERSION)-cp310-abi3-manylinux2014_$(arch).manylinux_2_17_$(arch).whl)
WHEEL := $(call wheels,$(HOST_ARCH))
PACKAGED := python/cutdeck/cutdeck-spark.jar python/cutdeck/licenses

wheel: $(call wheels,$(ARCHS)) ## Build the Python package in dist/, with the Spark plugin inside, for this processor or for ARCHS

# Only the module's link differs from `make library`: Zig links it against glibc 2.17, and maturin checks that.
# The lock keeps the wheels of two processors from using the package's folder at once.
wheel_arch = $(strip $(foreach arch,$(ALL_ARCHS),$(findstring $(arch),$@)))
$(call wheels,$(ALL_ARCHS)): $(SPARK_JAR) library
	exec 9<python/Cargo.toml; flock 9; trap 'rm -r $(PACKAGED)' EXIT; \
	cp $(SPARK_JAR) python/cutdeck/cutdeck-spark.jar; cp -r $(dir $(LICENSES)) python/cutdeck; \
	$(call for_arch,$(wheel_arch)) "$$(tools/venv maturin)/bin/maturin" build $(RELEASE_OPTIONS) --out dist \
		--compatibility manylinux2014 -- -C linker="$(CURDIR)/packaging/zig-cc" -C strip=symbols

# The wheel, installed for the tests and benchmarks.
target/python/cutdeck: $(WHEEL)
	rm -rf $(@D)
	python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-deps --target $(@D) $<
