"""Runs two native shuffles and one that falls back, then waits until the executor has reported them."""

import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
for enabled in ("true", "true", "false"):
    spark.conf.set("spark.cutdeck.enabled", enabled)
    spark.range(0, 10_000, 1, 2).repartition(4, "id").write.format("noop").mode("overwrite").save()

# An executor may be killed before its last report.
records = Path(sys.argv[1], "job.0.executor.shuffleRecordsRead.csv")
for _ in range(1200):
    if records.exists() and records.read_text().count(",30000\n") >= 2:
        break
    time.sleep(0.1)
spark.stop()
