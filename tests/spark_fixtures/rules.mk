.PHONY: spark-rows

# Regenerates the committed fixtures in tests/spark_fixtures.
spark-rows:
	tools/pyspark 4.3.0 tools/generators/make_fixtures.py tests/spark_fixtures
