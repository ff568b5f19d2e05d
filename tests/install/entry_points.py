"""What a new user of the wheel does. Usage: SPARK_MASTER, in Spark's directory of settings."""

import sys
import zipfile
from pathlib import Path

import cutdeck
import dask.dataframe as dd
import pandas as pd
import polars as pl
import psutil
import pytest
from pyspark.sql import SparkSession

MASTER = sys.argv[1]
assert Path.cwd() in Path(cutdeck.__file__).parents
frame = pd.DataFrame({"customer": [3, 1, 2, 1] * 25, "row": range(100)})

with cutdeck.shuffle(frame, by=["customer"], partitions=4, sort=True, memory="1g") as parts:
    assert sorted(row for part in parts for row in pl.DataFrame(part)["row"]) == list(range(100))
print("ok cutdeck.shuffle")

cutdeck.dask.enable()
firsts = dd.from_pandas(frame, 4).drop_duplicates("customer")
assert "cutdeck" in str(list(firsts.optimize().dask)) and sorted(firsts.compute().row) == [0, 1, 2]
print("ok cutdeck.dask")

zipfile.ZipFile("from-builder.jar", "w").close()
SHORT_LIVED = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
Path("spark-defaults.conf").write_text(
    f"spark.jars {Path.cwd()}/from-defaults.jar\nspark.sql.extensions UserExtension\n"
    "spark.ui.enabled false\nspark.driver.host 127.0.0.1\n"
    f"spark.driver.extraJavaOptions {SHORT_LIVED}\nspark.executor.extraJavaOptions {SHORT_LIVED}\n"
)


def check_session(spark, other_jar):
    counts = spark.range(100, numPartitions=2).selectExpr("id % 3 AS key").groupBy("key").count().sort("key")
    assert list(map(tuple, counts.collect())) == [(0, 34), (1, 33), (2, 33)]
    assert spark.conf.get("spark.shuffle.manager").endswith("CutdeckShuffleManager")
    assert "CutdeckSort" in counts._jdf.queryExecution().executedPlan().toString()
    assert spark._jvm.System.clearProperty("user.extension") == "applied"
    jars = spark._jsc.sc().listJars().mkString(",")
    assert other_jar in jars and "cutdeck-spark.jar" in jars, jars
    driver = psutil.Process(spark.sparkContext._gateway.proc.pid)
    executors = [each for each in driver.children() if "--executor-id" in (each.as_dict(["cmdline"])["cmdline"] or [])]
    assert bool(executors) == ("cluster" in MASTER)
    for process in (driver, *executors):
        assert "libcutdeck_jni" in Path(f"/proc/{process.pid}/maps").read_text()
    spark.stop()


with pytest.MonkeyPatch.context() as patch, pytest.raises(cutdeck.UnsupportedError, match="Spark Connect"):
    patch.setenv("SPARK_REMOTE", "local")
    cutdeck.spark.configure(SparkSession.builder)
check_session(cutdeck.spark.configure(SparkSession.builder.master(MASTER)).getOrCreate(), "from-defaults.jar")
stock = SparkSession.builder.master("local").getOrCreate()
with pytest.raises(cutdeck.InvalidStateError, match="already open"):
    cutdeck.spark.configure(SparkSession.builder)
stock.stop()
stock._jvm.System.clearProperty("user.extension")
builder = cutdeck.spark.configure(SparkSession.builder.master(MASTER)).config("spark.jars", "from-builder.jar")
check_session(builder.getOrCreate(), "from-builder.jar")
print("ok cutdeck.spark")
