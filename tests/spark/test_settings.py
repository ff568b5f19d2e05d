"""Spark's settings are honoured, each in a context of its own."""

import json
import shutil
import struct
import unittest
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import (
    ENCRYPTED,
    LOCAL_DIR,
    PLAIN,
    Spark,
    expected,
    files,
    first_bytes,
    jvm,
    numbers,
    summary,
    total,
    unfinished_files,
)

KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
NO_BYPASS = {"spark.shuffle.sort.bypassMergeThreshold": 0}
FORCED_SPILLS = NO_BYPASS | {"spark.shuffle.spill.numElementsForceSpillThreshold": 700}
KUBERNETES = "org.apache.spark.shuffle.KubernetesLocalDiskShuffleDataIO"
SUMS = [sum(range(key, 5000, 100)) for key in range(100)]
SECRET = b"nobody may read this"


def stored(shuffle):
    return b"".join(path.read_bytes() for path in files(shuffle, ".data"))


class Settings(unittest.TestCase):
    def shuffle(self, spark, marker=PLAIN, rows=5000):
        """Shuffles rows and an RDD, and gives the id of the first."""
        with spark.native(marker) as made:
            self.assertEqual(summary(numbers(spark.session, rows).repartition(3, "id")), expected(rows))
            self.assertEqual(spark.pairs("group", 5000), SUMS)
            self.assertEqual(spark.pairs("sort", 5000), sorted(number % 100 for number in range(5000)))
        self.assertEqual(unfinished_files(), [])
        return made[0]

    def test_forced_spills_with_another_codec_and_checksum(self):
        other = {"spark.io.compression.codec": "ZSTD", "spark.shuffle.checksum.algorithm": "crc32"}
        # Spark trims its settings, and resolves references in them.
        other |= {"spark.shuffle.compress": " true ", "spark.io.compression.zstd.level": "${spark.level}"}
        other |= {"spark.level": 3}
        with Spark(settings=KRYO | FORCED_SPILLS | other) as spark:
            shuffle = self.shuffle(spark)
            for task in filter(lambda task: task["isMap"], spark.tasks()):
                self.assertGreater(min(task["diskSpilled"], task["memorySpilled"]), 0)
            data, index, sums = (files(shuffle, suffix)[0].read_bytes() for suffix in (".data", ".index", ".CRC32"))
            self.assertEqual(struct.unpack(">3q", sums)[0], zlib.crc32(data[: struct.unpack(">4q", index)[1]]))

    def test_a_writer_takes_no_memory_from_a_sorter_of_its_task(self):
        # Spark's sorter holds the task's whole share when the writer starts. The key keeps the sort with Spark.
        pool = {"spark.testing.memory": 10 << 20, "spark.testing.reservedMemory": 0, "spark.buffer.pageSize": "256k"}
        with Spark("local[1]", pool) as spark:
            spills = []
            for mode in spark.native(), spark.stock():
                with mode:
                    rows = numbers(spark.session, 155_000, maps=1).selectExpr("*", "array(text) key")
                    rows = rows.sortWithinPartitions("key").selectExpr("*", "monotonically_increasing_id() place")
                    rows.repartition(200, "id").take(1)
                spills.append(total(spark.tasks(), "memorySpilled"))
            self.assertEqual(spills[0], spills[1])
            self.assertGreater(spills[1], 0)

    def test_a_full_budget_shows_no_spill_where_spark_would_have_none(self):
        with Spark(settings={"spark.cutdeck.memory.budget": "8m"}) as spark, spark.native():
            for partitions in 200, 201:
                before = spark.metric("shuffle.spill.spills").getCount() if partitions > 200 else 0
                numbers(spark.session, 600_000, maps=1).repartition(partitions, "id").take(1)
                self.assertGreater(spark.metric("shuffle.spill.spills").getCount(), before)
                tasks = spark.tasks()
                self.assertEqual((total(tasks, "diskSpilled"), total(tasks, "memorySpilled")), (0, 0))

    def test_a_record_larger_than_the_spill_threshold_is_taken(self):
        threshold = NO_BYPASS | {"spark.shuffle.spill.maxSizeInBytesForSpillThreshold": 1}
        with Spark(settings=threshold) as spark, spark.native():
            columns = "id", "repeat(md5(string(id)), 200000) text"
            rows = spark.session.range(0, 4, 1, 1).selectExpr(*columns).repartition(2, "id").collect()
            self.assertEqual([len(row.text) for row in rows], [6_400_000] * 4)
            self.assertGreater(total(spark.tasks(), "diskSpilled"), 0)

    def test_the_default_budget_follows_the_memory_overhead(self):
        heap = jvm().Runtime.getRuntime().maxMemory()
        kubernetes = {"spark.kubernetes.memoryOverheadFactor": 0.8}
        for settings, overhead in (
            ({}, 384 << 20),
            (kubernetes, int(0.8 * heap)),
            (kubernetes | {"spark.driver.memoryOverheadFactor": 0.6}, int(0.6 * heap)),
            (kubernetes | {"spark.driver.memoryOverhead": "1g"}, 1 << 30),
        ):
            with Spark(settings=settings) as spark:
                numbers(spark.session, 10).repartition(2, "id").collect()
                self.assertEqual(spark.plugin.nativeManager().memoryBudget(), overhead // 4)

    def test_off_heap_memory_and_the_old_fetch_protocol_without_checksums(self):
        settings = {"spark.memory.offHeap.enabled": True, "spark.memory.offHeap.size": "64m"}
        settings |= {"spark.shuffle.useOldFetchProtocol": True, "spark.shuffle.checksum.enabled": False}
        settings |= {"spark.shuffle.detectCorrupt.useExtraMemory": True, "spark.reducer.maxSizeInFlight": "1m"}
        with Spark(settings=KRYO | settings) as spark:
            self.assertEqual({path.suffix for path in files(self.shuffle(spark, rows=150_000))}, {".data", ".index"})

    def test_encryption_hides_what_is_otherwise_stored_as_it_is(self):
        for encrypts in False, True:
            settings = {"spark.io.encryption.enabled": encrypts, "spark.io.encryption.keySizeBits": 192}
            with Spark(settings=KRYO | FORCED_SPILLS | settings | {"spark.shuffle.compress": False}) as spark:
                self.shuffle(spark, ENCRYPTED if encrypts else PLAIN)
                with spark.shuffles() as made:
                    spark.session.range(50).selectExpr(f"concat('{SECRET.decode()}', id)").repartition(2).collect()
                self.assertEqual(stored(made[0]).count(SECRET), 0 if encrypts else 50)

    def test_a_cipher_of_the_users_own_falls_back(self):
        cipher = {"spark.io.encryption.enabled": True, "spark.io.crypto.cipher.transformation": "AES/CBC/PKCS5Padding"}
        with Spark(settings=cipher) as spark:
            numbers(spark.session, 10).repartition(2, "id")._jdf.queryExecution().toRdd()
            self.assertEqual((spark.plugin.counts().taken(), spark.fallen_back("CUSTOM_CIPHER")), (0, 1))

    def test_an_option_that_spark_would_not_use_is_refused(self):
        conf = jvm().org.apache.spark.SparkConf
        manager = jvm().org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager
        for name in "codek", "s3.url", "server.address", "disk.limitPerShuffle", "encryption.key", "metrics.token":
            key = f"spark.cutdeck.{name}"
            self.assertRaisesRegex(Exception, f"{key} is not a setting", manager, conf(False).set(key, "0"), True)

    def test_a_session_refuses_a_setting_that_executors_would_not_see(self):
        with Spark() as spark, spark.sql_settings({"spark.cutdeck.codec": "none"}):
            rows = numbers(spark.session, 10).repartition(2, "id")
            self.assertRaisesRegex(Exception, "spark.cutdeck.codec cannot be set in a running session", rows.collect)

    def test_a_typo_in_a_session_says_how_to_undo_it_and_the_off_switch_still_works(self):
        with Spark() as spark:

            def run():
                return summary(numbers(spark.session, 10).repartition(2, "id"))

            spark.session.sql("SET spark.cutdeck.enable=false")
            self.assertRaisesRegex(
                Exception, r"nearest is spark.cutdeck.enabled\. .* RESET spark.cutdeck.enable\b", run
            )
            with spark.stock():
                self.assertEqual(run(), expected(10))
            spark.session.sql("RESET spark.cutdeck.enable")
            with spark.native():
                self.assertEqual(run(), expected(10))

    def test_the_off_switch_outranks_bad_settings_at_the_start(self):
        bad = {"spark.cutdeck.codek": "none", "spark.cutdeck.codec": "nine"}
        with Spark(settings=bad | {"spark.cutdeck.enabled": False}) as spark:
            self.assertEqual(summary(numbers(spark.session, 10).repartition(2, "id")), expected(10))
            self.assertEqual(spark.fallen_back("DISABLED"), 1)

    def test_the_event_log_has_each_stages_bytes_beside_sparks(self):
        folder = Path(self.enterContext(TemporaryDirectory()))
        log = {"enabled": True, "dir": folder, "compress": False, "rolling.enabled": False}
        with Spark(settings={f"spark.eventLog.{key}": value for key, value in log.items()}) as spark:
            sizes = []
            for mode in spark.native(), spark.stock():
                with mode as made:
                    spark.session.range(0, 5000, 1, 2).repartition(3, "id").collect()
                sizes.append(len(stored(made[0])))
        events = map(json.loads, next(folder.glob("local-*")).read_text().splitlines())
        stages = [event["Stage Info"] for event in events if event["Event"] == "SparkListenerStageCompleted"]
        shown = [
            {item["Name"]: int(item["Value"]) for item in stage["Accumulables"] if item["Name"].startswith("cutdeck")}
            for stage in stages
        ]
        names = "cutdeck: shuffle bytes stored", "cutdeck: shuffle bytes that Spark would have stored (estimate)"
        self.assertEqual(shown, [dict(zip(names, sizes, strict=True)), {}, {}, {}])

    def test_kubernetes_reuses_the_output_on_a_volume(self):
        settings = {"spark.shuffle.sort.io.plugin.class": KUBERNETES}
        settings |= {"spark.kubernetes.driver.reusePersistentVolumeClaim": True}
        old = LOCAL_DIR.parents[1] / "spark-old"
        self.addCleanup(shutil.rmtree, old)
        with Spark(settings=settings) as spark:
            numbers(spark.session, 5000).repartition(3, "id").collect()
            shutil.copytree(files(0, ".data")[0].parents[1], old / "executor-old/blockmgr-old")
        # Recovered files win over the new attempts of the same maps, so the old rows come back.
        with Spark(settings=settings) as spark:
            self.assertEqual(summary(numbers(spark.session, 10).repartition(3, "id")), expected(5000))
            self.assertEqual(first_bytes([0]), {PLAIN})
