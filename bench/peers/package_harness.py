"""The work of arrow_harness.py, by `cutdeck.shuffle` with one thread. Usage: ROWS_IN_A_BATCH_THAT_IS_READ"""

import sys
import time
from typing import Any

import cutdeck
import pyarrow as pa
from arrow_harness import Host, serve


class PackageHost(Host):
    def shuffle(self, keep: Any) -> dict[str, Any]:
        key, counts, total = int(self.settings["key"]), [], 0
        start = time.perf_counter()
        with cutdeck.shuffle(
            self.table,
            self.table.column_names[key],
            partitions=int(self.settings["partitions"]),
            directory=self.settings["directory"],
            threads=1,
            batch_rows=int(sys.argv[1]),
            progress=False,
        ) as parts:
            written = time.perf_counter()
            for part in parts:
                counts.append(0)
                for batch in pa.RecordBatchReader.from_stream(part):
                    counts[-1] += len(batch)
                    total += int(batch[key].to_numpy().sum())
                    if keep:
                        keep(batch)
            times = {"seconds": time.perf_counter() - start, "write": written - start}
            return times | {"bytes": parts.figures.bytes_written, "sum": total, "counts": ",".join(map(str, counts))}

    def check(self, output: str) -> dict[str, object]:
        with pa.ipc.new_stream(output, self.table.schema) as stream:
            return self.shuffle(stream.write)


if __name__ == "__main__":
    serve(PackageHost)
