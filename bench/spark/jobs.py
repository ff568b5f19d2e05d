"""Runs whole Spark jobs on the runner's requests. Spark's settings come in PYSPARK_SUBMIT_ARGS."""

import hashlib
import operator
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

NUMBERS = "SELECT id, id % 1000 AS a, id * 7 AS b, id / 4 AS c FROM range(0, 20000000, 1, 8)"
TABLES = {
    "numeric-200": f"SELECT /*+ REPARTITION(200, id) */ * FROM ({NUMBERS})",
    "numeric-2000": f"SELECT /*+ REPARTITION(2000, id) */ * FROM ({NUMBERS})",
    "lineitem-200": "SELECT /*+ REPARTITION(200, l_orderkey) */ * FROM lineitem",
    "join": "SELECT sum(l_extendedprice), sum(o_totalprice) FROM lineitem JOIN orders ON l_orderkey = o_orderkey",
    "groupby": "SELECT l_partkey, l_suppkey, sum(l_quantity) FROM lineitem GROUP BY 1, 2",
    "tiny": "SELECT /*+ REPARTITION(200, id) */ * FROM range(0, 1000, 1, 8)",
}

# A job takes whether to check, and then returns something that depends on its whole result.
Job = Callable[[bool], object]


def table_job(table: Callable[[], DataFrame], placed: bool) -> Job:
    """Writes to the `noop` sink. If rows are `placed`, their partitions are part of the result."""

    def run(checking: bool) -> object:
        if not checking:
            return table().write.format("noop").mode("overwrite").save()
        partition = "spark_partition_id()" if placed else "0"
        hashes = table().selectExpr(f"hash(*, {partition}) AS hashed")
        totals = hashes.selectExpr("count(*)", "sum(hashed)")
        result = totals.collect()
        if "Comet" in totals.sparkSession.conf.get("spark.plugins", ""):
            plan = totals._jdf.queryExecution().executedPlan().toString()
            assert "CometColumnarExchange" in plan, f"Comet did not take the shuffle:\n{plan}"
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
        return table_job(lambda: spark.sql(TABLES[name]), "REPARTITION" in TABLES[name])
    if name == "rdd":
        return lambda _: spark._jvm.cutdeck.bench.RddJob.run(spark.sparkContext._jsc)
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
