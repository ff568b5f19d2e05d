.PHONY: test-arrow lint-arrow soak-arrow

ARROW_TESTS = CUTDECK_LIBRARY=$(LIBRARY) "$$(tools/venv arrow)/bin/python" -m unittest discover tests/arrow
ARROW_PYTHON = examples/repartition.py tests/arrow/spark_hashes.py

test: test-arrow
test-arrow: library
	$(ARROW_TESTS)

soak: soak-arrow
soak-arrow: library
	CUTDECK_SEEDS=3000 $(ARROW_TESTS) -k random

lint: lint-arrow
lint-arrow:
	cargo clippy --locked --no-default-features -- -D warnings
	bin=$$(tools/venv lint)/bin && "$$bin/ruff" check examples tests/arrow && \
		"$$bin/ruff" format --check examples tests/arrow && "$$bin/mypy" $(ARROW_PYTHON)
