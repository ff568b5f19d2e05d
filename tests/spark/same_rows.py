"""Tests that compare cutdeck with stock Spark. They run on every kind of master."""

import os
import zipfile
from collections import Counter

from harness import VERSION, tool
from schemas import FEATURES, TYPES, Schema

SEEDS = int(os.environ.get("SEEDS", "4"))
TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")
# Stock Spark's answers are the same on every master, so they are computed once.
stock_answers = {}


class SameRows:
    def assert_same_shuffle(self, table, partitions, rows):
        """Each partition gets the same bytes and, from Spark 4.1, each map has the same row checksum."""

        def shuffle(mode):
            with mode as made:
                plan = table.repartition(partitions, "id")._jdf.queryExecution()
                placed = self.spark.jvm.cutdeck.test.Jobs.placedRows(plan.toRdd()).splitlines()
            sums = [status.checksumValue() for status in self.spark.statuses(made[0])] if VERSION >= (4, 1) else None
            return placed, sums

        with self.spark.sql_settings({"spark.sql.shuffle.orderIndependentChecksum.enabled": "true"}):
            (ours, our_sums), (stock, stock_sums) = shuffle(self.spark.native()), shuffle(self.spark.stock())
        self.assertEqual(len(stock), rows)
        self.assertTrue(ours == stock, "the rows differ")
        self.assertEqual(our_sums, stock_sums)
        self.assertNotIn(0, stock_sums or [])

    def test_every_type(self):
        with self.spark.sql_settings(FEATURES):
            table = self.session.range(0, 1500, 1, 2).selectExpr("id", *Schema(0).columns(TYPES, depth=0))
            self.assert_same_shuffle(table, 3, 1500)

    def test_random_schemas(self):
        for seed in range(1, SEEDS + 1):
            schema = Schema(f"{self.master} {seed}")
            pick = schema.random.choice
            types, rows = schema.random.sample(TYPES, pick([1, 4, 9])), pick([2, 300, 3000])
            with self.subTest(seed=seed), self.spark.sql_settings(FEATURES):
                table = self.session.range(0, rows, 1, 2).selectExpr("id", *schema.columns(types, depth=2))
                self.assert_same_shuffle(table, pick([1, 2, 7]), rows)

    def test_tpch(self):
        tables = tool("tools/dataset", "tpch-small")
        for name in TABLES:
            self.session.read.parquet(f"{tables}/{name}.parquet").createOrReplaceTempView(name)
        jar = zipfile.Path(tool("tools/maven-jar", "org.apache.spark:spark-sql_2.13:4.3.0:jar:tests"))
        for number in range(1, 23):
            query = (jar / f"tpch/q{number}.sql").read_text()
            with self.subTest(query=number), self.spark.sql_settings({"spark.sql.adaptive.enabled": "true"}):
                if number not in stock_answers:
                    with self.spark.stock():
                        stock_answers[number] = Counter(self.session.sql(query).collect())
                with self.spark.native():
                    self.assertEqual(Counter(self.session.sql(query).collect()), stock_answers[number])
        self.assertGreater(sum(answer.total() for answer in stock_answers.values()), 500)
