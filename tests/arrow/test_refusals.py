"""A bad batch gets an error that names its field, writes nothing, and leaves the writer at work."""

import struct
import unittest

import pyarrow as pa
from host import Exported, Failure, Shuffle, call, constant, ffi, library, new_struct, stream_of

INVALID = constant("INVALID_ARGUMENT")


def damage(buffer, at, form, value):
    """Overwrites a number in a buffer, which pyarrow would not build so."""
    size = struct.calcsize(form)
    ffi.memmove(ffi.cast("char *", buffer.address) + at * size, struct.pack(form, value), size)


class Refusals(unittest.TestCase):
    def fails(self, status, text, function, *arguments, **settings):
        with self.assertRaises(Failure) as caught:
            function(*arguments, **settings)
        self.assertIn(text, str(caught.exception))
        self.assertEqual(caught.exception.status, status)

    def test_another_schema_is_refused_by_field(self):
        point = pa.struct({"x": pa.int32(), "tags": pa.list_(pa.string())})
        schema = pa.schema({"id": pa.int64(), "point": point})
        others = {
            '"id" is Int32, not Int64': {"id": pa.int32(), "point": point},
            '"key" in place of "id"': {"key": pa.int64(), "point": point},
            'lacks field "point"': {"id": pa.int64()},
            'extra field "more"': {"id": pa.int64(), "point": point, "more": pa.bool_()},
            '"point.tags.item" is Binary': {
                "id": pa.int64(),
                "point": pa.struct({"x": pa.int32(), "tags": pa.list_(pa.binary())}),
            },
        }
        with Shuffle(schema, 1) as shuffle:
            writer = shuffle.writer()
            for text, fields in others.items():
                self.fails(
                    INVALID, text, shuffle.write, writer, pa.RecordBatch.from_pylist([{}], pa.schema(fields)), [0]
                )
            renamed = pa.struct({"x": pa.int32(), "tags": pa.list_(pa.field("element", pa.string()))})
            alike = pa.schema([pa.field("id", pa.int64(), nullable=False), ("point", renamed)], {"other": "metadata"})
            rows = [{"id": 1, "point": {"x": 2, "tags": ["a"]}}]
            shuffle.write(writer, pa.RecordBatch.from_pylist(rows, alike), [0])
            shuffle.commit(writer)
            self.assertEqual(shuffle.read(0)[0].to_pylist(), rows)

    def test_nulls_are_refused_where_the_schema_has_none(self):
        with Shuffle(pa.schema([pa.field("id", pa.int64(), nullable=False)]), 1) as shuffle:
            batch = pa.record_batch({"id": [1, None]})
            self.fails(INVALID, '"id" of the batch has nulls', shuffle.write, shuffle.writer(), batch, [0, 0])

    def test_damaged_arrays_write_nothing(self):
        rows, words = 20_000, ["a string of some length"] * 20_000
        late, choices = rows - 5, pa.array([0] * rows, pa.int8())
        lists = [[1, 2]] * rows
        cases = [
            (pa.array(words), 1, late, "i", 5, "run backwards"),
            (pa.array(words, pa.large_string()), 1, late, "q", -1, "negative"),
            (pa.array(words, pa.string_view()), 1, 4 * late + 2, "i", 999, "outside its buffer"),
            (pa.array(words, pa.string_view()), 1, 4 * late + 3, "i", 2**30, "outside its buffer"),
            (pa.array(lists), 1, rows, "i", 2**30, "shorter than"),
            (pa.array(lists, pa.list_view(pa.int8())), 1, late, "i", 2**30, "shorter than"),
            (pa.array(lists, pa.list_view(pa.int8())), 2, late, "i", -1, "negative"),
            (pa.array(words).dictionary_encode(), 1, late, "i", 1, "outside its dictionary"),
            (pa.array(words).dictionary_encode(), 1, late, "i", -1, "outside its dictionary"),
            (pa.array([1] * rows, pa.decimal128(5)), 1, 2 * late + 1, "q", 1, "more digits"),
            (pa.UnionArray.from_sparse(choices, [pa.array(words)]), 1, late, "b", 9, "unknown type id"),
            (pa.RunEndEncodedArray.from_arrays([5, rows], [1, 2]), 2, 1, "q", late, "run ends"),
        ]
        for column, buffer, at, form, value, text in cases:
            batch = pa.record_batch({"bad": column})
            exported = Exported(batch)
            damage(column.buffers()[buffer], at, form, value)
            # The larger budget lets the batch be checked whole, and the smaller one in chunks.
            for budget in "1g", "24m":
                options = {"spark.cutdeck.memory.budget": budget}
                with self.subTest(column.type), Shuffle(batch.schema, 1, options=options) as shuffle:
                    writer, arguments = shuffle.writer(), (exported.schema, exported.array, [0] * rows, 0, None)
                    self.fails(INVALID, text, call, "write_arrow", writer, *arguments)
                    self.fails(INVALID, 'field "bad', call, "write_arrow", writer, *arguments)
                    shuffle.commit(writer)
                    self.assertEqual(shuffle.read(0), [])

    def test_damaged_structs_are_refused(self):
        batch = pa.record_batch({"word": ["a", "b"]})
        cases = [("length", -1, "impossible"), ("offset", 2**62, "impossible"), ("n_buffers", 7, "7 buffers")]
        cases += [("n_children", 0, "children"), ("length", 3, "shorter than"), ("release", ffi.NULL, "released")]
        with Shuffle(batch.schema, 1, partitioner="ROUND_ROBIN") as shuffle:
            writer, exported = shuffle.writer(), Exported(batch)
            for field, value, text in cases:
                copy = ffi.new("struct ArrowArray *", exported.array[0])
                setattr(copy, field, value)
                self.fails(INVALID, text, call, "write_arrow", writer, exported.schema, copy, None, 0, None)
            self.fails(INVALID, "NULL", call, "write_arrow", writer, None, exported.array, None, 0, None)
            for first in (1, 2, 3):
                self.fails(INVALID, "first_row", shuffle.write, writer, batch, first=first)
            self.fails(INVALID, "partition ids", shuffle.write, writer, batch, [0, 0])
            self.fails(INVALID, "cannot be null", shuffle.write, writer, pa.array([{"word": "a"}, None]))
            self.fails(INVALID, "struct of its columns", shuffle.write, writer, pa.array([1]))
            self.fails(INVALID, "Arrow calls", call, "write_records", writer, None, None)

    def test_shuffles_that_make_no_sense(self):
        schema, deep = pa.schema({"a": pa.int32()}), pa.int8()
        self.fails(INVALID, "needs key fields", Shuffle, schema, 2, partitioner="HASH")
        self.fails(INVALID, "not among the 1 columns", Shuffle, schema, 2, partitioner="HASH", key=[(1, 0)])
        self.fails(INVALID, "arrow_samples is NULL", Shuffle, schema, 2, partitioner="RANGE", key=[(0, 0)])
        for _ in range(70):
            deep = pa.list_(deep)
        self.fails(constant("LIMIT_EXCEEDED"), "nesting", Shuffle, pa.schema({"deep": deep}), 2)

    def test_a_row_beyond_the_budget_is_refused(self):
        batch = pa.record_batch({"blob": [b"small", bytes(20 << 20)]})
        with Shuffle(batch.schema, 1, options={"spark.cutdeck.memory.budget": "16m"}) as shuffle:
            writer = shuffle.writer()
            before, after = ffi.new("size_t *"), ffi.new("size_t *")
            call("writer_memory", writer, None, before)
            self.fails(constant("OUT_OF_MEMORY"), "memory.budget", shuffle.write, writer, batch, [0, 0])
            call("writer_memory", writer, None, after)
            self.assertEqual(after[0], before[0])
            shuffle.write(writer, batch.slice(0, 1), [0])
            shuffle.commit(writer)
            self.assertEqual(shuffle.read(0), [batch.slice(0, 1)])

    def test_a_stream_reports_damage_and_its_reader_has_the_status(self):
        batch = pa.record_batch({"number": range(5000)})
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0] * 5000])
            data = next(shuffle.directory.rglob("*.data"))
            data.write_bytes(bytes(byte ^ (at == 12) for at, byte in enumerate(data.read_bytes())))
            reader = shuffle.reader(0)
            shuffle.callback(library.cutdeck_reader_free, reader)
            self.fails(INVALID, "at least one row", stream_of, reader, 0)
            with self.assertRaisesRegex(OSError, "cannot read partition 0 of map 0"):
                stream_of(reader, 100).read_all()
            arguments = reader, 1, new_struct("Array")
            self.fails(constant("FETCH_FAILED"), "checksum", call, "reader_next_arrow", *arguments)
