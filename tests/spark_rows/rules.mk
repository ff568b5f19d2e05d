.PHONY: spark-rows

# Regenerates the committed fixtures in tests/data.
spark-rows:
	tools/pyspark 4.3.0 tests/spark_rows/generate.py tests/data
