"""Splits a Parquet file by the hash of some columns, as Spark would, with ctypes and pyarrow.

The loader must find libcutdeck.so.1, for example through LD_LIBRARY_PATH.
"""

import argparse
import ctypes as c
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

LAYOUT_ARROW, PARTITIONER_HASH, ALL_MAPS, NUL_TERMINATED = 2, 1, 2**31 - 1, c.c_size_t(-1)
BATCH_ROWS = 65536

cutdeck = c.CDLL("libcutdeck.so.1")
cutdeck.cutdeck_error_message.restype = c.c_char_p
capsule_pointer = c.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = c.c_void_p, [c.py_object, c.c_char_p]


class Dependency(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        *((name, c.c_uint32) for name in ("num_partitions", "layout", "key_width", "value_width", "row_fields")),
        *((name, c.c_uint32) for name in ("partitioner", "ordering", "aggregator", "flags", "num_key_fields")),
        *((name, c.c_void_p) for name in ("key_fields", "samples", "sample_options", "arrow_schema", "arrow_samples")),
    )


def call(function: str, *arguments: object) -> None:
    error = c.c_void_p()
    if cutdeck[f"cutdeck_{function}"](*arguments, c.byref(error)) < 0:
        sys.exit(f"cutdeck: {cutdeck.cutdeck_error_message(error).decode()}")


def repartition(source: pq.ParquetFile, keys: list[int], partitions: int, out: Path, scratch: str) -> None:
    options, manager, writer, reader = (c.c_void_p() for _ in range(4))
    handle, status = (c.c_size_t * 2)(), (c.c_size_t * 2)()
    call("options_new", c.byref(options))
    call("options_set", options, b"spark.local.dir", NUL_TERMINATED, scratch.encode(), NUL_TERMINATED)
    call("manager_new", options, c.byref(manager))
    cutdeck.cutdeck_options_free(options)

    schema = source.schema_arrow.__arrow_c_schema__()
    key_fields = (c.c_uint32 * (3 * len(keys)))(*(word for position in keys for word in (position, 0, 0)))
    dependency = Dependency(c.sizeof(Dependency), partitions, LAYOUT_ARROW, partitioner=PARTITIONER_HASH)
    dependency.key_fields, dependency.num_key_fields = c.addressof(key_fields), len(keys)
    dependency.arrow_schema = capsule_pointer(schema, b"arrow_schema")
    call("register_shuffle", manager, 0, 1, c.byref(dependency), handle)

    call("get_writer", manager, handle, 0, c.c_uint64(0), None, c.byref(writer))
    for batch in source.iter_batches(8192):
        # The capsules release their structs, which cutdeck only borrows.
        capsules = batch.__arrow_c_array__()
        structs = map(capsule_pointer, capsules, (b"arrow_schema", b"arrow_array"))
        call("write_arrow", writer, *map(c.c_void_p, structs), None, c.c_size_t(0), None)
    call("writer_commit", writer, status)
    call("commit_map_status", manager, status, None)
    cutdeck.cutdeck_bytes_free(status)
    cutdeck.cutdeck_writer_free(writer)

    for partition in range(partitions):
        stream = (c.c_void_p * 5)()
        call("open_reader", manager, handle, 0, ALL_MAPS, partition, partition + 1, None, c.byref(reader))
        call("reader_arrow_stream", reader, c.c_size_t(BATCH_ROWS), stream)
        cutdeck.cutdeck_reader_free(reader)
        batches = pa.RecordBatchReader._import_from_c(c.addressof(stream))
        with pq.ParquetWriter(out / f"part-{partition:05}.parquet", batches.schema) as file:
            for batch in batches:
                file.write(batch)

    call("unregister_shuffle", manager, handle)
    cutdeck.cutdeck_bytes_free(handle)
    cutdeck.cutdeck_manager_free(manager)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("out", type=Path, help="a new folder for the parts")
    parser.add_argument("partitions", type=int)
    parser.add_argument("key", nargs="+", help="the names of the key columns")
    arguments = parser.parse_args()
    source = pq.ParquetFile(arguments.file)
    names = source.schema_arrow.names
    if unknown := [key for key in arguments.key if key not in names]:
        parser.error(f"there is no column {unknown[0]!r}, only {', '.join(names)}")
    arguments.out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        repartition(source, [names.index(key) for key in arguments.key], arguments.partitions, arguments.out, scratch)


if __name__ == "__main__":
    main()
