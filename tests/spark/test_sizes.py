"""Spark plans by the sizes that its own writer would have had, so its decisions are stock's."""

import sys
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HOME, Spark, SparkCase, final_plan, tool, total

KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
ADAPTIVE = {"spark.sql.adaptive.enabled": "true"}
LARGE = 1_000_000
NOISE = "sha2(string(id), 256)"
STEADY = "repeat('a', 64)"
# Each has a key, and a value that compresses differently in some partitions or in some part of a map.
SHAPES = {
    "even": ("id", "id % 1000"),
    "a hot partition of noise": ("if(id % 5 < 2, 0, id)", f"if(id % 5 < 2, {NOISE}, {STEADY})"),
    "a hot partition without noise": ("if(id % 5 < 3, 0, id)", f"if(id % 5 < 3, {STEADY}, {NOISE})"),
    "partitions of equal size that differ": ("id % 6", f"if(id % 6 < 2, {NOISE}, {STEADY})"),
    "noise late in each map": ("id % 2", f"if(id % 150000 > 60000, {NOISE}, {STEADY})"),
}


class SameSizes(unittest.TestCase):
    def assert_same_sizes(self, spark, label, shuffle, partitions):
        """The stage is within 15% of stock's, and each large partition within 25%."""
        sizes = []
        for mode in spark.native(), spark.stock():
            with mode as made:
                shuffle()
            sizes.append(spark.planned_sizes(made[-1], partitions))
            spark.env.blocks().removeShuffle(made[-1], True)
        ours, stock = sizes
        stage = sum(ours) / sum(stock) - 1
        worst = max((our / their - 1 for our, their in zip(*sizes, strict=True) if their > LARGE), key=abs, default=0)
        print(f"{label} into {partitions}: stage {stage:+.1%}, worst partition {worst:+.1%}", file=sys.stderr)
        with self.subTest(label, partitions=partitions):
            self.assertEqual([size > 0 for size in ours], [size > 0 for size in stock])
            self.assertLess(abs(stage), 0.15)
            self.assertLess(abs(worst), 0.25)

    def assert_table(self, spark, label, table, partitions):
        def shuffle():
            table.repartition(partitions, table.columns[0])._jdf.queryExecution().toRdd().take(1)

        self.assert_same_sizes(spark, label, shuffle, partitions)

    def assert_pairs(self, spark, label, table, partitions):
        def shuffle():
            spark.jvm.cutdeck.test.Jobs.shufflePairs(table._jdf, partitions)

        self.assert_same_sizes(spark, f"{label} as an RDD", shuffle, partitions)


class Sizes(SameSizes):
    def shape(self, spark, name):
        key, value = SHAPES[name]
        return spark.session.range(0, 300_000, 1, 2).selectExpr(f"{key} key", f"{value} value")

    def test_partitions_that_compress_unlike_the_rest(self):
        with Spark(settings=KRYO) as spark:
            for name in SHAPES:
                self.assert_table(spark, name, self.shape(spark, name), 40)
            hot = self.shape(spark, "a hot partition of noise")
            self.assert_table(spark, "hot", hot, 2500)
            self.assert_pairs(spark, "hot", hot, 10)

    def test_every_codec(self):
        codecs = [{"spark.io.compression.codec": codec} for codec in ("zstd", "snappy", "lzf")]
        for settings in *codecs, {"spark.shuffle.compress": False}, {"spark.cutdeck.codec": "none"}:
            with Spark(settings=KRYO | settings) as spark:
                self.assert_table(spark, str(settings), self.shape(spark, "a hot partition of noise"), 8)
                words = spark.session.range(0, 50_000, 1, 2).selectExpr("id", "md5(string(id % 300))")
                self.assert_pairs(spark, str(settings), words, 3)


class Decisions(SparkCase):
    """Adaptive execution, with thresholds scaled down to these inputs."""

    settings = ADAPTIVE | {
        "spark.sql.shuffle.partitions": 100,
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "512k",
        "spark.sql.adaptive.coalescePartitions.minPartitionSize": "64k",
        "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "1m",
    }

    def rows(self, key="id", count=300_000):
        return self.session.range(0, count, 1, 8).selectExpr(f"{key} key", "id % 1000 a", "id * 7 b", "id / 4 c")

    def both_ways(self, run):
        results = []
        for mode in self.spark.native(), self.spark.stock():
            with mode:
                results.append(run())
        return results

    def planned(self, frame):
        """The final plan, and the number of tasks that read it."""
        tasks = frame._jdf.queryExecution().toRdd().getNumPartitions()
        return final_plan(frame), tasks

    def test_a_skewed_join_is_split_as_on_stock(self):
        (plan, tasks), (_, stock_tasks) = self.both_ways(
            lambda: self.planned(self.rows("if(id % 5 < 3, 0, id)").join(self.rows(count=1000), "key"))
        )
        self.assertIn("skew=true", plan)
        self.assertAlmostEqual(tasks, stock_tasks, delta=stock_tasks / 4)

    def test_a_side_too_large_for_a_hash_join_stays_too_large(self):
        # Spark stores over 1 MiB for each of the eight partitions, and cutdeck less.
        limits = ("maxShuffledHashJoinLocalMapThreshold", "advisoryPartitionSizeInBytes")
        settings = {f"spark.sql.adaptive.{limit}": "1m" for limit in limits} | {"spark.sql.shuffle.partitions": "4"}
        with self.spark.sql_settings(settings):
            for plan, _ in self.both_ways(lambda: self.planned(self.rows().join(self.rows(), "key"))):
                self.assertIn("SortMergeJoin", plan)
        written = [task for task in self.spark.tasks() if task["isMap"]][:16]
        self.assertLess(total(written, "bytesWritten"), 8 << 20)

    def test_a_rebalanced_write_has_stocks_number_of_files(self):
        def write():
            with TemporaryDirectory() as folder:
                self.rows().hint("rebalance").write.parquet(folder, mode="overwrite")
                return len(list(Path(folder).glob("*.parquet")))

        files, stock_files = self.both_ways(write)
        self.assertGreater(stock_files, 8)
        self.assertAlmostEqual(files, stock_files, delta=stock_files / 4)


class ManyInputs(SameSizes):
    """For the soak: the sweep's tables, TPC-H and TPC-DS, and real text from Spark's own release."""

    def tables(self, session):
        for path in sorted(Path(tool("tools/dataset", "sweep-source")).glob("*.parquet")):
            yield path.stem, session.read.parquet(str(path))
        yield "orders", session.read.parquet(f"{tool('tools/dataset', 'tpch')}/orders.parquet")
        yield "web_sales", session.read.parquet(f"{tool('tools/dataset', 'tpcds')}/web_sales.parquet")
        reader = session.read.option("recursiveFileLookup", True).option("pathGlobFilter", "*.py")
        lines = reader.text([f"{HOME}/python/", sys.prefix])
        yield "source lines by content", lines
        yield "source lines by file", lines.selectExpr("input_file_name() file", "value")

    def test_each_input_under_lz4_and_zstd(self):
        for codec in "lz4", "zstd":
            with Spark(settings=KRYO | {"spark.io.compression.codec": codec}) as spark:
                for name, table in self.tables(spark.session):
                    for partitions in 8, 200, 2500:
                        self.assert_table(spark, f"{name}, {codec},", table, partitions)
                    if name in ("urls", "orders", "source lines by file"):
                        self.assert_pairs(spark, f"{name}, {codec},", table, 8)
