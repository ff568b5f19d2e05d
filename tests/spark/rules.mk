# The plugin inside real Spark. `tests/spark/run 4.3.0 test_local.Adaptive` runs one class.
.PHONY: test-spark test-spark-newest test-spark-oldest soak-spark-plugin lint-spark

SPARK_HELPERS := target/spark-tests/helpers.jar

$(SPARK_HELPERS): $(wildcard tests/spark/jvm/*.java) | jars
	$(call bench_jar,$$(tools/spark-home 3.5.10)/jars/*:$(SPARK_JAR))

test-spark: test-spark-newest test-spark-oldest ## Run the plugin inside Spark 4.3 and 3.5

test-spark-newest: jars $(SPARK_HELPERS)
	tests/spark/run 4.3.0 test_local test_sort test_settings test_sizes.Sizes test_sizes.Decisions test_ecosystem \
		test_failures.Damage test_cluster.Results

test-spark-oldest: jars $(SPARK_HELPERS)
	tests/spark/run 3.5.10 test_local test_sort.Sorts test_lakehouse test_failures.Damage \
		test_cluster.Deployments.test_authentication_and_encryption_with_the_jar_in_two_class_loaders

soak: soak-spark-plugin
soak-spark-plugin: jars $(SPARK_HELPERS)
	for version in 3.5.10 4.0.5 4.1.4 4.2.1 4.3.0; do \
		SEEDS=40 tests/spark/run $$version test_local test_sort test_settings test_sizes.Sizes test_sizes.Decisions \
			test_ecosystem test_failures test_cluster test_submit; done
	EXITS=50 tests/spark/run 4.3.0 test_submit
	tests/spark/run 4.3.0 test_sizes.ManyInputs test_tpcds
	tests/spark/run 4.1.4 test_lakehouse
	tests/spark/run 3.5.0 spark_suites test_failures.DamageUnderEncryption
	tests/spark/run 4.1.1 spark_suites.SparkSuites.test_adaptive_query_exec_suite

lint: lint-spark
lint-spark: $(SPARK_HELPERS)
