"""What a new user of the wheel does. It runs in Spark's directory of settings."""

import zipfile
from pathlib import Path

import cutdeck
import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest
from pyspark.sql import SparkSession

assert Path.cwd() in Path(cutdeck.__file__).parents
frame = pd.DataFrame({"customer": [3, 1, 2, 1] * 25, "row": range(100)})

with cutdeck.shuffle(frame, by=["customer"], partitions=4, sort=True, memory="1g") as parts:
    assert sorted(row for part in parts for row in pl.DataFrame(part)["row"]) == list(range(100))
print("ok cutdeck.shuffle")

cutdeck.dask.enable()
firsts = dd.from_pandas(frame, 4).drop_duplicates("customer")
assert "cutdeck" in str(list(firsts.optimize().dask)) and sorted(firsts.compute().row) == [0, 1, 2]
print("ok cutdeck.dask")

for name in ("from-defaults.jar", "from-builder.jar"):
    zipfile.ZipFile(name, "w").close()
Path("spark-defaults.conf").write_text(
    f"spark.jars {Path.cwd()}/from-defaults.jar\nspark.ui.enabled false\nspark.driver.host 127.0.0.1\n"
    "spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n"
)


def check_session(spark, other_jar):
    counts = spark.range(100, numPartitions=2).selectExpr("id % 3 AS key").groupBy("key").count()
    assert sorted(map(tuple, counts.collect())) == [(0, 34), (1, 33), (2, 33)]
    assert spark.conf.get("spark.shuffle.manager").endswith("CutdeckShuffleManager")
    jars = spark._jsc.sc().listJars().mkString(",")
    assert other_jar in jars and "cutdeck-spark.jar" in jars, jars
    assert "libcutdeck_jni" in Path(f"/proc/{spark.sparkContext._gateway.proc.pid}/maps").read_text()
    spark.stop()


check_session(cutdeck.spark.configure(SparkSession.builder.master("local[2]")).getOrCreate(), "from-defaults.jar")
stock = SparkSession.builder.master("local").config("spark.shuffle.manager", "sort").getOrCreate()
with pytest.raises(cutdeck.InvalidStateError, match="already open"):
    cutdeck.spark.configure(SparkSession.builder)
stock.stop()
builder = cutdeck.spark.configure(SparkSession.builder.master("local[2]")).config("spark.jars", "from-builder.jar")
check_session(builder.getOrCreate(), "from-builder.jar")
print("ok cutdeck.spark")
