"""Writes the benchmarks' tables as Spark shuffles them. `tools/dataset` runs this."""

import sys
from pathlib import Path

from spark_rows import capturing_session, save_table


def main(tpch: str, tpcds: str, out: str) -> None:
    with capturing_session() as (spark, capture):
        lineitem = spark.read.parquet(f"{tpch}/lineitem.parquet")
        # The key is the first column, but for `tpcds`, where that is a date with nulls.
        tables = {
            "narrow": lineitem.select("l_orderkey", "l_partkey", "l_quantity", "l_extendedprice"),
            "wide": lineitem.where("l_orderkey <= 2000000"),
            "text": spark.read.parquet(f"{tpch}/orders.parquet"),
            "random": spark.range(0, 6_000_000, 1, 1).selectExpr("xxhash64(id, 1) a", "xxhash64(id, 2) b", "rand(3) c"),
            "tpcds": spark.read.parquet(f"{tpcds}/store_sales.parquet"),
            "incompressible": spark.range(0, 400_000, 1, 1).selectExpr(
                "xxhash64(id) id",
                "unhex(concat(" + ", ".join(f"sha2(concat(id, '/{part}'), 512)" for part in range(4)) + ")) noise",
            ),
            "repeated": spark.range(0, 100_000, 1, 1).selectExpr(
                "id % 1000 id", "repeat(concat(sha2(string(id % 1000), 256), ' '), 16) line"
            ),
        }
        for name, table in tables.items():
            save_table(capture, table, "ss_item_sk" if name == "tpcds" else table.columns[0], Path(out, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
