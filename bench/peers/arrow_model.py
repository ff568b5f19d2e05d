"""Checks a shuffle of Arrow batches by any hash of one key column. Usage: INPUT OUTPUT KEY COUNTS RECORDS

OUTPUT holds the partitions of the first RECORDS rows in order, and COUNTS their sizes. It prints the sum of the keys.
"""

import sys

import numpy as np
import pyarrow as pa


def main(input_path: str, output_path: str, key: str, counts: str, records: str) -> None:
    written, read = (pa.ipc.open_stream(pa.memory_map(path)).read_all() for path in (input_path, output_path))
    written = written[: int(records)]
    sizes = np.array(counts.split(","), int)
    keys = written[int(key)].to_numpy()
    # Each key belongs where it was first read. Within a partition, rows keep their order.
    known, first = np.unique(read[int(key)].to_numpy(), return_index=True)
    owners = np.repeat(np.arange(len(sizes), dtype=np.uint16), sizes)[first]
    if not written.combine_chunks().take(np.argsort(owners[np.searchsorted(known, keys)], kind="stable")).equals(read):
        sys.exit("the rows read are not the rows written, by partition")
    print(keys.view(np.uint64).sum())


if __name__ == "__main__":
    main(*sys.argv[1:])
