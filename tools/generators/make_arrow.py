"""Writes the benchmarks' tables as Arrow IPC streams. `tools/dataset` runs this."""

import sys

import duckdb
import numpy as np
import pyarrow as pa

BATCH_ROWS = 8192


def main(tpch: str, tpcds: str, out: str) -> None:
    lineitem, random = f"'{tpch}/lineitem.parquet'", np.random.default_rng(1)
    queries = {
        "narrow": f"SELECT l_orderkey, l_partkey, l_quantity, l_extendedprice FROM {lineitem}",
        "wide": f"SELECT * FROM {lineitem} WHERE l_orderkey <= 2000000",
        "text": f"SELECT * FROM '{tpch}/orders.parquet'",
        "tpcds": f"SELECT * REPLACE (ss_item_sk::BIGINT AS ss_item_sk) FROM '{tpcds}/store_sales.parquet'",
        "nested": f"""
            SELECT l_orderkey,
                {{'first': min(l_shipdate), 'last': max(l_receiptdate)}} AS dates,
                list({{'part': l_partkey, 'price': l_extendedprice, 'mode': l_shipmode}}
                    ORDER BY l_linenumber) AS items,
                map(list(l_linenumber ORDER BY l_linenumber), list(l_comment ORDER BY l_linenumber)) AS comments
            FROM {lineitem} WHERE l_orderkey <= 3000000 GROUP BY l_orderkey ORDER BY l_orderkey""",
    }
    for name in [*queries, "random"]:
        if name == "random":
            first, second = random.integers(-(2**63), 2**63, (2, 6_000_000))
            table = pa.table({"a": first, "b": second, "c": random.random(6_000_000)})
        else:
            table = duckdb.sql(queries[name]).to_arrow_table().combine_chunks()
        with pa.ipc.new_stream(f"{out}/{name}.arrows", table.schema) as stream:
            stream.write_table(table, BATCH_ROWS)


if __name__ == "__main__":
    main(*sys.argv[1:])
