"""Damaged output, failed tasks and killed tasks, on one JVM."""

import os
import random
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import (
    ENCRYPTED,
    PLAIN,
    SparkCase,
    ends,
    expected,
    files,
    index_of,
    numbers,
    summary,
    total,
    unfinished_files,
    wait_for,
)
from pyspark.sql.functions import udf


def flip(data):
    stored = bytearray(data.read_bytes())
    stored[len(stored) // 2] ^= 4
    data.write_bytes(stored)


def cut(data):
    os.truncate(data, data.stat().st_size - 1)


def cut_between_partitions(data):
    os.truncate(data, struct.unpack_from(">q", index_of(data).read_bytes(), 8)[0])


def zero(data):
    data.write_bytes(bytes(data.stat().st_size))


def lose_index(data):
    index_of(data).unlink()


DAMAGE = (flip, cut, cut_between_partitions, zero, Path.unlink, lose_index)


class Damage(SparkCase):
    master = "local[2,2]"
    marker = PLAIN

    def assert_recovers(self, read, kinds=DAMAGE):
        """`read` reads one shuffle again at each call."""
        with self.spark.native(self.marker) as made:
            answer = read()
        for damage in kinds:
            with self.subTest(damage=damage.__name__):
                self.spark.tasks()
                map_id = self.spark.statuses(made[0])[1].mapId()
                damage(files(made[0], f"{map_id}_0.data")[0])
                self.assertEqual(read(), answer)
                tasks = self.spark.tasks()
                self.assertEqual(ends(tasks), {"Success", "FetchFailed"})
                blocks = {tuple(task["block"][:3]) for task in tasks if "block" in task}
                self.assertEqual(blocks, {(made[0], map_id, 1)})

    def test_rows_in_single_blocks(self):
        frame = numbers(self.session, 3000).repartition(3, "id").coalesce(1)
        self.assert_recovers(lambda: sorted(frame.collect()))

    def test_rows_in_batches_of_blocks(self):
        adaptive = {"spark.sql.adaptive.enabled": "true", "spark.sql.shuffle.partitions": "8"}
        with self.spark.sql_settings(adaptive):
            frame = numbers(self.session, 3000).repartition("id")
            self.assert_recovers(lambda: sorted(frame.collect()))

    def test_blocks_that_go_straight_to_a_sorter(self):
        frame = numbers(self.session, 3000).repartition(3, "id").sortWithinPartitions("text").coalesce(1)
        self.assert_recovers(frame.collect)

    def test_serialized_records(self):
        pairs = self.spark.context.parallelize(range(3000), 2).map(lambda number: (number, str(number)))
        pairs_by_key = []

        def read():
            if not pairs_by_key:
                pairs_by_key.append(pairs.partitionBy(3).coalesce(1))
            return sorted(pairs_by_key[0].collect())

        self.assert_recovers(read)

    def test_a_map_that_fails_halfway_is_run_again(self):
        frame = numbers(self.session, 20_000).where("if(id = 9000, fault('fail once', id), id) >= 0")
        with self.spark.native(self.marker) as made:
            self.assertEqual(summary(frame.repartition(3, "id")), expected(20_000))
        self.assertEqual(ends(self.spark.tasks()), {"Success", "ExceptionFailure"})
        self.assertEqual((len(files(made[0])), unfinished_files()), (6, []))


class DamageFoundEarly(Damage):
    settings = (("spark.shuffle.detectCorrupt.useExtraMemory", True),)


class DamageUnderEncryption(Damage):
    settings = (("spark.io.encryption.enabled", True),)
    marker = ENCRYPTED


class Kills(SparkCase):
    settings = (("spark.shuffle.spill.numElementsForceSpillThreshold", 5000),)

    def kill(self, job, delay, interrupt, after=lambda: True):
        """Cancels a job that would never end."""

        def run():
            self.spark.context.setJobGroup("doomed", "", interruptOnCancel=interrupt)
            job()

        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run)
            try:
                wait_for(lambda: running.done() or (self.spark.log.running() and after()), "the job to start")
                time.sleep(delay)
            finally:
                while not running.done():
                    self.spark.context.cancelJobGroup("doomed")
                    time.sleep(0.05)
        self.assertIn("cancelled", str(running.exception()))

    def open_shuffle_files(self):
        targets = []
        for descriptor in Path(f"/proc/{self.spark.jvm.ProcessHandle.current().pid()}/fd").iterdir():
            with suppress(FileNotFoundError):
                targets.append(os.readlink(descriptor))
        return [target for target in targets if "/shuffle_" in target]

    def assert_nothing_is_left(self):
        env = self.spark.env
        self.assertEqual(env.memory().executionMemoryUsed(), 0)
        self.assertEqual((unfinished_files(), self.open_shuffle_files()), ([], []))
        wait_for(lambda: self.spark.metric("shuffle.memory.reserved").getValue() == 0, "native memory to be freed")
        with self.spark.native():
            self.assertEqual(summary(numbers(self.session, 100).repartition(3, "id")), expected(100))

    def test_at_random_points_of_write_merge_and_read(self):
        chance = random.Random(1)
        for attempt in range(12):
            rows = self.session.range(0, 300_000, 1, 4).repartition(3, "id").repartition(2, "id", "id")
            rows = rows.sortWithinPartitions("id").repartition(2).where("if(id > 290000, fault('stall', id), 0) > 0")
            self.kill(rows.collect, chance.random() ** 2, interrupt=attempt % 2 == 0)
            self.assertLessEqual(ends(self.spark.tasks()), {"Success", "TaskKilled"})
        self.assert_nothing_is_left()

    def test_a_writer_that_has_spilled(self):
        rows = self.session.range(0, 50_000, 1, 1).where("if(id = 40000, fault('stall', id), id) >= 0")
        self.kill(rows.repartition(3, "id").collect, 0, interrupt=False, after=self.open_shuffle_files)
        self.assertEqual(ends(self.spark.tasks()), {"TaskKilled"})
        self.assert_nothing_is_left()

    def test_a_python_udf_under_limit(self):
        # Before Spark 4, a thread of its own feeds Python from the shuffle, and can outlive the task.
        same = udf(lambda text: text, "string", useArrow=False)
        slow = udf(lambda text: time.sleep(0.001) or text, "string", useArrow=False)
        rows = numbers(self.session, 60_000).repartition(2, "id")
        chance = random.Random(2)
        for attempt in range(4):
            with self.spark.native():
                # The filter keeps the limit above the function.
                taken = rows.select("id", same("text").alias("text")).where("text != ''").limit(5)
                self.assertEqual(summary(taken)[::2], (5, 0))
            self.assertLess(total(self.spark.tasks(), "recordsRead"), 60_000)
            endless = rows.select("id", slow("text").alias("text")).where("fault('stall', length(text) + 0L) > 0")
            self.kill(endless.limit(5).collect, chance.random() * 2, interrupt=attempt % 2 == 0)
            self.assertLessEqual(ends(self.spark.tasks()), {"Success", "TaskKilled"})
        self.assert_nothing_is_left()
