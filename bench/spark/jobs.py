"""Runs whole Spark jobs on the runner's requests. Spark's settings come in PYSPARK_SUBMIT_ARGS."""

import hashlib
import operator
import re
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import SparkSession

NUMBERS = "SELECT id, id % 1000 AS a, id * 7 AS b, id / 4 AS c FROM range(0, 20000000, 1, 8)"
PARTS = "lineitem JOIN partsupp ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey"
TABLES = {
    "numeric-200": f"SELECT /*+ REPARTITION(200, id) */ * FROM ({NUMBERS})",
    "numeric-2000": f"SELECT /*+ REPARTITION(2000, id) */ * FROM ({NUMBERS})",
    "lineitem-200": "SELECT /*+ REPARTITION(200, l_orderkey) */ * FROM lineitem",
    "join": "SELECT sum(l_extendedprice), sum(o_totalprice) FROM lineitem JOIN orders ON l_orderkey = o_orderkey",
    "groupby": "SELECT l_partkey, l_suppkey, sum(l_quantity) FROM lineitem GROUP BY 1, 2",
    "tiny": "SELECT /*+ REPARTITION(200, id) */ * FROM range(0, 1000, 1, 8)",
    "order-by": "SELECT * FROM lineitem ORDER BY l_shipdate, l_partkey",
    "wide-join": f"SELECT * FROM {PARTS}",
    "narrow-join": f"SELECT sum(l_quantity * ps_supplycost) FROM {PARTS}",
    "lag": """SELECT l_suppkey, l_orderkey, datediff(l_shipdate, lag(l_shipdate) OVER shipments) FROM lineitem
        WINDOW shipments AS (PARTITION BY l_suppkey ORDER BY l_shipdate, l_orderkey)""",
    "latest": """SELECT *, rank() OVER newest, sum(l_quantity) OVER newest FROM lineitem
        WINDOW newest AS (PARTITION BY l_partkey, l_suppkey ORDER BY l_shipdate DESC)""",
    "text-lag": """SELECT l_comment, l_orderkey - lag(l_orderkey) OVER (PARTITION BY l_comment ORDER BY l_orderkey)
        FROM lineitem""",
}

# A job takes whether to check, and then returns something that depends on its whole result.
Job = Callable[[bool], object]


def table_job(spark: SparkSession, query: str) -> Job:
    """Writes to the `noop` sink. The result includes the rows' partitions or order, if the query fixes those."""

    def run(checking: bool) -> object:
        table = spark.sql(query)
        if not checking:
            return table.write.format("noop").mode("overwrite").save()
        if keys := re.search(r"ORDER BY ([\w, ]+)$", query):
            hashes = table.coalesce(1).selectExpr(
                f"hash(*) + 1L * hash({keys[1]}, monotonically_increasing_id()) hashed"
            )
        else:
            hashes = table.selectExpr(f"hash(*, {'spark_partition_id()' if 'REPARTITION' in query else 0}) hashed")
        totals = hashes.selectExpr("count(*)", "sum(hashed)")
        result = totals.collect()
        if "Comet" in totals.sparkSession.conf.get("spark.plugins", ""):
            plan = totals._jdf.queryExecution().executedPlan().toString()
            assert re.search(r"Comet\w*Exchange", plan), f"Comet did not take the shuffle:\n{plan}"
        return result

    return run


def python_job(spark: SparkSession) -> Job:
    words = spark.sparkContext.range(2_000_000, numSlices=8).map(lambda n: (n % 50_000, f"w{n}"))
    return lambda _: words.partitionBy(50).map(lambda pair: len(pair[1])).reduce(operator.add)


def find_job(spark: SparkSession, load: dict[str, str]) -> Job:
    name = load["job"]
    for table in Path(load["tables"]).glob("*.parquet"):
        if not spark.catalog.tableExists(table.stem):
            spark.read.parquet(str(table)).createTempView(table.stem)
    # TPC-H runs with Spark's defaults. The other jobs are there to shuffle.
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "10m" if "tpch" in name else "-1")
    if name in TABLES:
        return table_job(spark, TABLES[name])
    if name.startswith("rdd"):
        return lambda _: spark._jvm.cutdeck.bench.RddJob.run(spark.sparkContext._jsc, name)
    if name == "pyspark":
        return python_job(spark)
    query = zipfile.Path(load["queries"], f"tpch/{name.removeprefix('tpch-')}.sql").read_text()
    return lambda _: sorted(map(str, spark.sql(query).collect()))


def shuffle_bytes(spark: SparkSession) -> int:
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(True)
    return sum(executors.apply(index).totalShuffleWrite() for index in range(executors.size()))


def timed(spark: SparkSession, job: Job, checking: bool) -> str:
    before, start = shuffle_bytes(spark), time.perf_counter()
    result = job(checking)
    seconds, stored = time.perf_counter() - start, shuffle_bytes(spark) - before
    # Lets Spark's cleaner remove this run's shuffle now, and not during a timed run.
    spark._jvm.System.gc()
    digest = hashlib.sha256(repr(result).encode()).hexdigest()
    return f"seconds={seconds}\tbytes={stored}\tdigest={digest}"


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    for line in sys.stdin:
        verb, *words = line.rstrip("\n").split("\t")
        if verb == "load":
            job = find_job(spark, dict(word.split("=", 1) for word in words))
        print(timed(spark, job, verb == "check") if verb in ("check", "run") else "", flush=True)
    spark.stop()


main()
