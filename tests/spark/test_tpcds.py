"""For the soak: TPC-DS at scale 1 gives stock's results, by stock's join strategies."""

import os
import re
import zipfile
from collections import Counter
from pathlib import Path

from harness import DRIVER_SETTINGS, SparkCase, final_plan, tool

DRIVER_SETTINGS["spark.driver.memory"] = "4g"
# QUERIES='q30|q35' runs only those.
QUERIES = re.compile(f"({os.environ.get('QUERIES', '.*')}).sql")
JOINS = re.compile(r"BroadcastHashJoin|ShuffledHashJoin|SortMergeJoin|BroadcastNestedLoopJoin|CartesianProduct")
SETTINGS = {
    "spark.sql.adaptive.enabled": True,
    "spark.sql.shuffle.partitions": 200,
    "spark.sql.autoBroadcastJoinThreshold": "10m",
    "spark.sql.ansi.enabled": False,
}


def rounded(rows):
    """Sums of doubles depend on the order of their terms, on stock Spark too."""
    return [tuple(f"{value:.9g}" if isinstance(value, float) else value for value in row) for row in rows]


class Tpcds(SparkCase):
    settings = SETTINGS

    def answer(self, query):
        frame = self.session.sql(query)
        return rounded(frame.collect()), Counter(JOINS.findall(final_plan(frame)))

    def test_every_query(self):
        for table in Path(tool("tools/dataset", "tpcds")).glob("*.parquet"):
            # The queries use this column's name from before version 2 of the benchmark.
            rows = self.session.read.parquet(str(table)).withColumnRenamed(
                "c_last_review_date_sk", "c_last_review_date"
            )
            rows.createOrReplaceTempView(table.stem)
        folder = zipfile.Path(tool("tools/maven-jar", "org.apache.spark:spark-sql_2.13:4.3.0:jar:tests"), "tpcds/")
        queries = sorted(folder.iterdir(), key=str)
        self.assertEqual(len(queries), 103)
        for query in filter(lambda query: QUERIES.fullmatch(query.name), queries):
            with self.subTest(query.name), self.spark.shuffles() as made:
                ours = self.answer(query.read_text())
                with self.spark.stock():
                    self.assertEqual(ours, self.answer(query.read_text()))
            for shuffle in made:
                self.spark.env.blocks().removeShuffle(shuffle, False)
