"""Sorts a table of fixed-width keys and values with DuckDB, on the runner's requests.

The input is an Arrow table, which does not count against DuckDB's memory limit, and the output is
streamed as Arrow batches. A partition is an equal range of the key's first byte.
"""

import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_RECORDS = 2**16


def as_column(items: NDArray[np.uint8]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(items))
    return pa.Array.from_buffers(pa.binary(items.shape[1]), len(items), [None, buffer])


def as_matrix(column: pa.Array, width: int) -> NDArray[np.uint8]:
    return np.frombuffer(column.buffers()[2], np.uint8, len(column) * width).reshape(-1, width)


class Sorter:
    def __init__(self, settings: dict[str, str]) -> None:
        self.key, self.value = int(settings["key"]), int(settings["value"])
        self.partitions = int(settings["partitions"])
        self.directory = Path(settings["directory"])
        rows = np.memmap(settings["table"] + ".rows", np.uint8, "r")
        records = rows.reshape(-1, 4 + self.key + self.value)[: int(settings["records"]), 4:]
        self.input = pa.table({"key": as_column(records[:, : self.key]), "value": as_column(records[:, self.key :])})
        self.database = duckdb.connect(
            config={
                "threads": settings["threads"],
                "memory_limit": settings["memory"] + "B",
                "temp_directory": settings["directory"],
            }
        )
        # Each batch is one unit of work for DuckDB's threads.
        self.database.register("input", pa.Table.from_batches(self.input.to_batches(BATCH_RECORDS)))

    def sort(self, *, checking: bool) -> dict[str, object]:
        counts = np.zeros(self.partitions, int)
        digests = [0] * self.partitions
        total, descents, last_key = 0, 0, b""
        start = time.perf_counter()
        query = self.database.sql("SELECT key, value FROM input ORDER BY key")
        for batch in query.to_arrow_reader(BATCH_RECORDS):
            if not counts.any():
                written, stored = time.perf_counter(), self.spilled_bytes()
            partitions = as_matrix(batch["key"], self.key)[:, 0].astype(int) * self.partitions // 256
            counts += np.bincount(partitions, minlength=self.partitions)
            total += int(as_matrix(batch["value"], self.value)[:, -8:].view("<u8").sum())
            if checking:
                for key, value in zip(*batch.to_pydict().values(), strict=True):
                    digests[key[0] * self.partitions // 256] += zlib.crc32(key + value)
                    descents += key < last_key
                    last_key = key
        return {
            "seconds": time.perf_counter() - start,
            "write": written - start,
            "bytes": stored,
            "sum": total % 2**64,
            "descents": descents,
            "counts": ",".join(map(str, counts)),
            "digests": ",".join(map(str, digests)),
        }

    def spilled_bytes(self) -> int:
        size = 0
        for file in self.directory.iterdir():
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return size


def main() -> None:
    for line in sys.stdin:
        verb, *words = line.rstrip("\n").split("\t")
        if verb == "load":
            sorter = Sorter(dict(word.split("=", 1) for word in words))
            reply: dict[str, object] = {"input": sorter.input.nbytes}
        else:
            reply = sorter.sort(checking=verb == "check")
        print(*(f"{key}={value}" for key, value in reply.items()), sep="\t", flush=True)


if __name__ == "__main__":
    main()
