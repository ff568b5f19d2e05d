"""What readers deliver is what pyarrow sees in the batches that were written."""

import os
import random
import unittest

import pyarrow as pa
from arrays import LEAVES, random_batch, random_schema
from host import Shuffle, address, call, constant, ffi, figure, library, made, new_struct, rows_of, sized

SEEDS = range(int(os.environ.get("CUTDECK_SEEDS", 150)))
OPTIONS = [
    {},
    {},
    {"spark.shuffle.sort.bypassMergeThreshold": 0},
    {"spark.shuffle.spill.numElementsForceSpillThreshold": 250},
    {"spark.cutdeck.memory.budget": "8m"},
    {"spark.cutdeck.encryption.key": "00" * 16},
    *({"spark.cutdeck.codec": codec} for codec in ("columnar-zstd", "lz4", "zstd", "none")),
]


def sales(count, first=0):
    numbers = pa.array(range(first, first + count))
    words = pa.array([None if n % 11 == 0 else f"word {n * 7919 % 1009}" for n in range(first, first + count)])
    tags = pa.ListArray.from_arrays(range(count + 1), words)
    return pa.record_batch({"number": numbers, "word": words, "tags": tags})


class RoundTrips(unittest.TestCase):
    def check(self, rng, schema, sizes, partitions, **settings):
        maps = [[random_batch(rng, schema, size) for size in sizes] for _ in range(2)]
        used = rng.sample(range(partitions), min(partitions, 3))
        expected = {partition: [] for partition in used}
        with Shuffle(schema, partitions, len(maps), **settings) as shuffle:
            for index, batches in enumerate(maps):
                ids = [rng.choices(used, k=len(batch)) for batch in batches]
                shuffle.run_map(batches, ids, index)
                for partition, row in zip((id for each in ids for id in each), rows_of(batches), strict=True):
                    expected[partition].append(row)
            for partition, rows in expected.items():
                self.assertTrue(rows_of(shuffle.read(partition, rows=rng.choice([7, 100, 8192]))) == rows)

    def test_random_schemas(self):
        for seed in SEEDS:
            rng = random.Random(seed)
            schema, options = random_schema(rng), rng.choice(OPTIONS)
            sizes = rng.choices([0, 1, 5, 64, 400], k=3)
            partitions, flags = rng.choice([1, 3, 3, 300, 5000]), rng.choice([0, constant("NOT_RELOCATABLE")])
            with self.subTest(seed=seed, schema=str(schema), options=options):
                self.check(rng, schema, sizes, partitions, options=options, flags=flags)

    def test_random_schemas_through_the_sorter(self):
        for seed in SEEDS[: len(SEEDS) // 3]:
            rng = random.Random(seed)
            schema = random_schema(rng)
            batch, key = random_batch(rng, schema, 300), [(at, 0) for at in range(len(schema))]
            settings = {"key": key, "ordered": True, "options": rng.choice(OPTIONS)}
            with self.subTest(seed=seed), Shuffle(schema, 3, partitioner="ROUND_ROBIN", **settings) as shuffle:
                shuffle.run_map([batch])
                self.assertTrue(sorted(rows_of(shuffle.read(0, 3))) == sorted(rows_of([batch])))

    def test_every_flat_type_twice_over_fills_frames_and_several_masks(self):
        schema = pa.schema((f"c{at}", kind) for at, kind in enumerate(2 * LEAVES))
        self.check(random.Random(1), schema, [500, 500], 2)

    def test_rows_too_wide_for_a_block(self):
        schema = pa.schema((f"c{at}", pa.int64()) for at in range(20_000))
        batch = pa.record_batch([pa.array([at, None, -at]) for at in range(len(schema))], schema=schema)
        with Shuffle(schema, 1) as shuffle:
            shuffle.run_map([batch], [[0, 0, 0]])
            self.assertEqual(shuffle.read(0), [batch])

    def test_no_columns(self):
        batch = pa.record_batch({"gone": range(30_000)}).select([])
        with Shuffle(batch.schema, 3, partitioner="ROUND_ROBIN") as shuffle:
            shuffle.run_map([batch])
            self.assertEqual([len(each) for each in shuffle.read(1)], [8192, 1808])
        with Shuffle(batch.schema, 2) as shuffle:
            shuffle.run_map([batch], [[0, 1, 1] * 10_000])
            self.assertEqual(sum(map(len, shuffle.read(1))), 20_000)

    def test_large_tasks_keep_their_order_whatever_the_memory_and_threads(self):
        batches = [sales(50_000, first) for first in range(0, 400_000, 50_000)]
        ids = [[n % 7 for n in batch["number"].to_pylist()] for batch in batches]
        expected = pa.Table.from_batches(batches).take(list(range(3, 400_000, 7)))
        for partitions, budget, threads in [(7, "1g", 1), (7, "7m", 0), (2000, "1g", 0), (2000, "12m", 0)]:
            options = {"spark.cutdeck.memory.budget": budget, "spark.cutdeck.threads": threads}
            with self.subTest(options), Shuffle(expected.schema, partitions, options=options) as shuffle:
                writer = shuffle.run_map(batches, ids)
                self.assertEqual(figure(writer, "RECORDS_WRITTEN"), 400_000)
                self.assertEqual(figure(writer, "SPILLS") > 0, budget != "1g")
                self.assertTrue(pa.Table.from_batches(shuffle.read(3)).equals(expected))

    def test_small_frames_are_joined_to_the_size_asked_for(self):
        with Shuffle(sales(2).schema, 1, 50) as shuffle:
            for index in range(50):
                shuffle.run_map([sales(21, 21 * index)], [[0] * 21], index)
            batches = shuffle.read(0, rows=500)
            self.assertEqual([len(batch) for batch in batches], [500, 500, 50])
            self.assertEqual(rows_of(batches), rows_of([sales(1050)]))

    def test_large_values_and_dictionaries_that_expand(self):
        rng = random.Random(2)
        blobs = pa.array([b"", rng.randbytes(200_000), b"x" * 5_000_000, None])
        shared = pa.DictionaryArray.from_arrays([1, 1, 0, 2, 3] + [1] * 200, blobs)
        batch = pa.record_batch({"shared": shared, "list": [[1] * 400_000, None, *[[2]] * 203]})
        with Shuffle(batch.schema, 2, options={"spark.cutdeck.memory.budget": "100m"}) as shuffle:
            writer = shuffle.run_map([batch], [[0] * 205])
            self.assertLess(figure(writer, "PEAK_MEMORY"), 100 << 20)
            self.assertTrue([row for each in shuffle.read(0) for row in each.to_pylist()] == batch.to_pylist())

    def test_batches_are_cut_where_indexes_and_run_ends_would_overflow(self):
        indexes = pa.array(range(128), pa.int8())
        words = [pa.DictionaryArray.from_arrays(indexes, [f"{n} {at}" for at in range(128)]) for n in range(5)]
        runs = pa.RunEndEncodedArray.from_arrays(pa.array([30_000], pa.int16()), ["same"])
        for columns in (words, [runs] * 3):
            batches = [pa.record_batch({"column": column}) for column in columns]
            with Shuffle(batches[0].schema, 1) as shuffle:
                shuffle.run_map(batches, [[0] * len(batch) for batch in batches])
                self.assertTrue(rows_of(shuffle.read(0, rows=100_000)) == rows_of(batches))

    def test_a_required_dictionary_has_no_nulls_under_a_null_struct(self):
        word = pa.field("word", pa.dictionary(pa.int8(), pa.string()), nullable=False)
        outer = pa.struct([pa.field("inner", pa.struct([word]), nullable=False)])
        rows = [{"outer": None}, {"outer": {"inner": {"word": "a"}}}, {"outer": None}]
        with Shuffle(pa.schema({"outer": outer}), 1) as shuffle:
            words = pa.DictionaryArray.from_arrays(pa.array([0] * 3, pa.int8()), ["a"])
            inner, nulls = pa.StructArray.from_arrays([words], fields=[word]), pa.array([True, False, True])
            column = pa.StructArray.from_arrays([inner], type=outer, mask=nulls)
            shuffle.run_map([pa.record_batch({"outer": column})], [[0] * 3])
            batches = shuffle.read(0, rows=2)
        self.assertEqual([row for batch in batches for row in batch.to_pylist()], rows)
        self.assertEqual([batch["outer"].field(0).field(0).null_count for batch in batches], [0, 0])

    def test_a_dictionary_keeps_its_extension_type(self):
        ids = pa.ExtensionArray.from_storage(pa.uuid(), pa.array([bytes(16)], pa.binary(16)))
        batch = pa.record_batch({"id": pa.DictionaryArray.from_arrays([0, 0], ids)})
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0, 0]])
            self.assertEqual(shuffle.read(0), [batch])

    def test_a_null_among_large_values_takes_a_few_copies(self):
        size = 3 << 20
        pixels = pa.Array.from_buffers(pa.uint8(), 2 * size, [None, pa.py_buffer(random.Random(5).randbytes(2 * size))])
        null = pa.array([False, True])
        images = pa.FixedSizeListArray.from_arrays(pixels, size, mask=null)
        views = pa.ListViewArray.from_arrays([size, 0], [size, size], pixels, mask=null)
        nested = pa.ListArray.from_arrays(
            [0, 2], pa.FixedSizeListArray.from_arrays(pixels[:size], size // 2, mask=null)
        )
        for column in (images, views, nested):
            batch = pa.record_batch({"image": column, "label": pa.array(["a"] * len(column)).dictionary_encode()})
            with Shuffle(batch.schema, 1, options={"spark.cutdeck.memory.budget": "48m"}) as shuffle:
                shuffle.run_map([batch], [[0] * len(batch)])
                self.assertTrue(pa.Table.from_batches(shuffle.read(0)).equals(pa.table(batch)))

    def test_an_empty_partition_of_many_columns_can_be_sorted(self):
        batch = pa.record_batch({f"c{at}": [at] for at in range(70)})
        with Shuffle(batch.schema, 2, key=[(0, 0)], ordered=True, remote=True) as shuffle:
            shuffle.run_map([batch], [[1]])
            self.assertEqual([shuffle.read(0), shuffle.read_with_waker(1, 10)], [[], [batch]])

    def test_a_full_writer_spills_for_a_large_row(self):
        small = pa.record_batch({"blob": [random.Random(n).randbytes(100) for n in range(8192)]})
        large = pa.record_batch({"blob": [bytes(9 << 20)]})
        with Shuffle(small.schema, 1, options={"spark.cutdeck.memory.budget": "64m"}) as shuffle:
            shuffle.run_map([small] * 45 + [large], [[0] * 8192] * 45 + [[0]])
            self.assertEqual(sum(map(len, shuffle.read(0))), 45 * 8192 + 1)

    def test_long_rows_at_the_start_do_not_make_every_frame_small(self):
        long, short = pa.record_batch({"text": ["x" * 3000] * 160}), pa.record_batch({"text": ["y"] * 200_000})
        with Shuffle(long.schema, 1) as shuffle:
            writer = shuffle.run_map([long, short], [[0] * 160, [0] * 200_000])
            self.assertLess(figure(writer, "BYTES_WRITTEN"), 50_000)
            self.assertTrue(pa.Table.from_batches(shuffle.read(0)).equals(pa.Table.from_batches([long, short])))

    def test_a_writer_with_host_memory_goes_on_after_each_grant(self):
        batch, ids = sales(300_000), [n % 5 for n in range(300_000)]
        options = sized("task_options", flags=constant("TASK_HOST_MEMORY"))
        with Shuffle(batch.schema, 5000) as shuffle:
            writer, first, needed, grants = shuffle.writer(options=options), 0, ffi.new("size_t *"), 0
            while (answer := shuffle.write(writer, batch, ids, first))[0] == constant("NEED_MEMORY"):
                first, grants = first + answer[1], grants + 1
                call("writer_memory", writer, needed, None)
                call("writer_grant", writer, needed[0]) if grants % 3 else call("writer_spill", writer, None)
            shuffle.commit(writer)
            self.assertGreater(grants, 3)
            expected = pa.table(batch).take(list(range(2, 300_000, 5)))
            self.assertTrue(pa.Table.from_batches(shuffle.read(2)).equals(expected))

    def test_a_decoder_gives_the_rows_of_a_data_file_fed_in_pieces(self):
        batch, taken, batches = sales(20_000), ffi.new("size_t *"), []
        with Shuffle(batch.schema, 1) as shuffle:
            shuffle.run_map([batch], [[0] * len(batch)])
            data = next(shuffle.directory.rglob("*.data")).read_bytes()
            decoder = made("decoder", "open_decoder", shuffle.manager, shuffle.dependency)
            shuffle.callback(library.cutdeck_decoder_free, decoder)
            call("decoder_expect", decoder, 0, 1, len(data))
            array = new_struct("Array")
            while (status := call("decoder_next_arrow", decoder, 3000, array)) != constant("DONE"):
                if status == constant("OK"):
                    batches.append(pa.RecordBatch._import_from_c(address(array), batch.schema))
                elif data:
                    call("decoder_feed", decoder, data, min(len(data), 999), taken)
                    data = data[taken[0] :]
                else:
                    call("decoder_end_block", decoder)
        self.assertEqual([len(each) for each in batches], [3000] * 6 + [2000])
        self.assertTrue(pa.Table.from_batches(batches).equals(pa.table(batch)))

    def test_a_rerun_is_compared_by_its_rows_not_by_how_they_came(self):
        batch = sales(3000)
        changed = batch.set_column(1, "word", pa.array([*batch["word"].to_pylist()[:-1], "other"]))
        with Shuffle(batch.schema, 1) as shuffle:
            outcomes = []
            backwards = [batch.slice(at, 3) for at in range(2997, -1, -3)]
            for attempt, batches in enumerate([[batch], backwards, [changed]]):
                writer = shuffle.writer(0, attempt)
                for at, each in enumerate(batches):
                    shuffle.write(writer, each, [0] * len(each))
                    if at == 500:
                        call("writer_spill", writer, None)
                outcomes.append(shuffle.commit(writer))
                shuffle.read(0)
                call("report_lost_output", shuffle.manager, shuffle.handle, attempt, None)
            self.assertEqual(outcomes[1], outcomes[0])
            self.assertNotEqual(outcomes[2], outcomes[0])
