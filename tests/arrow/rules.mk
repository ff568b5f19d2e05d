.PHONY: test-arrow soak-arrow

ARROW_TESTS = CUTDECK_LIBRARY=$(LIBRARY) "$$(tools/venv arrow)/bin/python" -m unittest discover tests/arrow

test-arrow: library ## Check the Arrow layout against pyarrow, Polars and DuckDB
	$(ARROW_TESTS)

soak: soak-arrow
soak-arrow: library
	CUTDECK_SEEDS=3000 $(ARROW_TESTS) -k random
