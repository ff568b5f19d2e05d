"""Shuffles a table through an Arrow IPC file for each partition, with LZ4, on the runner's requests.

It is given the table in one piece, and so splits it once and writes each dictionary once for a partition.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from arrow_harness import serve

BATCH_ROWS = 8192


class IpcHost:
    def __init__(self, settings: dict[str, str]) -> None:
        self.settings = settings
        self.table = pa.ipc.open_stream(settings["table"]).read_all()[: int(settings["records"])].combine_chunks()

    def shuffle(self, keep: Callable[[pa.RecordBatch], None]) -> dict[str, object]:
        partitions, key = int(self.settings["partitions"]), int(self.settings["key"])
        paths = [Path(self.settings["directory"], f"{partition}.arrows") for partition in range(partitions)]
        start = time.perf_counter()
        ids = (self.table[key].to_numpy() % partitions).astype(np.uint16)
        placed, counts = self.table.take(np.argsort(ids, kind="stable")), np.bincount(ids, minlength=partitions)
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for path, end, count in zip(paths, counts.cumsum(), counts, strict=True):
            with pa.ipc.new_stream(str(path), placed.schema, options=options) as stream:
                stream.write_table(placed[end - count : end], BATCH_ROWS)
        write, total = time.perf_counter() - start, 0
        for path in paths:
            for batch in pa.ipc.open_stream(str(path), options=pa.ipc.IpcReadOptions(use_threads=False)):
                total += int(batch[key].to_numpy().view(np.uint64).sum())
                keep(batch)
        seconds, stored = time.perf_counter() - start, sum(path.stat().st_size for path in paths)
        for path in paths:
            path.unlink()
        sizes = ",".join(map(str, counts))
        return {"seconds": seconds, "write": write, "bytes": stored, "sum": total % 2**64, "counts": sizes}

    def run(self) -> dict[str, object]:
        return self.shuffle(lambda _: None)

    def check(self, output: str) -> dict[str, object]:
        with pa.ipc.new_stream(output, self.table.schema) as stream:
            return self.shuffle(stream.write)


if __name__ == "__main__":
    pa.set_cpu_count(1)
    serve(IpcHost)
