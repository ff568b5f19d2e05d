"""Runs one shuffle-bound job with Spark's own shuffle and with cutdeck, and prints time and bytes."""

import time

from pyspark.sql import SparkSession

ROWS = 10_000_000
ROUNDS = 3


def shuffle_bytes(spark: SparkSession) -> int:
    """The bytes that shuffles have written so far, as the web UI counts them."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return int(context.statusStore().executorSummary("driver").totalShuffleWrite())


def run(spark: SparkSession, cutdeck: bool) -> tuple[float, int, object]:
    """Returns the job's seconds, its shuffle bytes and its result."""
    spark.conf.set("spark.cutdeck.enabled", cutdeck)
    before, start = shuffle_bytes(spark), time.perf_counter()
    sales = spark.range(ROWS).selectExpr("id", "id % 1000 AS shop", "hash(id) % 10000 AS cents")
    result = sales.repartition(200, "id").selectExpr("sum(id + shop * cents)").first()
    return time.perf_counter() - start, shuffle_bytes(spark) - before, result


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    spark.sparkContext.setLogLevel("WARN")
    rounds = [(run(spark, cutdeck=False), run(spark, cutdeck=True)) for _ in range(ROUNDS)]
    if len({result for both in rounds for _, _, result in both}) != 1:
        raise SystemExit(f"the results differ: {rounds}")
    print(f"{ROWS:,} rows into 200 partitions, best of {ROUNDS}, same result")
    for name, runs in zip(("Spark", "cutdeck"), zip(*rounds, strict=True), strict=True):
        seconds, size, _ = min(runs)
        print(f"{name:<8}{seconds:6.2f} s{size / 1e6:8.1f} MB")


if __name__ == "__main__":
    main()
