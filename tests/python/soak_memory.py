"""Shuffles a table four times the workers' memory, and fails if one pauses or is killed. Usage: PARQUET_FILE"""

import sys

import cutdeck
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from frames import loopback_client

WORKERS, LIMIT = 2, 600 * 2**20


def main(path):
    def read(at):
        file = pq.ParquetFile(path)
        # Dask cannot handle string views.
        types = [(each.name, pa.string() if each.type == pa.string_view() else each.type) for each in file.schema_arrow]
        return (
            file.read_row_group(at % file.num_row_groups).cast(pa.schema(types)).to_pandas(types_mapper=pd.ArrowDtype)
        )

    def peak():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

    first = read(0)
    count = 4 * WORKERS * LIMIT // int(first.memory_usage().sum() * 0.95) + 1
    groups = pq.read_metadata(path)
    rows = sum(groups.row_group(at % groups.num_row_groups).num_rows for at in range(count))
    with cutdeck.dask.enable(), loopback_client(WORKERS, memory_limit=LIMIT) as client:
        before = set(client.nthreads())
        shuffled = dd.from_map(read, range(count), meta=first[:0]).shuffle("l_partkey")
        sizes = shuffled.map_partitions(
            lambda part: pd.DataFrame({"rows": [len(part)], "bytes": part.memory_usage().sum()})
        )
        total = sizes.compute().sum()
        events = [event for worker in before for _, event in client.get_events(worker)]
        assert set(client.nthreads()) == before, "a worker was killed"
        assert not [event for event in events if "paused" in str(event)], "a worker paused"
        peaks = [f"{size / 2**20:.0f}" for size in client.run(peak).values()]
    assert total["rows"] == rows and total["bytes"] >= 4 * WORKERS * LIMIT, total
    print(f"{total['bytes'] / 2**20:,.0f} MiB in {count} partitions; workers of {LIMIT >> 20} MiB peaked at", *peaks)


if __name__ == "__main__":
    main(sys.argv[1])
