.PHONY: wheel

PLATFORM := manylinux2014_$(shell uname -m).manylinux_2_17_$(shell uname -m)
WHEEL := dist/cutdeck-$(VERSION)-cp310-abi3-$(PLATFORM).whl
PACKAGED_JAR := python/cutdeck/cutdeck-spark.jar

wheel: $(WHEEL) ## Build the Python package, with the Spark plugin inside, in dist/

# Only the module's link differs from `make library`: Zig links it against glibc 2.17, and maturin checks that.
$(WHEEL): $(SPARK_JAR) library
	cp $(SPARK_JAR) $(PACKAGED_JAR)
	trap 'rm $(PACKAGED_JAR)' EXIT; "$$(tools/venv maturin)/bin/maturin" build $(RELEASE_OPTIONS) --out dist \
		--compatibility manylinux2014 -- -C linker="$(CURDIR)/packaging/zig-cc" -C strip=symbols

# The wheel, installed for the tests and benchmarks.
target/python/cutdeck: $(WHEEL)
	rm -rf $(@D)
	python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore --no-deps --target $(@D) $<
