"""What the C data and stream interfaces allow a host, beyond what pyarrow itself does."""

import unittest
from struct import pack

import pyarrow as pa
from host import Exported, Failure, Shuffle, address, call, ffi, library, new_struct


def move(struct):
    moved = ffi.new(ffi.typeof(struct), struct[0])
    struct.release = ffi.NULL
    return moved


class Interface(unittest.TestCase):
    def release(self, struct):
        struct.release(struct)
        self.assertEqual(struct.release, ffi.NULL)

    def stream(self, shuffle):
        reader, stream = shuffle.reader(0), new_struct("ArrayStream")
        call("reader_arrow_stream", reader, 5000, stream)
        library.cutdeck_reader_free(reader)
        return stream

    def test_metadata_is_any_bytes_in_any_order(self):
        pairs = [(b"z", b"\xff\x00\xfe"), (b"\x80", b""), (b"a", b"1"), (b"a", b"2")]
        field = pa.field("n", pa.int8(), metadata=pa.KeyValueMetadata(pairs))
        batch = pa.record_batch([[1]], pa.schema([field], {b"\xc3": b"\x28"}))
        stored = pack("i", 4) + b"".join(pack("i", len(text)) + text for pair in pairs for text in pair)
        schema = new_struct("Schema")
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0]])
            self.assertEqual(shuffle.read(0), [batch])
            stream = self.stream(shuffle)
            stream.get_schema(stream, schema)
            self.release(stream)
        self.assertEqual(ffi.unpack(schema.children[0].metadata, len(stored)), stored)
        self.release(schema)

    def test_unknown_flags_are_passed_on_and_hide_no_others(self):
        batch, schema = pa.record_batch({"n": [1, None]}), new_struct("Schema")
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.dependency.arrow_schema.children[0].flags |= 1 << 40
            handle = ffi.new("cutdeck_bytes *")
            call("register_shuffle", shuffle.manager, 1, 1, shuffle.dependency, handle)
            shuffle.callback(library.cutdeck_bytes_free, handle)
            shuffle.handle = handle
            shuffle.run_map([batch], [[0, 0]])
            self.assertEqual(shuffle.read(0), [batch])
            stream = self.stream(shuffle)
            stream.get_schema(stream, schema)
            self.release(stream)
        self.assertEqual(schema.children[0][0].flags, 1 << 40 | 2)
        self.release(schema)

    def write_with(self, null_count, bitmap):
        batch = pa.record_batch({"n": [1, 2, 3]})
        with Shuffle(batch.schema, 1, partitioner="HASH", key=[(0, 0)]) as shuffle:
            writer, exported = shuffle.writer(), Exported(batch)
            column = exported.array.children[0]
            column.null_count, column.buffers[0] = null_count, ffi.from_buffer(bitmap) if bitmap else ffi.NULL
            call("write_arrow", writer, exported.schema, exported.array, None, 0, None)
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
        array, end = new_struct("Array"), ffi.new("struct ArrowArray *")
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0] * 3000])
            stream = move(self.stream(shuffle))
            self.assertEqual(stream.get_next(stream, array), 0)
            for _ in range(2):
                end.release = array.release
                self.assertEqual((stream.get_next(stream, end), end.release), (0, ffi.NULL))
            child = move(array.children[0])
            self.release(move(array))
            self.release(stream)
            self.assertEqual(shuffle.read(0), [batch])
        self.assertEqual(pa.Array._import_from_c(address(child), batch["kept"].type), batch["kept"])
