"""A large value that many rows share, through list views or runs, is stored once for a segment."""

import random
import unittest

import pyarrow as pa
from host import Shuffle, call, figure

ROWS = 100_000
SIZE = 200_000


def noise(seed, size=SIZE):
    return random.Random(seed).randbytes(size)


def numbers(seed, size=SIZE):
    return pa.Array.from_buffers(pa.int64(), size // 8, [None, pa.py_buffer(noise(seed, size))])


def lists(size=SIZE):
    """Two long lists."""
    return pa.ListArray.from_arrays([0, size // 8, size // 4], numbers(0, 2 * size))


def runs(values):
    return pa.RunEndEncodedArray.from_arrays([ROWS // 2, ROWS], values)


def list_views(size=SIZE):
    half, length = ROWS // 2, size // 8
    return pa.ListViewArray.from_arrays([0] * half + [length] * half, [length] * ROWS, lists(size).values)


def batch_of(values):
    return pa.record_batch({"value": values, "row": range(len(values))})


class SharedValues(unittest.TestCase):
    def check(self, values, partitions=4, size=SIZE, **settings):
        """The first half of `values` is one value of `size` bytes, and the second another."""
        batch = batch_of(values)
        given = [[row % 4 for row in range(ROWS)]] if "partitioner" not in settings else None
        with Shuffle(batch.schema, partitions, **settings) as shuffle:
            stored = figure(shuffle.run_map([batch], given), "BYTES_WRITTEN")
            found = shuffle.read(0, partitions)
        self.assertLess(stored, 4 * 2 * 1.2 * size + 4 * ROWS)
        self.assertEqual(sorted(row for each in found for row in each["row"].to_pylist()), list(range(ROWS)))
        for each in found:
            self.assertLess(each.get_total_buffer_size(), 10 * size + 500_000)
            for at in (0, len(each) - 1):
                self.assertTrue(each["value"][at].as_py() == values[each["row"][at].as_py()].as_py())

    def test_list_views_and_runs_of_any_type_store_a_value_once(self):
        blobs = [noise(1), noise(2)]
        words = pa.array(["a", "b"]).dictionary_encode()
        cases = [
            list_views(),
            runs(lists()),
            runs(pa.array(blobs, pa.binary(SIZE))),
            runs(pa.FixedSizeListArray.from_arrays(lists().values, SIZE // 8)),
            runs(pa.StructArray.from_arrays([words, lists()], ["word", "list"])),
            runs(
                pa.UnionArray.from_dense(
                    pa.array([0, 1], "int8"), pa.array([0, 0], "int32"), [lists(), pa.array(blobs)]
                )
            ),
        ]
        for values in cases:
            with self.subTest(str(values.type)):
                self.check(values)

    def test_a_shared_value_may_be_a_hash_key_or_go_through_a_sort(self):
        for values in (list_views(), runs(lists())):
            self.check(values, partitioner="HASH", key=[(0, 0)])
            self.check(values, key=[(1, 0)], ordered=True)

    def test_a_value_is_stored_once_among_many_partitions_or_if_it_is_larger_than_a_chunk(self):
        self.check(list_views(), partitions=9000)
        self.check(runs(lists(3 << 20)), size=3 << 20)

    def test_list_views_mix_shared_lists_with_others_and_hash_by_value(self):
        rng = random.Random(1)
        ranges = [rng.choice([(0, 40), (7, 3), (5, 0), (rng.randrange(900), rng.randrange(99))]) for _ in range(3000)]
        items = pa.array(rng.choices([None, "a", "a string that is too long for a view"], k=1000), pa.string_view())
        nulls = pa.array(rng.random() < 0.1 for _ in ranges)
        shared = pa.ListViewArray.from_arrays(*zip(*ranges, strict=True), items, mask=nulls)
        apart, results = pa.array(shared.to_pylist(), shared.type), []
        with Shuffle(batch_of(shared).schema, 3, partitioner="ROUND_ROBIN") as shuffle:
            for attempt, values in enumerate([apart, apart, shared]):
                writer = shuffle.writer(0, attempt)
                shuffle.write(writer, batch_of(values))
                outcome = shuffle.commit(writer)
                results.append(
                    (outcome, [[row for each in shuffle.read(id) for row in each.to_pylist()] for id in range(3)])
                )
                call("report_lost_output", shuffle.manager, shuffle.handle, attempt, None)
        self.assertTrue(results[1] == results[2])
        rows = sorted((row for part in results[2][1] for row in part), key=lambda row: row["row"])
        self.assertTrue([row["value"] for row in rows] == shared.to_pylist())
