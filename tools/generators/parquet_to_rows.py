"""Replaces each Parquet file of a folder by the rows that Spark shuffles for it. `tools/dataset` runs this."""

import sys
from pathlib import Path

from spark_rows import capturing_session, save_table

if __name__ == "__main__":
    with capturing_session() as (spark, capture):
        for path in Path(sys.argv[1]).glob("*.parquet"):
            table = spark.read.parquet(str(path))
            save_table(capture, table, table.columns[0], path)
            path.unlink()
