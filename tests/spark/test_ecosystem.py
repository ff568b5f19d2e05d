"""The parts of Spark that shuffle in ways of their own give stock's results."""

import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HOME, VERSION, Spark, SparkCase, final_plan, numbers
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.recommendation import ALS
from pyspark.ml.regression import DecisionTreeRegressor

SETTINGS = {
    "spark.sql.warehouse.dir": HOME / "warehouse",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
}


class Ecosystem(SparkCase):
    settings = SETTINGS

    def assert_same(self, run):
        taken = self.spark.plugin.counts().taken()
        ours = run("ours")
        self.assertGreater(self.spark.plugin.counts().taken(), taken)
        with self.spark.stock():
            self.assertEqual(ours, run("stock"))
        return ours

    def test_structured_streaming_keeps_its_state_across_a_restart_and_the_off_switch(self):
        folder = Path(self.enterContext(TemporaryDirectory()))
        counts = {}

        def run_batch():
            numbers(self.session, 1000).write.parquet(str(folder / "in"), mode="append")
            stream = self.session.readStream.schema("id long").parquet(str(folder / "in"))
            writer = stream.selectExpr("id % 10 key").groupBy("key").count().writeStream.outputMode("complete")
            writer = writer.foreachBatch(lambda batch, _: counts.update(batch.collect()))
            writer.option("checkpointLocation", str(folder / "state")).trigger(
                availableNow=True
            ).start().awaitTermination()

        for batches, mode in enumerate((self.spark.native(), self.spark.stock(), self.spark.native()), 1):
            with mode:
                run_batch()
            self.assertEqual(counts, dict.fromkeys(range(10), 100 * batches))

    def test_pandas_udfs(self):
        def run(_):
            rows = numbers(self.session, 20_000).selectExpr("id % 50 key", "*")
            best = rows.groupBy("key").applyInPandas(lambda group: group.sort_values("text").head(2), rows.schema)
            both = rows.groupBy("key").cogroup(best.toDF("key", "a", "b").groupBy("key"))
            return sorted(both.applyInPandas(lambda left, right: left[left.id.isin(right.a)], rows.schema).collect())

        self.assertEqual(len(self.assert_same(run)), 100)

    def test_bucketing(self):
        def run(table):
            rows = numbers(self.session, 20_000)
            rows.repartition(4, "id").write.bucketBy(4, "id").sortBy("text").saveAsTable(table)
            stored = self.session.table(table)
            files = sorted(self.session.read.parquet(path).collect() for path in stored.inputFiles())
            joined = stored.join(rows, "id")
            result = sorted(joined.collect())
            self.assertEqual(final_plan(joined).count("Exchange"), 1)
            return files, result

        files, joined = self.assert_same(run)
        self.assertEqual((len(files), len(joined)), (4, 20_000))

    def test_mllib(self):
        def run(_):
            columns = "int(id % 40) user", "int(id % 37) item", "float(id % 5) rating"
            rows = self.session.range(0, 1400, 1, 2).selectExpr(*columns)
            factors = ALS(rank=2, maxIter=2, numUserBlocks=2, numItemBlocks=2, seed=1).fit(rows).userFactors.collect()
            points = VectorAssembler(inputCols=["user", "item"], outputCol="features").transform(rows)
            tree = DecisionTreeRegressor(labelCol="rating", maxDepth=3, seed=1).fit(points)
            return sorted(factors), tree.toDebugString.splitlines()[1:]

        self.assertEqual(len(self.assert_same(run)[0]), 40)


@unittest.skipIf(VERSION < (4, 0), "Spark 3.5 comes without the Connect server")
class Connect(unittest.TestCase):
    def test_a_client_session_shuffles_through_cutdeck_until_it_turns_it_off(self):
        from pyspark.sql.connect.session import SparkSession

        server = {"spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin"}
        server |= {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": 0}
        with Spark(settings=server) as spark:
            service = getattr(spark.jvm.org.apache.spark.sql.connect.service, "SparkConnectService$")
            port = getattr(service, "MODULE$").localPort()
            client = SparkSession(f"sc://127.0.0.1:{port}")
            query = "SELECT id % 10 key, count(*) FROM range(0, 1000, 1, 2) GROUP BY 1 SORT BY 1"
            try:
                for enabled, taken in ("true", 1), ("false", 1), ("true", 2):
                    client.conf.set("spark.cutdeck.enabled", enabled)
                    self.assertEqual(dict(client.sql(query).collect()), dict.fromkeys(range(10), 100))
                    self.assertEqual(spark.plugin.counts().taken(), taken)
            finally:
                client.stop()
