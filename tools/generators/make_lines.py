"""Writes a table of each text file's lines, as Parquet and Arrow. `tools/own-text` runs this."""

import sys
from pathlib import Path

import pyarrow as pa

from make_sweep import Maker, save_typed

if __name__ == "__main__":
    out, *files = map(Path, sys.argv[1:])
    for file in files:
        lines = pa.array(file.read_bytes().splitlines(), pa.binary())
        save_typed(pa.table({"id": Maker().ids(len(lines)), "line": lines}), out / file.stem.replace(".", "-"))
