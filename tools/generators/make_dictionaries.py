"""Writes the `sweep` suite's tables of dictionaries, as Arrow IPC streams. `tools/dataset` runs this."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

BATCH_ROWS = 8192


def repeated(rows: int, values: int, size: int) -> pa.DictionaryArray:
    """Values of random letters, which a general compressor cannot shorten."""
    random = np.random.default_rng(1)
    letters = random.integers(ord("a"), ord("z") + 1, (values, size), np.uint8)
    entries = pa.array([value.tobytes() for value in letters], pa.string())
    return pa.DictionaryArray.from_arrays(random.integers(0, values, rows, np.int16), entries)


def ordered(rows: int) -> pa.DictionaryArray:
    """As many entries as rows."""
    random = np.random.default_rng(2)
    entries = pa.array([f"part-{number:09}" for number in random.choice(10**9, rows, replace=False)])
    return pa.DictionaryArray.from_arrays(random.permutation(rows).astype(np.int32), entries, ordered=True)


def main(out: Path) -> None:
    columns = {
        "categories": repeated(1_000_000, 2000, 200),
        "documents": repeated(200_000, 100, 16 << 10),
        "ranks": ordered(400_000),
    }
    for name, column in columns.items():
        ids = np.random.default_rng(3).integers(10**9, 10**9 + 50_000_000, len(column))
        table = pa.table({"id": ids, "value": column})
        with pa.ipc.new_stream(str(out / f"{name}.arrows"), table.schema) as stream:
            stream.write_table(table, BATCH_ROWS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
