"""What the C data and stream interfaces allow a host, beyond what pyarrow itself does."""

import ctypes as c
import unittest

import pyarrow as pa
from host import Exported, Failure, Shuffle, call, library

Release = c.CFUNCTYPE(None, c.c_void_p)


class Array(c.Structure):
    pass


Array._fields_ = (
    *((name, c.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", c.POINTER(c.c_void_p)),
    ("children", c.POINTER(c.POINTER(Array))),
    ("dictionary", c.POINTER(Array)),
    ("release", c.c_void_p),
    ("private_data", c.c_void_p),
)


class Schema(c.Structure):
    pass


Schema._fields_ = (
    *((name, c.c_void_p) for name in ("format", "name", "metadata")),
    *((name, c.c_int64) for name in ("flags", "n_children")),
    ("children", c.POINTER(c.POINTER(Schema))),
    *((name, c.c_void_p) for name in ("dictionary", "release", "private_data")),
)


class Stream(c.Structure):
    _fields_ = (
        *((name, c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p)) for name in ("get_schema", "get_next")),
        *((name, c.c_void_p) for name in ("get_last_error", "release", "private_data")),
    )


def move(struct):
    moved = type(struct).from_buffer_copy(struct)
    struct.release = None
    return moved


class Interface(unittest.TestCase):
    def release(self, struct):
        Release(struct.release)(c.byref(struct))
        self.assertIsNone(struct.release)

    def stream(self, shuffle):
        reader, stream = shuffle.reader(0), Stream()
        call("reader_arrow_stream", reader, c.c_size_t(5000), c.byref(stream))
        library.cutdeck_reader_free(reader)
        return stream

    def test_metadata_is_any_bytes_in_any_order(self):
        pairs = [(b"z", b"\xff\x00\xfe"), (b"\x80", b""), (b"a", b"1"), (b"a", b"2")]
        field = pa.field("n", pa.int8(), metadata=pa.KeyValueMetadata(pairs))
        batch = pa.record_batch([[1]], pa.schema([field], {b"\xc3": b"\x28"}))
        stored = c.c_int32(4), *(part for pair in pairs for text in pair for part in (c.c_int32(len(text)), text))
        stored, schema = b"".join(map(bytes, stored)), Schema()
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0]])
            self.assertEqual(shuffle.read(0), [batch])
            stream = self.stream(shuffle)
            stream.get_schema(c.byref(stream), c.byref(schema))
            self.release(stream)
        self.assertEqual(c.string_at(schema.children[0][0].metadata, len(stored)), stored)
        self.release(schema)

    def test_unknown_flags_are_passed_on_and_hide_no_others(self):
        batch, schema = pa.record_batch({"n": [1, None]}), Schema()
        with Shuffle(batch.schema, 1) as shuffle:
            Schema.from_address(shuffle.dependency.schema).children[0][0].flags |= 1 << 40
            handle = type(shuffle.handle)()
            call("register_shuffle", shuffle.manager, 1, 1, c.byref(shuffle.dependency), c.byref(handle))
            shuffle.callback(library.cutdeck_bytes_free, c.byref(handle))
            shuffle.handle = handle
            shuffle.run_map([batch], [[0, 0]])
            self.assertEqual(shuffle.read(0), [batch])
            stream = self.stream(shuffle)
            stream.get_schema(c.byref(stream), c.byref(schema))
            self.release(stream)
        self.assertEqual(schema.children[0][0].flags, 1 << 40 | 2)
        self.release(schema)

    def write_with(self, null_count, bitmap):
        batch = pa.record_batch({"n": [1, 2, 3]})
        with Shuffle(batch.schema, 1, partitioner="HASH", key=[(0, 0)]) as shuffle:
            writer, exported = shuffle.writer(), Exported(batch)
            column = Array.from_address(exported.array.value).children[0][0]
            column.null_count, column.buffers[0] = null_count, c.cast(bitmap, c.c_void_p)
            call("write_arrow", writer, exported.schema, exported.array, None, c.c_size_t(0), None)
            shuffle.commit(writer)
            return shuffle.read(0)[0]["n"].to_pylist()

    def test_the_count_of_nulls_may_be_unknown_but_not_a_lie(self):
        self.assertEqual(self.write_with(-1, b"\x05"), [1, None, 3])
        self.assertEqual(self.write_with(-1, None), [1, 2, 3])
        with self.assertRaisesRegex(Failure, '"n" of the batch lacks a buffer'):
            self.write_with(1, None)

    def test_buffers_may_lie_at_odd_addresses(self):
        words = [None if n % 7 == 0 else "word " * (n % 5) for n in range(200)]
        numbers = [None if n % 3 == 0 else n for n in range(200)]
        arrays = [pa.array(words, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())]
        arrays += [pa.array(numbers, kind) for kind in (pa.int16(), pa.float64(), pa.decimal128(9), pa.decimal256(50))]
        odd = [[pa.py_buffer(b"." + each.to_pybytes())[1:] for each in array.buffers()] for array in arrays]
        columns = [
            pa.Array.from_buffers(array.type, 190, each, offset=3) for array, each in zip(arrays, odd, strict=True)
        ]
        batch = pa.record_batch(columns, names=list("abcdefg"))
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0] * 190])
            self.assertEqual(shuffle.read(0)[0].columns, [array[3:193] for array in arrays])

    def test_a_moved_child_outlives_its_parent_its_stream_and_its_manager(self):
        words = pa.array([f"word {n % 900}" for n in range(3000)])
        batch = pa.record_batch({"kept": words.dictionary_encode(), "other": words})
        array, end = Array(), Array()
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0] * 3000])
            stream = move(self.stream(shuffle))
            self.assertEqual(stream.get_next(c.byref(stream), c.byref(array)), 0)
            for _ in range(2):
                end.release = 1
                self.assertEqual((stream.get_next(c.byref(stream), c.byref(end)), end.release), (0, None))
            child = move(array.children[0][0])
            self.release(move(array))
            self.release(stream)
            self.assertEqual(shuffle.read(0), [batch])
        self.assertEqual(pa.Array._import_from_c(c.addressof(child), batch["kept"].type), batch["kept"])
