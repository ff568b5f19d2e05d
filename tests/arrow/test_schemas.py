"""A batch is taken if no value can change in the shuffle's types, and otherwise refused by field."""

import unittest

import pyarrow as pa
from host import Failure, Shuffle, rows_of


def wrappings(kind):
    """`kind` at several depths, each with a way to wrap a value."""
    yield kind, lambda value: value
    yield pa.struct({"inner": pa.list_(kind)}), lambda value: {"inner": [value, None]}
    yield pa.map_(pa.int8(), pa.list_(kind, 2)), lambda value: [(1, [value, value]), (2, None)]


def period(frequency):
    """The field that pandas makes of its periods."""
    extension = {"ARROW:extension:name": "a.period", "ARROW:extension:metadata": frequency}
    return pa.field("when", pa.int64(), metadata=extension)


class Schemas(unittest.TestCase):
    def takes(self, registered, columns):
        with Shuffle(pa.schema({"c": registered}), 1) as shuffle:
            batches = [pa.record_batch({"c": column}) for column in columns]
            shuffle.run_map(batches, [[0] * len(batch) for batch in batches])
            self.assertEqual(rows_of(shuffle.read(0)), rows_of(batches))

    def refuses(self, registered, batch, text):
        with Shuffle(registered, 1) as shuffle, self.assertRaisesRegex(Failure, text):
            shuffle.write(shuffle.writer(), batch, [0] * len(batch))

    def test_types_that_hold_the_same_values_are_taken_at_any_depth(self):
        def dictionaries(values):
            return [pa.dictionary(index, values) for index in (pa.int8(), pa.uint16(), pa.int64())]

        lists = [pa.list_(pa.string()), pa.large_list(pa.string_view()), pa.list_view(pa.large_string())]
        families = [
            ([pa.string(), pa.large_string(), pa.string_view(), *dictionaries(pa.string())], ["", "long " * 9]),
            ([pa.binary(), pa.large_binary(), pa.binary_view()], [b"\xff", bytes(40)]),
            ([pa.int64(), *dictionaries(pa.int64())], [7, -1]),
            ([*lists, pa.large_list_view(pa.string())], [[], ["a", None]]),
        ]
        for kinds, values in families:
            for versions in zip(*map(wrappings, kinds), strict=True):
                columns = [pa.array([None, *map(wrap, values), None], kind)[1:] for kind, wrap in versions]
                for kind, _ in versions:
                    with self.subTest(kind):
                        self.takes(kind, columns)

    def test_all_nulls_stand_for_any_type(self):
        kinds = [pa.string(), pa.string_view(), pa.bool_(), pa.decimal128(30), pa.binary(4), pa.list_(pa.int8(), 3)]
        kinds += [pa.struct([pa.field("a", pa.int8(), nullable=False)]), pa.map_(pa.string(), pa.int8()), pa.uuid()]
        kinds += [pa.dictionary(pa.int8(), pa.string(), True), pa.run_end_encoded(pa.int32(), pa.string())]
        kinds += [pa.dense_union([pa.field("a", pa.int8(), nullable=False), pa.field("b", pa.string())])]
        for kind in kinds:
            for (registered, _), (given, wrap) in zip(wrappings(kind), wrappings(pa.null()), strict=True):
                with self.subTest(registered):
                    self.takes(registered, [pa.array([wrap(None), None] * 40, given)])

    def test_run_ends_may_have_any_width(self):
        kinds = [pa.run_end_encoded(ends, pa.string()) for ends in (pa.int16(), pa.int64())]
        self.takes(kinds[0], [pa.array(["a", "a", None, "b"], kind)[1:] for kind in kinds])

    def test_a_null_is_refused_however_it_is_hidden(self):
        values = pa.array(["a", None])
        hidden = [pa.DictionaryArray.from_arrays([0, 1], values), pa.RunEndEncodedArray.from_arrays([1, 2], values)]
        for column in hidden:
            schema = pa.schema([pa.field("c", column.type, nullable=False)])
            self.refuses(schema, pa.record_batch({"c": column}), '"c" of the batch has nulls')
            with Shuffle(schema, 1) as shuffle:
                shuffle.run_map([pa.record_batch({"c": column[:1]})], [[0]])
                self.assertEqual(shuffle.read(0)[0]["c"].to_pylist(), ["a"])
        for column in (hidden[0], pa.nulls(2)):
            schema = pa.schema([pa.field("c", pa.string(), nullable=False)])
            self.refuses(schema, pa.record_batch({"c": column}), '"c" of the batch has nulls')

    def test_another_extension_type_is_refused(self):
        plain = pa.field("when", pa.int64())
        for own, other in [(period("D"), period("M")), (period(b"\xfe"), period(b"\xff")), (period("D"), plain)]:
            for wrap in (lambda field: field, lambda field: pa.field("list", pa.list_(field))):
                for registered, given in [(own, other), (other, own)]:
                    batch = pa.RecordBatch.from_pylist([{}], pa.schema([wrap(given)]))
                    self.refuses(pa.schema([wrap(registered)]), batch, 'extension type of field ".*when"')
        ids = pa.array([bytes(16)], pa.binary(16))
        batch = pa.record_batch({"id": pa.DictionaryArray.from_arrays([0], ids)})
        self.refuses(pa.schema({"id": pa.dictionary(pa.int64(), pa.uuid())}), batch, '"id" is none, not arrow.uuid')
