"""cutdeck's C functions, as cffi reads them from the header, for tests that hold pyarrow batches."""

import os
import re
import subprocess
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import cffi
import pyarrow as pa

HEADER = re.sub("#include.*", "", (Path(__file__).parents[2] / "include/cutdeck.h").read_text())
DEFINES = dict(re.findall(r"#define CUTDECK_(\w+) (\S+)", HEADER))

ffi = cffi.FFI()
ffi.cdef(subprocess.check_output(["cc", "-E", "-P", "-"], input=HEADER, text=True))
library = ffi.dlopen(os.path.abspath(os.environ.get("CUTDECK_LIBRARY", "target/release/libcutdeck.so")))


def constant(name):
    return int(DEFINES[name], 0)


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def call(function, *arguments):
    """`None` stands for NULL."""
    error, arguments = ffi.new("cutdeck_error **"), (ffi.NULL if each is None else each for each in arguments)
    status = getattr(library, f"cutdeck_{function}")(*arguments, error)
    if status < 0:
        message = ffi.string(library.cutdeck_error_message(error[0])).decode()
        library.cutdeck_error_free(error[0])
        raise Failure(status, message)
    return status


def made(kind, function, *arguments):
    """The object that a function gives in its last argument."""
    out = ffi.new(f"cutdeck_{kind} **")
    call(function, *arguments, out)
    return out[0]


def sized(kind, **fields):
    return ffi.new(f"cutdeck_{kind} *", {"struct_size": ffi.sizeof(f"cutdeck_{kind}"), **fields})


def address(pointer):
    return int(ffi.cast("uintptr_t", pointer))


def new_struct(kind):
    """One of Arrow's structs, which is released when it goes."""
    return ffi.gc(ffi.new(f"struct Arrow{kind} *"), lambda struct: struct.release and struct.release(struct))


class Exported:
    """A batch as C structs, which last as long as this object."""

    def __init__(self, batch):
        self.schema, self.array = new_struct("Schema"), new_struct("Array")
        batch._export_to_c(address(self.array), address(self.schema))


class Shuffle(ExitStack):
    """A manager with one shuffle. `key` has a column's place and flags for each key field.

    If it is `remote`, maps run in a second manager, and readers fetch from that one's server.
    """

    def __init__(self, schema, partitions, maps=1, *, partitioner="GIVEN", key=(), ordered=False, **more):
        super().__init__()
        self.schema, self.partitions = schema, partitions
        options, self.handle = more.get("options", {}), ffi.new("cutdeck_bytes *")
        self.manager, self.directory = self.worker, _ = self.start(options)
        if more.get("remote"):
            self.worker, self.directory = self.start(options | {"spark.cutdeck.server.address": "127.0.0.1:0"})

        fields = ffi.new("cutdeck_key_field[]", [{"position": place, "flags": flags} for place, flags in key])
        exported, samples = new_struct("Schema"), Exported(more["samples"]) if "samples" in more else None
        schema._export_to_c(address(exported))
        self._kept = fields, exported, samples
        self.dependency = sized(
            "dependency",
            num_partitions=partitions,
            layout=constant("LAYOUT_ARROW"),
            partitioner=constant(f"PARTITIONER_{partitioner}"),
            ordering=constant("ORDERING_KEY") if ordered else 0,
            flags=more.get("flags", 0),
            num_key_fields=len(key),
            key_fields=fields,
            arrow_schema=exported,
            arrow_samples=samples.array if samples else ffi.NULL,
        )
        try:
            call("register_shuffle", self.manager, 0, maps, self.dependency, self.handle)
        except Failure:
            self.close()
            raise
        self.callback(library.cutdeck_bytes_free, self.handle)

    def start(self, settings):
        """Gives a new manager, and its directory."""
        directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        options, whole = made("options", "options_new"), ffi.cast("size_t", -1)
        for name, value in {"spark.local.dir": directory, **settings}.items():
            call("options_set", options, name.encode(), whole, str(value).encode(), whole)
        manager = made("manager", "manager_new", options)
        library.cutdeck_options_free(options)
        self.callback(library.cutdeck_manager_free, manager)
        return manager, directory

    def writer(self, map_index=0, map_id=None, options=None):
        map_id = map_index if map_id is None else map_id
        writer = made("writer", "get_writer", self.worker, self.handle, map_index, map_id, options)
        self.callback(library.cutdeck_writer_free, writer)
        return writer

    def write(self, writer, batch, ids=None, first=0):
        """Gives the status, and the number of rows taken."""
        exported, taken = Exported(batch), ffi.new("size_t *")
        ids = None if ids is None else ffi.new("uint32_t[]", list(ids))
        status = call("write_arrow", writer, exported.schema, exported.array, ids, first, taken)
        return status, taken[0]

    def commit(self, writer):
        """Gives the tracker's outcome."""
        status, outcome = ffi.new("cutdeck_bytes *"), ffi.new("uint32_t *")
        call("writer_commit", writer, status)
        call("commit_map_status", self.manager, status, outcome)
        library.cutdeck_bytes_free(status)
        return outcome[0]

    def run_map(self, batches, ids=None, map_index=0):
        """Gives the writer, for its figures."""
        writer = self.writer(map_index)
        for at, batch in enumerate(batches):
            self.write(writer, batch, ids and ids[at])
        self.commit(writer)
        return writer

    def reader(self, start, end=None):
        end = start + 1 if end is None else end
        return made("reader", "open_reader", self.manager, self.handle, 0, 2**31 - 1, start, end, None)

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
        reader, array, batches, woken = self.reader(partition), new_struct("Array"), [], threading.Semaphore(0)
        waker = ffi.callback("void(void *)", lambda _: woken.release())
        try:
            call("reader_set_waker", reader, waker, None)
            while (status := call("reader_next_arrow", reader, rows, array)) != constant("DONE"):
                if status == constant("OK"):
                    batches.append(pa.RecordBatch._import_from_c(address(array), self.schema))
                    batches[-1].validate(full=True)
                else:
                    assert woken.acquire(timeout=60), "the reader was never woken"
        finally:
            library.cutdeck_reader_free(reader)
        return batches


def stream_of(reader, rows):
    stream = new_struct("ArrayStream")
    call("reader_arrow_stream", reader, rows, stream)
    return pa.RecordBatchReader._import_from_c(address(stream))


def figure(writer, name):
    figures = ffi.new("uint64_t[]", constant(f"FIGURE_{name}") + 1)
    call("writer_figures", writer, figures, len(figures))
    return figures[len(figures) - 1]


def rows_of(batches):
    """Each row as text, in which NaNs are equal and the two zeros are not."""
    return [repr(row) for batch in batches for row in batch.to_pylist()]
