"""The deepest types fit the stack that docs/arrow.md asks for. An overflow ends the test's process."""

import os
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import host
import pyarrow as pa
from host import new_struct

STACK = int(os.environ.get("CUTDECK_STACK_KIB", 256)) << 10
# With the struct of columns, and a dictionary's values.
DEPTH = 62
WRAPPINGS = {
    "list": lambda inner: pa.ListArray.from_arrays([0, 1, 2], inner),
    "list view": lambda inner: pa.ListViewArray.from_arrays([1, 0], [1, 1], inner),
    "struct": lambda inner: pa.StructArray.from_arrays([inner], ["inner"], mask=pa.array([False, True])),
    "union": lambda inner: pa.UnionArray.from_dense(pa.array([0, 0], pa.int8()), pa.array([1, 0], pa.int32()), [inner]),
    "dictionary": lambda inner: pa.DictionaryArray.from_arrays([1, 0], inner),
    "runs": lambda inner: pa.RunEndEncodedArray.from_arrays([1, 2], inner),
}


def on_a_small_stack(function):
    def run(*arguments):
        before = threading.stack_size(STACK)
        try:
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(function, *arguments).result()
        finally:
            threading.stack_size(before)

    return run


def read(shuffle):
    """The number of rows. Only cutdeck's code handles the structs, so that pyarrow's needs are not measured."""
    reader, rows = shuffle.reader(0, 2), 0
    stream, schema, array = map(new_struct, ("ArrayStream", "Schema", "Array"))
    host.call("reader_arrow_stream", reader, 10, stream)
    host.library.cutdeck_reader_free(reader)
    assert stream.get_schema(stream, schema) == 0
    while stream.get_next(stream, array) == 0 and array.release:
        rows += array.length
        array.release(array)
    for struct in (schema, stream):
        struct.release(struct)
    return rows


class Stack(unittest.TestCase):
    def test_the_deepest_types_are_written_hashed_sorted_and_read(self):
        def nested(wrap, words):
            # Arrow's C++ library has no dictionary of dictionaries, and no runs of runs.
            for level in range(DEPTH - 1):
                words = WRAPPINGS["list" if wrap in ("dictionary", "runs") and level % 2 == 0 else wrap](words)
            return pa.record_batch({"deep": words})

        for wrap in WRAPPINGS:
            batch, drifted = (nested(wrap, pa.array(["a", "b"], kind)) for kind in (pa.string_view(), pa.string()))
            for settings in ({"partitioner": "HASH"}, {"partitioner": "RANGE", "samples": batch}):
                with (
                    self.subTest(wrap),
                    mock.patch.object(host, "call", on_a_small_stack(host.call)),
                    host.Shuffle(batch.schema, 2, key=[(0, 0)], ordered=True, **settings) as shuffle,
                ):
                    shuffle.run_map([batch, drifted])
                    self.assertEqual(on_a_small_stack(read)(shuffle), 4)
