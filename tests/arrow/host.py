"""cutdeck's C functions, for tests that hold pyarrow batches."""

import ctypes as c
import os
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

library = c.CDLL(os.path.abspath(os.environ.get("CUTDECK_LIBRARY", "target/release/libcutdeck.so")))
library.cutdeck_error_message.restype = c.c_char_p
capsule_pointer = c.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = c.c_void_p, [c.py_object, c.c_char_p]

HEADER = (Path(__file__).parents[2] / "include/cutdeck.h").read_text().splitlines()
DEFINES = {words[1]: words[2] for line in HEADER if len(words := line.split()) == 3 and words[0] == "#define"}


def constant(name):
    return int(DEFINES[f"CUTDECK_{name}"], 0)


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def call(function, *arguments):
    error = c.c_void_p()
    status = getattr(library, f"cutdeck_{function}")(*arguments, c.byref(error))
    if status < 0:
        message = library.cutdeck_error_message(error).decode()
        library.cutdeck_error_free(error)
        raise Failure(status, message)
    return status


class Bytes(c.Structure):
    _fields_ = (("data", c.c_void_p), ("len", c.c_size_t))


class Dependency(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        *((name, c.c_uint32) for name in ("partitions", "layout", "key_width", "value_width", "row_fields")),
        *((name, c.c_uint32) for name in ("partitioner", "ordering", "aggregator", "flags", "num_key_fields")),
        *((name, c.c_void_p) for name in ("key_fields", "samples", "sample_options", "schema", "arrow_samples")),
    )


class Exported:
    """A batch as C structs, which last as long as this object."""

    def __init__(self, batch):
        self.capsules = batch.__arrow_c_array__()
        self.schema = c.c_void_p(capsule_pointer(self.capsules[0], b"arrow_schema"))
        self.array = c.c_void_p(capsule_pointer(self.capsules[1], b"arrow_array"))


class Shuffle(ExitStack):
    """A manager with one shuffle. `key` has a column's place and flags for each key field.

    If it is `remote`, maps run in a second manager, and readers fetch from that one's server.
    """

    def __init__(self, schema, partitions, maps=1, *, partitioner="GIVEN", key=(), ordered=False, **more):
        super().__init__()
        self.schema, self.partitions = schema, partitions
        options, self.handle = more.get("options", {}), Bytes()
        self.manager, self.directory = self.worker, _ = self.start(options)
        if more.get("remote"):
            self.worker, self.directory = self.start(options | {"spark.cutdeck.server.address": "127.0.0.1:0"})

        fields = (c.c_uint32 * (3 * len(key)))(*(word for place, flags in key for word in (place, 0, flags)))
        capsule = schema.__arrow_c_schema__()
        samples = Exported(more["samples"]) if "samples" in more else None
        self._kept = fields, capsule, samples
        self.dependency = Dependency(
            struct_size=c.sizeof(Dependency),
            partitions=partitions,
            layout=constant("LAYOUT_ARROW"),
            partitioner=constant(f"PARTITIONER_{partitioner}"),
            ordering=constant("ORDERING_KEY") if ordered else 0,
            flags=more.get("flags", 0),
            num_key_fields=len(key),
            key_fields=c.addressof(fields),
            schema=capsule_pointer(capsule, b"arrow_schema"),
            arrow_samples=samples and samples.array,
        )
        try:
            call("register_shuffle", self.manager, 0, maps, c.byref(self.dependency), c.byref(self.handle))
        except Failure:
            self.close()
            raise
        self.callback(library.cutdeck_bytes_free, c.byref(self.handle))

    def start(self, settings):
        """Gives a new manager, and its directory."""
        directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        options, manager, whole = c.c_void_p(), c.c_void_p(), c.c_size_t(-1)
        call("options_new", c.byref(options))
        for name, value in {"spark.local.dir": directory, **settings}.items():
            call("options_set", options, name.encode(), whole, str(value).encode(), whole)
        call("manager_new", options, c.byref(manager))
        library.cutdeck_options_free(options)
        self.callback(library.cutdeck_manager_free, manager)
        return manager, directory

    def writer(self, map_index=0, map_id=None, options=None):
        writer, map_id = c.c_void_p(), c.c_uint64(map_index if map_id is None else map_id)
        call("get_writer", self.worker, c.byref(self.handle), map_index, map_id, options, c.byref(writer))
        self.callback(library.cutdeck_writer_free, writer)
        return writer

    def write(self, writer, batch, ids=None, first=0):
        """Gives the status, and the number of rows taken."""
        exported, taken = Exported(batch), c.c_size_t()
        ids = None if ids is None else (c.c_uint32 * len(ids))(*ids)
        status = call("write_arrow", writer, exported.schema, exported.array, ids, c.c_size_t(first), c.byref(taken))
        return status, taken.value

    def commit(self, writer):
        """Gives the tracker's outcome."""
        status, outcome = Bytes(), c.c_uint32()
        call("writer_commit", writer, c.byref(status))
        call("commit_map_status", self.manager, c.byref(status), c.byref(outcome))
        library.cutdeck_bytes_free(c.byref(status))
        return outcome.value

    def run_map(self, batches, ids=None, map_index=0):
        """Gives the writer, for its figures."""
        writer = self.writer(map_index)
        for at, batch in enumerate(batches):
            self.write(writer, batch, ids and ids[at])
        self.commit(writer)
        return writer

    def reader(self, start, end=None):
        reader, end = c.c_void_p(), start + 1 if end is None else end
        call("open_reader", self.manager, c.byref(self.handle), 0, 2**31 - 1, start, end, None, c.byref(reader))
        return reader

    def read(self, start, end=None, rows=8192):
        """The batches of some partitions, through a stream that outlives its reader."""
        reader = self.reader(start, end)
        try:
            stream = stream_of(reader, rows)
        finally:
            library.cutdeck_reader_free(reader)
        assert stream.schema.equals(self.schema, check_metadata=True), stream.schema
        batches = list(stream)
        for batch in batches:
            batch.validate(full=True)
        return batches

    def read_with_waker(self, partition, rows):
        """The batches of a partition, from a reader that never waits."""
        reader, array, batches, woken = self.reader(partition), (c.c_void_p * 10)(), [], threading.Semaphore(0)
        waker = c.CFUNCTYPE(None, c.c_void_p)(lambda _: woken.release())
        try:
            call("reader_set_waker", reader, waker, None)
            while (status := call("reader_next_arrow", reader, c.c_size_t(rows), array)) != constant("DONE"):
                if status == constant("OK"):
                    batches.append(pa.RecordBatch._import_from_c(c.addressof(array), self.schema))
                    batches[-1].validate(full=True)
                else:
                    assert woken.acquire(timeout=60), "the reader was never woken"
        finally:
            library.cutdeck_reader_free(reader)
        return batches


def stream_of(reader, rows):
    stream = (c.c_void_p * 5)()
    call("reader_arrow_stream", reader, c.c_size_t(rows), stream)
    return pa.RecordBatchReader._import_from_c(c.addressof(stream))


def figure(writer, name):
    figures = (c.c_uint64 * (constant(f"FIGURE_{name}") + 1))()
    call("writer_figures", writer, figures, c.c_size_t(len(figures)))
    return figures[-1]


def rows_of(batches):
    """Each row as text, in which NaNs are equal and the two zeros are not."""
    return [repr(row) for batch in batches for row in batch.to_pylist()]
