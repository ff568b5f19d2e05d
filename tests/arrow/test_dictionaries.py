"""A dictionary comes back as it was written, sorts by its order, and is stored once for a segment."""

import random
import unittest

import pyarrow as pa
from host import Failure, Shuffle, call, constant, ffi, figure, library, made, new_struct, rows_of

LEVELS = ["low", "unused", "medium", "high"]


def encoded(values, entries, *, ordered=True, index=None):
    places = {entry: at for at, entry in enumerate(entries)}
    indexes = pa.array([None if value is None else places[value] for value in values], index or pa.int32())
    return pa.DictionaryArray.from_arrays(indexes, pa.array(entries), ordered=ordered)


def levels(values, entries=LEVELS, first=0, **settings):
    return pa.record_batch({"level": encoded(values, entries, **settings), "row": range(first, first + len(values))})


def column(batches, name="level"):
    return [value for batch in batches for value in batch[name].to_pylist()]


def dictionaries(batches):
    return {tuple(batch["level"].dictionary.to_pylist()) for batch in batches}


def ipc_bytes(batch, ids, partitions):
    """The size of Arrow IPC streams of the same partitions."""
    sink = pa.MockOutputStream()
    for partition in range(partitions):
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write(batch.filter(pa.array([id == partition for id in ids])))
    return sink.size()


def run(shuffle, maps):
    for index, batches in enumerate(maps):
        shuffle.run_map(batches, [[0] * len(batch) for batch in batches], index)


def sort(maps, flags=0, rows=8192, **settings):
    with Shuffle(maps[0][0].schema, 1, len(maps), key=[(0, flags)], ordered=True, **settings) as shuffle:
        run(shuffle, maps)
        return shuffle.read(0, rows=rows)


class Dictionaries(unittest.TestCase):
    def test_every_batch_has_the_dictionary_that_was_written(self):
        values = ["high"] * 70_000 + ["medium", "low"] + [None] * 20_000
        for ordered in (True, False):
            for codec in ("columnar", "none"):
                batch = levels(values, ordered=ordered)
                maps = [[batch[:80_000], batch[80_000:]], [levels(["low"], ordered=ordered, index=pa.int8())]]
                with Shuffle(batch.schema, 1, 2, options={"spark.cutdeck.codec": codec}) as shuffle:
                    run(shuffle, maps)
                    batches = shuffle.read(0)
                self.assertEqual(dictionaries(batches), {tuple(LEVELS)})
                self.assertEqual([len(batch) for batch in batches[:-1]], [8192] * 10)
                self.assertTrue(column(batches) == [*values, "low"])

    def test_a_dictionary_that_grows_comes_back_whole(self):
        entries = pa.array(f"entry {at}" for at in range(5000))
        columns = [pa.DictionaryArray.from_arrays([size - 1], entries[:size]) for size in (1, 3000, 2, 5000)]
        batches = [pa.record_batch({"level": each}) for each in columns]
        with Shuffle(batches[0].schema, 1) as shuffle:
            run(shuffle, [batches])
            self.assertEqual(column(shuffle.read(0)), column(batches))
            self.assertEqual(shuffle.read(0)[0]["level"].dictionary, entries)

    def test_a_host_may_reuse_the_memory_of_a_large_dictionary(self):
        entries = pa.array(range(100_000))
        batch = pa.record_batch({"level": pa.DictionaryArray.from_arrays([70_000], entries, ordered=True)})
        with Shuffle(batch.schema, 1) as shuffle:
            writer = shuffle.writer()
            for value in (70_000, -1):
                ffi.cast("int64_t *", entries.buffers()[1].address)[70_000] = value
                shuffle.write(writer, batch, [0])
            shuffle.commit(writer)
            self.assertEqual(column(shuffle.read(0)), [70_000, -1])

    def test_an_entry_inserted_in_reused_memory_is_noticed_though_no_row_uses_it(self):
        entries = pa.array(range(0, 200_000, 2))
        with Shuffle(levels([0], [0]).schema, 1) as shuffle:
            writer = shuffle.writer()
            for size in (99_999, 100_000):
                values = pa.DictionaryArray.from_arrays([0], entries[:size], ordered=True)
                shuffle.write(writer, pa.record_batch({"level": values, "row": [0]}), [0])
                ffi.cast("int64_t *", entries.buffers()[1].address)[99_998:100_000] = [199_995, 199_996]
            shuffle.commit(writer)
            self.assertEqual(shuffle.read(0)[0]["level"].dictionary, entries)

    def test_an_ordered_dictionary_sorts_and_is_ranged_by_its_order(self):
        rng = random.Random(1)
        batch = levels(rng.choices(["low", "medium", "high", None], k=3000))
        rank = {value: at for at, value in enumerate([None, *LEVELS])}
        expected = sorted(batch.to_pylist(), key=lambda row: rank[row["level"]])
        self.assertEqual(rows_of(sort([[batch[:1000]], [batch[1000:]]])), list(map(repr, expected)))
        falling = sort([[batch]], constant("DESCENDING") | constant("NULLS_LAST"))
        self.assertEqual(column(falling), [row["level"] for row in expected[::-1]])
        settings = {"partitioner": "RANGE", "key": [(0, 0)], "ordered": True, "samples": batch[:100]}
        with Shuffle(batch.schema, 4, **settings) as shuffle:
            shuffle.run_map([batch])
            parts = [shuffle.read(partition) for partition in range(4)]
        self.assertGreaterEqual(sum(map(bool, parts)), 3)
        self.assertEqual([row for part in parts for row in rows_of(part)], list(map(repr, expected)))

    def test_an_ordered_dictionary_inside_a_key_sorts_by_its_order(self):
        lists = pa.ListArray.from_arrays([0, 1, 3, 5], encoded(["high", "low", "high", "low", "medium"], LEVELS))
        found = column(sort([[pa.record_batch({"level": lists})]]))
        self.assertEqual(found, [["low", "medium"], ["low", "high"], ["high"]])

    def test_a_sort_merges_orders_that_agree_whichever_comes_first(self):
        parts = [["low", "high"], ["medium", "high"], ["low", "unused", "medium"], ["high", "top"]]
        for seed in range(8):
            rng = random.Random(seed)
            rng.shuffle(parts)
            batches = [levels(rng.choices(part, k=500), part, 500 * at) for at, part in enumerate(parts)]
            options = {"spark.shuffle.spill.numElementsForceSpillThreshold": 300} if seed % 2 else {}
            found = sort([batches[:2], batches[2:]], options=options)
            order = [*LEVELS, "top"]
            rows = [row for batch in batches for row in batch.to_pylist()]
            self.assertEqual(rows_of(found), [repr(row) for row in sorted(rows, key=lambda r: order.index(r["level"]))])
            self.assertEqual((len(found), dictionaries(found)), (1, {tuple(order)}))

    def test_orders_that_contradict_each_other_are_kept_apart_or_refused(self):
        batches = [levels(["a", "b"], ["a", "b"]), levels(["a", "b"], ["b", "a"])]
        for maps in ([batches], [batches[:1], batches[1:]]):
            with Shuffle(batches[0].schema, 1, len(maps)) as shuffle:
                run(shuffle, maps)
                self.assertEqual(shuffle.read(0), batches)
            with self.assertRaisesRegex(pa.ArrowInvalid, '"level" cannot be sorted'):
                sort(maps)

    def test_ranges_refuse_an_order_that_is_not_the_samples(self):
        samples = levels(["low", "high"], ["low", "medium", "high"])
        with Shuffle(samples.schema, 3, partitioner="RANGE", key=[(0, 0)], ordered=True, samples=samples) as shuffle:
            writer = shuffle.writer()
            with self.assertRaisesRegex(Failure, '"level" cannot be sorted'):
                shuffle.write(writer, levels(["low"], ["high", "low"]))
            with self.assertRaisesRegex(Failure, '"level" of the batch has a value with no place'):
                shuffle.write(writer, levels(["odd"], ["low", "odd", "high"]))
            shuffle.write(writer, levels(["top", "high", "unused", "low"], [*LEVELS, "top"]))
            shuffle.commit(writer)
            found = [value for partition in range(3) for value in column(shuffle.read(partition))]
        self.assertEqual(found, ["low", "unused", "high", "top"])

    def test_placement_and_digests_depend_on_values_alone(self):
        rng = random.Random(2)
        entries = [f"a long enough entry {at}" for at in range(50)]
        values = rng.choices([*entries, None], k=4000)
        sliced = pa.array(["cut off", *entries])[1:]
        for ordered in (True, False):
            first = encoded(values, entries, ordered=ordered)
            others = [
                encoded(values, [*entries, "unused"], ordered=ordered),
                pa.DictionaryArray.from_arrays(first.indices, sliced, ordered=ordered),
                encoded(values[::-1], entries[::-1], ordered=ordered),
            ]
            self.check_reruns(first, others)
        views = pa.array(entries, pa.string_view())
        shared = pa.concat_arrays([views] * 80)
        self.check_reruns(shared, [pa.array(shared.to_pylist(), pa.string_view()), pa.array(shared.to_pylist())])

    def check_reruns(self, first, others):
        results = []
        with Shuffle(pa.schema({"level": first.type}), 4, partitioner="ROUND_ROBIN") as shuffle:
            for attempt, values in enumerate([first, first, *others]):
                writer = shuffle.writer(0, attempt)
                shuffle.write(writer, pa.record_batch({"level": values}))
                results.append((shuffle.commit(writer), [column(shuffle.read(id)) for id in range(4)]))
                call("report_lost_output", shuffle.manager, shuffle.handle, attempt, None)
        self.assertTrue(all(result == results[1] for result in results[2:]))

    def test_repeated_values_take_no_more_than_arrow_ipc(self):
        rng = random.Random(3)
        for rows, count, size in [(100_000, 2000, 200), (20_000, 100, 16 << 10)]:
            entries = pa.array([rng.randbytes(size) for _ in range(count)])
            indexes = pa.array(rng.choices(range(count), k=rows), pa.int16())
            batch = pa.record_batch({"level": pa.DictionaryArray.from_arrays(indexes, entries)})
            ids = rng.choices(range(16), k=rows)
            most, views = ipc_bytes(batch, ids, 16), entries.cast(pa.binary_view())
            sixteen = views.buffers()[1].to_pybytes()
            picked = pa.py_buffer(b"".join(sixteen[16 * at : 16 * at + 16] for at in indexes.to_pylist()))
            shared = pa.Array.from_buffers(views.type, rows, [None, picked, *views.buffers()[2:]])
            cuts = range(0, rows, 5000)
            forms = {
                "one dictionary": [batch[at : at + 5000] for at in cuts],
                "a dictionary for each batch": [
                    pa.record_batch({"level": batch["level"][at : at + 5000].dictionary_decode().dictionary_encode()})
                    for at in cuts
                ],
                "views": [pa.record_batch({"level": shared[at : at + 5000]}) for at in cuts],
            }
            expected = [entries[at].as_py() for at, id in zip(indexes.to_pylist(), ids, strict=True) if id == 3]
            for name, batches in forms.items():
                with self.subTest(name, size=size), Shuffle(batches[0].schema, 16) as shuffle:
                    writer = shuffle.run_map(batches, [ids[at : at + 5000] for at in cuts])
                    # IPC has 16 bytes for a view.
                    self.assertLessEqual(figure(writer, "BYTES_WRITTEN"), most + (14 * rows if name == "views" else 0))
                    found = shuffle.read(3)
                    self.assertTrue(column(found) == expected)
                    self.assertLess(sum(each.get_total_buffer_size() for each in found), count * size * 2)

    def test_round_robin_and_runs_store_an_entry_once_too(self):
        blobs = [random.Random(at).randbytes(20_000) for at in range(5)]
        runs = pa.RunEndEncodedArray.from_arrays(range(2000, 10_001, 2000), blobs)
        for values in (encoded(blobs * 2000, blobs, ordered=False), runs):
            batch = pa.record_batch({"level": values, "row": range(10_000)})
            with Shuffle(batch.schema, 4, partitioner="ROUND_ROBIN") as shuffle:
                self.assertLess(figure(shuffle.run_map([batch]), "BYTES_WRITTEN"), 4 * 5 * 20_000 + 50_000)
                found = shuffle.read(2)
                written = values.to_pylist()
                self.assertTrue(column(found) == [written[row] for row in column(found, "row")])

    def test_a_large_dictionary_comes_back_whole_with_few_partitions_or_an_order(self):
        entries = pa.array(f"{at * 7919 % 20_011:020}" for at in range(20_000))
        for partitions, budget, ordered in [(16, "8m", False), (600, "1g", False), (9000, "12m", True)]:
            values = pa.DictionaryArray.from_arrays(range(0, 20_000, 50), entries, ordered=ordered)
            batch = pa.record_batch({"level": values})
            with Shuffle(batch.schema, partitions, 2, options={"spark.cutdeck.memory.budget": budget}) as shuffle:
                for index in range(2):
                    shuffle.run_map([batch[:100], batch[100:]], [[0, 7] * 50, [7] * 300], index)
                found = shuffle.read(0)
            self.assertEqual(column(found), column([batch])[:100:2] * 2)
            self.assertTrue(all(each["level"].dictionary == entries for each in found))

    def test_a_dictionary_is_not_copied_to_every_partition_without_limit(self):
        rng = random.Random(4)
        entries = pa.array(rng.randbytes(rng.choice([20, 20, 100])) for _ in range(20_000))
        indexes = pa.array(rng.choices([None, *range(20_000)], k=20_000))
        categorical = pa.DictionaryArray.from_arrays(indexes, entries)
        # As Parquet has it: the distinct values, in order of appearance.
        encoding = categorical.dictionary_decode().dictionary_encode()
        for values, partitions in [(categorical, 2000), (categorical, 9000), (encoding, 200)]:
            batch = pa.record_batch({"level": values, "row": range(20_000)})
            with Shuffle(batch.schema, partitions, partitioner="HASH", key=[(1, 0)]) as shuffle:
                writer = shuffle.run_map([batch[:5000], batch[5000:]])
                self.assertLess(figure(writer, "BYTES_WRITTEN"), 2 * batch.nbytes)
                self.assertTrue(sorted(rows_of(shuffle.read(0, partitions))) == sorted(rows_of([batch])))

    def test_a_dictionary_past_the_budget_is_refused_only_if_it_is_ordered(self):
        entries = pa.array(random.Random(at).randbytes(10_000) for at in range(1000))
        batch = pa.record_batch({"level": pa.DictionaryArray.from_arrays([5, 999, 5], entries)})
        options = {"spark.cutdeck.memory.budget": "12m"}
        for kind in (batch["level"].type, pa.binary_view()):
            with Shuffle(pa.schema({"level": kind}), 1, options=options) as shuffle:
                run(shuffle, [[batch, batch]])
                self.assertEqual(column(shuffle.read(0)), column([batch, batch]))
        with (
            Shuffle(pa.schema({"level": pa.dictionary(pa.int64(), pa.binary(), True)}), 1, options=options) as shuffle,
            self.assertRaisesRegex(Failure, 'ordered dictionary of field "level" needs'),
        ):
            run(shuffle, [[batch]])

    def test_dictionaries_that_differ_send_each_partition_only_its_values(self):
        batches = [levels(part, part, ordered=False) for part in ([f"{at}{n:020}" for n in range(5000)] for at in "ab")]
        with Shuffle(batches[0].schema, 200, partitioner="HASH", key=[(0, 0)]) as shuffle:
            self.assertLess(figure(shuffle.run_map(batches), "BYTES_WRITTEN"), sum(each.nbytes for each in batches))
            self.assertEqual(sorted(column(shuffle.read(0, 200))), column(batches))

    def test_null_and_empty_entries_and_any_first_byte_stay_apart(self):
        entries = [b"\xff", None, b"", b"\xff\xff", b"\xffa", b"a"]
        for kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
            batches = [
                pa.record_batch({"level": pa.DictionaryArray.from_arrays(range(6), pa.array(each, kind))})
                for each in (entries, entries[::-1])
            ]
            self.assertEqual(dictionaries(sort([batches[:1]])), {tuple(entries)})
            self.assertEqual(
                column(sort([batches])), [None, None, *sorted(each for each in entries * 2 if each is not None)]
            )

    def test_an_ordered_dictionary_inside_another_sorts_by_its_order(self):
        def nested(order, indexes):
            inner = pa.StructArray.from_arrays([encoded(order, LEVELS)], ["size"])
            return pa.record_batch({"level": pa.DictionaryArray.from_arrays(indexes, inner)})

        batches = [nested(["high", "low", "medium"], [0, 1, 2, 0]), nested(["medium", "low"], [1, 0])]
        expected = ["low", "low", "medium", "medium", "high", "high"]
        found = sort([batches[:1], batches[1:]])
        self.assertEqual([row["size"] for row in column(found)], expected)
        self.assertEqual(found[0]["level"].dictionary.field("size").dictionary.to_pylist(), LEVELS)
        settings = {"partitioner": "RANGE", "key": [(0, 0)], "ordered": True, "samples": batches[0]}
        with Shuffle(batches[0].schema, 3, **settings) as shuffle:
            shuffle.run_map(batches)
            self.assertEqual([row["size"] for id in range(3) for row in column(shuffle.read(id))], expected)

    def test_a_dictionary_of_an_ordered_dictionary_is_refused_as_a_sort_key(self):
        twice = pa.dictionary(pa.int8(), pa.dictionary(pa.int8(), pa.string(), True))
        schema = pa.schema({"other": pa.list_(pa.int8()), "level": twice})
        with Shuffle(schema, 1, key=[(0, 0)], ordered=True) as shuffle:
            shuffle.writer()
        with (
            self.assertRaisesRegex(Failure, '"level" cannot be sorted'),
            Shuffle(schema, 1, key=[(1, 0)], ordered=True) as shuffle,
        ):
            shuffle.writer()

    def test_batches_share_a_dictionary_with_as_many_entries_as_rows(self):
        entries = pa.array(f"entry {at}" for at in range(30_000, 0, -1))
        batch = pa.record_batch({"level": pa.DictionaryArray.from_arrays(range(30_000), entries, ordered=True)})
        found = sort([[batch[at : at + 1024] for at in range(29_696, -1, -1024)]], rows=1024)
        self.assertEqual(column(found), entries.to_pylist())
        self.assertEqual(len({each["level"].dictionary.buffers()[2].address for each in found}), 1)
        self.assertEqual(found[0]["level"].dictionary, entries)

    def test_dictionaries_that_keep_changing_stay_within_the_budget(self):
        def batch(seed):
            entries = [random.Random(100 * seed + at).randbytes(2000) for at in range(100)]
            return pa.record_batch({"level": encoded(entries * 2, entries, ordered=False)})

        maps = [[batch(at) for at in range(50)], *([batch(at)] for at in range(50, 100))]
        written = column(each for batches in maps for each in batches)
        for settings, expected in [({}, written), ({"key": [(0, 0)], "ordered": True}, sorted(written))]:
            options = {"spark.cutdeck.memory.budget": "12m"}
            with Shuffle(maps[0][0].schema, 1, len(maps), options=options, **settings) as shuffle:
                run(shuffle, maps)
                self.assertTrue(column(shuffle.read(0)) == expected)

    def test_a_block_that_is_cut_after_its_dictionary_is_not_whole(self):
        batch, array = levels(["low"]), new_struct("Array")
        with Shuffle(batch.schema, 1, options={"spark.cutdeck.codec": "none"}) as shuffle:
            shuffle.run_map([batch], [[0]])
            data = next(shuffle.directory.rglob("*.data")).read_bytes()
            cut = data + data[: 4 + data[3] + 4]
            decoder = made("decoder", "open_decoder", shuffle.manager, shuffle.dependency)
            shuffle.callback(library.cutdeck_decoder_free, decoder)
            call("decoder_expect", decoder, 0, 1, len(cut))
            call("decoder_feed", decoder, cut, len(cut), ffi.new("size_t *"))
            call("decoder_end_block", decoder)
            with self.assertRaisesRegex(Failure, "cut short"):
                call("decoder_next_arrow", decoder, 10, array)
