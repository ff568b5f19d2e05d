"""The work of arrow_harness.py, by `cutdeck.shuffle` with one thread. Usage: ROWS_IN_A_BATCH_THAT_IS_READ [LIBRARY]

pyarrow reads the partitions. With LIBRARY, the loop that reads for the C functions in c/arrow_host.cpp does.
"""

import ctypes as c
import sys
import time
from typing import Any

import cutdeck
import pyarrow as pa
from arrow_harness import Host, Keep, Run, capsule_pointer, serve

LIBRARY = c.CDLL(sys.argv[2]) if sys.argv[2:] else None


def read_in_pyarrow(run: Run, part: Any) -> None:
    for batch in pa.RecordBatchReader.from_stream(part):
        run.counts[part.index] += len(batch)
        run.sum += int(batch[run.key].to_numpy().sum())


def read_in_c(run: Run, part: Any) -> None:
    capsule = part.__arrow_c_stream__()
    stream = c.c_void_p(capsule_pointer(capsule, b"arrow_array_stream"))
    assert LIBRARY and LIBRARY.read_stream(c.byref(run), part.index, stream) == 0


class PackageHost(Host):
    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__(settings)
        self.capsules.clear()
        self.table = pa.Table.from_batches(self.table.to_batches(int(settings["batch"])))

    def shuffle(self, keep: Any) -> dict[str, Any]:
        partitions, read = int(self.settings["partitions"]), read_in_c if LIBRARY else read_in_pyarrow
        run = Run(key=int(self.settings["key"]), keep=Keep(), counts=(c.c_uint64 * partitions)())
        start = time.perf_counter()
        with cutdeck.shuffle(
            self.table,
            self.table.column_names[run.key],
            partitions=partitions,
            directory=self.settings["directory"],
            threads=1,
            batch_rows=int(sys.argv[1]),
            progress=False,
        ) as parts:
            written = time.perf_counter()
            for part in parts:
                read(run, part)
            times = {"seconds": time.perf_counter() - start, "write": written - start}
            for batch in pa.RecordBatchReader.from_stream(parts) if keep else ():
                keep(batch)
            counts = ",".join(map(str, run.counts[:partitions]))
            return times | {"bytes": parts.figures.bytes_written, "sum": run.sum, "counts": counts}

    def check(self, output: str) -> dict[str, object]:
        with pa.ipc.new_stream(output, self.table.schema) as stream:
            return self.shuffle(stream.write)


if __name__ == "__main__":
    serve(PackageHost)
