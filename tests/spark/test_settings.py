"""Spark's settings are honoured, each in a context of its own."""

import shutil
import struct
import unittest
import zlib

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
from pyspark.sql.types import LongType

KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
FORCED_SPILLS = {"spark.shuffle.spill.numElementsForceSpillThreshold": 700}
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

    def test_a_writer_spills_when_spark_has_no_memory(self):
        # The pool holds less than the writer's rows, and a sort in the same task competes for it.
        pool = {"spark.testing.memory": 10 << 20, "spark.testing.reservedMemory": 0, "spark.buffer.pageSize": "256k"}
        with Spark("local[1]", pool) as spark, spark.native():
            rows = numbers(spark.session, 300_000, maps=1).sortWithinPartitions("text").repartition(3, "id")
            found = rows.selectExpr("count(*)", "sum(id)", "count_if(text != md5(string(id)))").collect()[0]
            self.assertEqual(tuple(found), expected(300_000))
            numbers(spark.session, 600_000, maps=1).repartition(3, "id").take(1)
            self.assertGreater(next(task for task in spark.tasks()[::-1] if task["isMap"])["diskSpilled"], 0)

    def test_a_record_larger_than_the_spill_threshold_is_taken_and_booked(self):
        with Spark(settings={"spark.shuffle.spill.maxSizeInBytesForSpillThreshold": 1}) as spark, spark.native():
            spark.session.udf.registerJavaFunction("unbooked", "cutdeck.test.Unbooked", LongType())
            columns = "id", "repeat(md5(string(id)), 200000) text", "unbooked(id) unbooked"
            rows = sorted(spark.session.range(0, 4, 1, 1).selectExpr(*columns).repartition(2, "id").collect())
            self.assertEqual([len(row.text) for row in rows], [6_400_000] * 4)
            self.assertEqual([row.unbooked for row in rows[1:]], [0] * 3)
            self.assertGreater(total(spark.tasks(), "diskSpilled"), 0)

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
