"""Results, plans and figures under Spark's default settings, on local[2]."""

import struct
import zlib

from harness import (
    LOCAL_DIR,
    SparkCase,
    expected,
    files,
    final_plan,
    index_of,
    numbers,
    summary,
    total,
    unfinished_files,
)
from same_rows import SameRows

ADAPTIVE = {"spark.sql.adaptive.enabled": "true", "spark.sql.shuffle.partitions": "8"}
SUMS = [sum(range(key, 5000, 100)) for key in range(100)]


class Results(SameRows, SparkCase):
    def test_rows_of_no_fields_and_empty_maps(self):
        with self.spark.native():
            self.assertEqual(self.session.range(0, 70_000, 1, 2).select().repartition(3).count(), 70_000)
            self.assertEqual(summary(numbers(self.session, 1, maps=3).repartition(2, "id")), expected(1))

    def test_rows_larger_than_any_buffer(self):
        table = self.session.range(0, 6, 1, 2).selectExpr("id", "repeat(md5(string(id)), int(id % 3 * 40000)) text")
        self.assert_same_shuffle(table, 2, 6)

    def test_more_partitions_than_spark_tracks_exactly(self):
        with self.spark.native():
            self.assertEqual(summary(numbers(self.session, 900).repartition(2001, "id").coalesce(2)), expected(900))

    def test_a_python_rdd(self):
        with self.spark.native():
            words = self.spark.context.parallelize(["to", "be", "or", "not", "to", "be"], 2).map(lambda word: (word, 1))
            self.assertEqual(words.reduceByKey(int.__add__).collectAsMap(), {"to": 2, "be": 2, "or": 1, "not": 1})

    def test_shuffles_that_fall_back(self):
        for operation in "reduce", "group":
            before = self.spark.fallen_back("SERIALIZER")
            self.assertEqual(self.spark.pairs(operation, 5000), SUMS)
            self.assertEqual(self.spark.fallen_back("SERIALIZER"), before + 1)

    def test_a_planned_shuffle_keeps_its_choice(self):
        frame = numbers(self.session, 100).repartition(2, "id")
        with self.spark.native():
            rows = frame.collect()
        with self.spark.stock():
            self.assertCountEqual(frame.collect(), rows)


class Adaptive(SparkCase):
    settings = ADAPTIVE

    def test_coalesced_partitions_are_fetched_in_batches(self):
        for batches, blocks in ("true", 2), ("false", 16):
            with self.spark.sql_settings({"spark.sql.adaptive.fetchShuffleBlocksInBatch": batches}):
                frame = numbers(self.session, 2000).repartition("id")
                with self.spark.native():
                    self.assertEqual(sorted(row.id for row in frame.collect()), list(range(2000)))
            self.assertIn("AQEShuffleRead coalesced", final_plan(frame))
            self.assertEqual(total(self.spark.tasks(), "blocks"), blocks)

    def test_a_skewed_partition_is_split(self):
        limits = ("skewJoin.skewedPartitionThresholdInBytes", "advisoryPartitionSizeInBytes")
        left = numbers(self.session, 8000, maps=4).selectExpr("*", "if(id % 10 = 0, id, 1) key")
        frame = left.join(self.session.range(0, 8000, 1, 1).toDF("key"), "key")
        with self.spark.sql_settings({f"spark.sql.adaptive.{limit}": "20k" for limit in limits}), self.spark.native():
            self.assertEqual(sorted(row.id for row in frame.collect()), list(range(8000)))
        self.assertIn("skew=true", final_plan(frame))

    def test_data_size_decides_a_broadcast_and_local_reads(self):
        # The smaller side is 1,000 rows of 16 bytes.
        for threshold, broadcasts in (16_000, True), (15_999, False):
            frame = numbers(self.session, 3000).join(self.session.range(0, 1000, 1, 2), "id")
            limit = {"spark.sql.adaptive.autoBroadcastJoinThreshold": str(threshold)}
            with self.spark.sql_settings(limit), self.spark.native():
                self.assertEqual(sorted(row.id for row in frame.collect()), list(range(1000)))
            self.assertEqual("BroadcastHashJoin" in final_plan(frame), broadcasts)
            self.assertEqual("AQEShuffleRead local" in final_plan(frame), broadcasts)


class Bookkeeping(SparkCase):
    def shuffle(self):
        with self.spark.native() as made:
            self.assertEqual(summary(numbers(self.session, 5000).repartition(3, "id")), expected(5000))
        return made[0]

    def test_the_figures_of_the_ui(self):
        stored = sum(path.stat().st_size for path in files(self.shuffle(), ".data"))
        tasks = self.spark.tasks()
        wanted = {"recordsWritten": 5000, "recordsRead": 5000, "bytesWritten": stored, "bytesRead": stored}
        wanted |= {"blocks": 6, "diskSpilled": 0, "memorySpilled": 0}
        self.assertEqual({figure: total(tasks, figure) for figure in wanted}, wanted)
        self.assertGreater(total(tasks, "writeTime"), 0)
        self.assertGreater(total(tasks, "peakMemory"), 0)

    def test_an_abandoned_reader_counts_the_rows_that_were_taken(self):
        with self.spark.native():
            self.assertEqual(len(numbers(self.session, 5000).repartition(3, "id").take(7)), 7)
        self.assertEqual(total(self.spark.tasks(), "recordsRead"), 7)

    def test_checksum_files_describe_the_stored_bytes(self):
        data = files(self.shuffle(), ".data")[0]
        offsets = struct.unpack(">4q", index_of(data).read_bytes())
        sums = struct.unpack(">3q", next(LOCAL_DIR.rglob(f"{data.stem}.checksum.ADLER32")).read_bytes())
        self.assertEqual(sums, tuple(zlib.adler32(data.read_bytes()[offsets[n] : offsets[n + 1]]) for n in range(3)))

    def test_removing_a_shuffle_removes_its_files(self):
        shuffle = self.shuffle()
        self.assertEqual((len(files(shuffle)), unfinished_files()), (6, []))
        self.spark.env.blocks().removeShuffle(shuffle, True)
        self.assertEqual(files(shuffle), [])
