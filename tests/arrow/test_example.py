"""examples/repartition.py, run as a user would."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from host import library
from test_placement import ROOT, placed
from test_round_trips import sales


class Example(unittest.TestCase):
    def test_it_repartitions_a_parquet_file(self):
        table = pa.table(sales(30_000))
        with tempfile.TemporaryDirectory() as scratch:
            pq.write_table(table, f"{scratch}/in.parquet", row_group_size=7000)
            command = [sys.executable, ROOT / "examples/repartition.py", "in.parquet", "out", "4", "word"]
            environment = {**os.environ, "LD_LIBRARY_PATH": str(Path(library._name).parent)}
            subprocess.run(command, cwd=scratch, env=environment, check=True)
            parts = [pq.read_table(path).to_pylist() for path in sorted(Path(scratch, "out").iterdir())]
        rows = list(zip(placed(table, [1], 4), table.to_pylist(), strict=True))
        self.assertTrue(parts == [[row for id, row in rows if id == part] for part in range(4)])
