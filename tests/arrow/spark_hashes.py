"""Has Spark place the rows of FOLDER/rows.parquet by each column, and by all. Usage: FOLDER PARTITIONS"""

import sys

from pyspark.sql import SparkSession

folder, partitions = sys.argv[1:]
builder = SparkSession.builder.master("local[1]").config("spark.sql.legacy.allowHashOnMapType", "true")
rows = builder.getOrCreate().read.parquet(f"{folder}/rows.parquet")
keys = {**{name: name for name in rows.columns}, "all": ", ".join(rows.columns)}
placed = rows.selectExpr(*(f"pmod(hash({key}), {partitions}) `{name}`" for name, key in keys.items()))
placed.write.parquet(f"{folder}/placed")
