"""Sorts columns of a Parquet file, on the runner's requests. Usage: duckdb|FUNCTION LIBRARY, of c/sort_host.cpp

The column `zero` is a constant. Each reply has the seconds of one sort, whose count and sum were right.
"""

import ctypes as c
import sys
import time

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from arrow_harness import Keep, capsule_pointer

BATCH_ROWS = 8192


class Run(c.Structure):
    _fields_ = (
        ("directory", c.c_char_p),
        ("budget", c.c_char_p),
        ("schema", c.c_void_p),
        ("batches", c.POINTER(c.c_void_p)),
        ("batch_count", c.c_size_t),
        ("key", c.POINTER(c.c_uint32)),
        ("key_count", c.c_size_t),
        ("keep", Keep),
        ("first_fields", c.c_void_p),
        ("count", c.c_uint64),
        ("sum", c.c_uint64),
        ("bytes", c.c_uint64),
        ("seconds", c.c_double),
        ("write", c.c_double),
    )


class Sort:
    def __init__(self, settings: dict[str, str]) -> None:
        self.settings, self.key = settings, settings["key"].split(",")
        names = settings["columns"].split(",")
        table = pq.read_table(settings["table"], columns=[name for name in names if name != "zero"])
        table = table.append_column("zero", pa.array(np.zeros(len(table), np.int64)))
        types = [pa.string() if table[name].type == pa.string_view() else table[name].type for name in names]
        table = table.select(names)[: int(settings["records"])]
        self.table = table.cast(pa.schema(zip(names, types, strict=True))).combine_chunks()
        self.batches = self.table.to_batches(BATCH_ROWS)
        self.sum = int(self.table[0].to_numpy().sum())

    def by_duckdb(self, *, checking: bool) -> tuple[Run, pa.Table]:
        """Its sort is not stable, so only the keys can be checked."""
        config = {"threads": "1", "memory_limit": self.settings["memory"] + "B"}
        database, run, kept = duckdb.connect(config={**config, "temp_directory": self.settings["directory"]}), Run(), []
        database.register("input", self.table)
        start = time.perf_counter()
        for batch in database.sql(f"FROM input ORDER BY {self.settings['key']}").to_arrow_reader(BATCH_ROWS):
            run.write = run.write or time.perf_counter() - start
            run.count += len(batch)
            run.sum += int(batch[0].to_numpy().sum())
            if checking:
                kept.append(batch)
        run.seconds = time.perf_counter() - start
        return run, pa.Table.from_batches(kept, self.table.schema).select(self.key)

    def by_cutdeck(self, *, checking: bool) -> tuple[Run, pa.Table]:
        schema, kept = self.table.schema, []
        capsules = [batch.__arrow_c_array__() for batch in self.batches]
        first_fields = np.zeros(len(self.table) if checking else 0, np.int64)
        run = Run(
            directory=self.settings["directory"].encode(),
            budget=self.settings["memory"].encode(),
            schema=capsule_pointer(capsules[0][0], b"arrow_schema"),
            batches=(c.c_void_p * len(capsules))(*(capsule_pointer(array, b"arrow_array") for _, array in capsules)),
            batch_count=len(capsules),
            key=(c.c_uint32 * len(self.key))(*map(schema.get_field_index, self.key)),
            key_count=len(self.key),
        )
        if checking:
            run.keep = Keep(lambda batch: kept.append(pa.RecordBatch._import_from_c(batch, schema)))
            run.first_fields = first_fields.ctypes.data
        if not c.CDLL(sys.argv[2])[sys.argv[1]](c.byref(run)) & 0xFF:
            sys.exit(1)
        return run, pa.Table.from_batches(kept) if kept else pa.table({schema.names[0]: first_fields})

    def run(self, *, checking: bool) -> dict[str, object]:
        run, found = (self.by_duckdb if sys.argv[1] == "duckdb" else self.by_cutdeck)(checking=checking)
        if (run.count, run.sum) != (len(self.table), self.sum):
            sys.exit("the count or the sum of the first column is wrong")
        if checking:
            due = self.table.sort_by([(name, "ascending") for name in self.key])
            if not all(found[name].equals(due[name]) for name in found.column_names):
                sys.exit("the rows are not those of pyarrow's stable sort")
        return {"seconds": run.seconds, "write": run.write, "bytes": run.bytes}


def main() -> None:
    for line in sys.stdin:
        verb, *words = line.rstrip("\n").split("\t")
        reply: dict[str, object] = {}
        if verb == "load":
            sort = Sort(dict(word.split("=", 1) for word in words))
        else:
            reply = sort.run(checking=verb == "check")
        print(*(f"{key}={value}" for key, value in reply.items()), sep="\t", flush=True)


if __name__ == "__main__":
    main()
