"""Real Delta Lake and Iceberg: the same rows as under stock Spark, in about as many files."""

import sys
from functools import partial

from harness import DRIVER_JARS, HOME, VERSION, SparkCase, tool
from pyspark.sql.functions import count
from pyspark.sql.functions import sum as sum_of

ARTIFACTS = {
    (3, 5): (
        "io.delta:delta-spark_2.12:3.3.2",
        "io.delta:delta-storage:3.3.2",
        "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
    ),
    (4, 1): (
        "io.delta:delta-spark_4.1_2.13:4.4.1",
        *(f"io.delta:delta-{part}:4.4.1" for part in ("storage", "kernel-api", "kernel-defaults")),
        "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    ),
}
DRIVER_JARS += [tool("tools/maven-jar", artifact) for artifact in ARTIFACTS[VERSION]]
EXTENSIONS = "io.delta.sql.DeltaSparkSessionExtension,org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
ROWS = "SELECT id, int(id % 3) part, id % 1000 a, id * 7 b, md5(string(id % 5000)) text FROM range({}, {}, 1, 4)"
MERGE = "MERGE INTO {} t USING ({}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET a = -1 WHEN NOT MATCHED THEN INSERT *"
SETTINGS = {
    "spark.sql.extensions": EXTENSIONS,
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.ice.type": "hadoop",
    "spark.sql.catalog.ice.warehouse": HOME / "iceberg",
    "spark.sql.warehouse.dir": HOME / "warehouse",
    "spark.sql.adaptive.enabled": True,
    "spark.sql.shuffle.partitions": 16,
    # File sizes, scaled down to these tables.
    "spark.sql.adaptive.coalescePartitions.minPartitionSize": "64k",
    "spark.sql.iceberg.advisory-partition-size": 500_000,
    "spark.databricks.delta.optimizeWrite.binSize": "1m",
    "spark.databricks.delta.snapshotPartitions": 2,
}


class Lakehouse(SparkCase):
    settings = SETTINGS

    def state(self, table):
        """The rows' count and digest, and the number of files."""
        rows = self.session.table(table).selectExpr("input_file_name() file", "hash(*) hashed")
        files = rows.groupBy("file").agg(count("*").alias("rows"), sum_of("hashed").alias("digest")).collect()
        return (sum(file.rows for file in files), sum(file.digest for file in files)), len(files)

    def assert_steps(self, table, steps):
        """Each step runs on one table with cutdeck on, and on its twin with cutdeck off."""
        taken = self.spark.plugin.counts().taken()
        for step, rows in steps:
            step(f"{table}_ours")
            self.assertGreater(self.spark.plugin.counts().taken(), taken)
            with self.spark.stock():
                step(f"{table}_stock")
                ours, our_files = self.state(f"{table}_ours")
                stock, stock_files = self.state(f"{table}_stock")
            print(f"{table}: {our_files} files, and {stock_files} on stock", file=sys.stderr)
            self.assertEqual((ours, ours[0]), (stock, rows))
            self.assertAlmostEqual(our_files, stock_files, delta=stock_files / 4)

    def statement(self, text, *arguments):
        return lambda table: self.session.sql(text.format(table, *arguments)).collect()

    def test_delta(self):
        def write(optimized, table):
            # The rows come through a shuffle that is the query's own.
            rows = self.session.sql(ROWS.format(0, 100_000)).repartition(4, "id")
            before = self.spark.fallen_back("DIRECT_READER")
            writer = rows.write.format("delta").partitionBy("part").option("optimizeWrite", optimized)
            writer.mode("append").saveAsTable(table)
            self.assertEqual(self.spark.fallen_back("DIRECT_READER") - before, optimized and "ours" in table)

        optimize = "ALTER TABLE {} SET TBLPROPERTIES (delta.autoOptimize.optimizeWrite = true)"
        steps = [
            (partial(write, False), 100_000),
            (partial(write, True), 200_000),
            (self.statement(optimize), 200_000),
            (self.statement("INSERT INTO {} {}", ROWS.format(100_000, 150_000)), 250_000),
            (self.statement(MERGE, ROWS.format(140_000, 160_000)), 260_000),
            (self.statement("OPTIMIZE {} ZORDER BY (a)"), 260_000),
        ]
        self.assert_steps("delta", steps)

    def test_iceberg(self):
        compact = "CALL ice.system.rewrite_data_files('{}', 'sort', 'a', map('rewrite-all', 'true'))"
        steps = [
            (
                self.statement("CREATE TABLE {} USING iceberg PARTITIONED BY (part) AS {}", ROWS.format(0, 200_000)),
                200_000,
            ),
            (self.statement("INSERT INTO {} {}", ROWS.format(200_000, 250_000)), 250_000),
            (self.statement(MERGE, ROWS.format(240_000, 260_000)), 260_000),
            (self.statement(compact), 260_000),
        ]
        self.assert_steps("ice.db.rows", steps)
