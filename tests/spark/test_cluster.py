"""Executors in processes of their own."""

import socket
import ssl
import subprocess
import unittest

from harness import (
    CLUSTER,
    ENCRYPTED,
    HELPERS,
    HOME,
    LOG_DESCRIPTOR,
    PLUGIN,
    SHORT_LIVED_JVM,
    VERSION,
    Spark,
    SparkCase,
    ends,
    expected,
    files,
    jvm,
    numbers,
    summary,
    total,
    wait_for,
)
from same_rows import SameRows
from test_failures import flip

ONE_EXECUTOR = "local-cluster[1,1,1024]"
# Spark 3.5 makes its shuffle manager before it fetches jars.
BY_JARS_ALONE = {"spark.jars": PLUGIN, "spark.executor.extraClassPath": HELPERS} if VERSION >= (4, 0) else {}


def ids(frame):
    return sorted(row.id for row in frame.collect())


def merge_at(frame, host, port):
    """Only YARN picks mergers by itself."""
    merger = jvm().org.apache.spark.storage.BlockManagerId.apply("shuffle-push-merger", host, port, none())
    frame._jdf.queryExecution().executedPlan().shuffleDependency().setMergerLocs(jvm().PythonUtils.toSeq([merger]))


def none():
    return jvm().scala.Option.empty()


def maps(tasks):
    return [task for task in tasks if task["isMap"]]


class Results(SameRows, SparkCase):
    master = CLUSTER
    settings = BY_JARS_ALONE

    def setUp(self):
        self.spark.wait_for_executors(2)
        super().setUp()

    def test_damage_on_another_executor_in_a_task_that_reads_and_writes(self):
        rows = numbers(self.session, 3000).repartition(2, "id")._jdf.queryExecution()
        with self.spark.native() as made:
            self.assertEqual(rows.toRdd().count(), 3000)
        self.assertGreater(total(self.spark.tasks(), "remoteBlocks"), 0)
        for damage in flip, lambda data: data.unlink():
            status = self.spark.statuses(made[0])[1]
            damage(files(made[0], f"{status.mapId()}_0.data")[0])
            again = self.session._jsparkSession.internalCreateDataFrame(rows.toRdd(), rows.analyzed().schema(), False)
            self.assertEqual(again.repartition(3).count(), 3000)
            tasks = self.spark.tasks()
            self.assertEqual(ends(tasks), {"Success", "FetchFailed"})
            first = next(task for task in tasks if "block" in task)
            self.assertEqual(first["block"][:3], [made[0], status.mapId(), 1])
            self.assertEqual((first["server"], first["isMap"]), (status.location().executorId(), True))

    def test_an_executor_dies_in_the_middle_of_a_job(self):
        rows = numbers(self.session, 3000, maps=4).repartition(3, "id")
        rows = rows.selectExpr("if(id = 1500, fault('halt once', id), id) id", "text").repartition(2, "text")
        with self.spark.native():
            self.assertEqual(summary(rows), expected(3000))
        self.assertIn("ExecutorLostFailure", ends(self.spark.tasks()))


class Deployments(unittest.TestCase):
    def test_authentication_and_encryption_with_the_jar_in_two_class_loaders(self):
        settings = {"spark.authenticate": True, "spark.authenticate.secret": "for this test"}
        settings |= {"spark.network.crypto.enabled": True, "spark.io.encryption.enabled": True}
        settings |= {"spark.jars": PLUGIN, "spark.executor.userClassPathFirst": True}
        settings |= {"spark.network.maxRemoteBlockSizeFetchToMem": 1}
        with Spark(CLUSTER, settings) as spark:
            spark.wait_for_executors(2)
            with spark.native(ENCRYPTED) as made:
                rows = numbers(spark.session, 3000).repartition(3, "id").sortWithinPartitions("text")
                self.assertEqual(summary(rows), expected(3000))
            self.assertGreater(total(spark.tasks(), "remoteBlocks"), 0)
            status = spark.statuses(made[0])[0]
            server, block = status.location(), f"shuffle_{made[0]}_{status.mapId()}_0"
            with self.assertRaisesRegex(Exception, "SaslMessage"):
                application = spark.context.applicationId
                spark.jvm.cutdeck.test.Network.openBlock(server.port(), application, server.executorId(), block)

    def test_later_jobs_fall_back_if_only_the_driver_has_the_library(self):
        # This driver loaded its library in an earlier context, or does so now.
        jvm().org.cutdeck.Cutdeck.load()
        with Spark(ONE_EXECUTOR, {"spark.cutdeck.library.path": HOME / "missing.so"}) as spark:

            def run():
                return summary(numbers(spark.session, 100).repartition(2, "id").sortWithinPartitions("id"))

            self.assertRaisesRegex(Exception, "spark.cutdeck.enabled=false.*missing.so", run)
            self.assertEqual(run(), expected(100))
            self.assertEqual(spark.fallen_back("NO_LIBRARY"), 1)

    @unittest.skipIf(VERSION < (4, 0), "Spark 4.0 added TLS for blocks")
    def test_blocks_travel_over_sparks_tls(self):
        store, password = HOME / "keys.p12", "for this test"
        keytool = ["keytool", "-genkeypair", "-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "san=ip:127.0.0.1"]
        subprocess.run([*keytool, "-keystore", store, "-storepass", password], check=True, stderr=LOG_DESCRIPTOR)
        tls = {"enabled": True, "keyStore": store, "trustStore": store}
        tls |= dict.fromkeys(("keyStorePassword", "keyPassword", "trustStorePassword"), password)
        with Spark(CLUSTER, {f"spark.ssl.rpc.{key}": value for key, value in tls.items()}) as spark:
            spark.wait_for_executors(2)
            with spark.native() as made:
                self.assertEqual(summary(numbers(spark.session, 3000).repartition(3, "id")), expected(3000))
            self.assertGreater(total(spark.tasks(), "remoteBlocks"), 0)
            server = spark.statuses(made[0])[0].location()
            connection = self.enterContext(socket.create_connection(("127.0.0.1", server.port())))
            with self.assertRaisesRegex(ssl.SSLCertVerificationError, "self.signed"):
                ssl.create_default_context().wrap_socket(connection, server_hostname="127.0.0.1")

    def test_the_shuffle_service_with_push_merge_and_dynamic_allocation(self):
        service = jvm().cutdeck.test.Network.startService()
        self.addCleanup(service.close)
        settings = {
            "spark.shuffle.service.enabled": True,
            "spark.shuffle.service.port": service.getPort(),
            "spark.dynamicAllocation.enabled": True,
            "spark.dynamicAllocation.initialExecutors": 1,
            "spark.dynamicAllocation.executorIdleTimeout": "3s",
            "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
            "spark.shuffle.readHostLocalDisk": True,
            # Outside its tests, Spark pushes only on YARN.
            "spark.testing": True,
            "spark.dynamicAllocation.testing": False,
            "spark.shuffle.push.enabled": True,
            "spark.shuffle.push.minShuffleSizeToWait": 0,
            "spark.shuffle.push.finalize.timeout": "120s",
            "spark.shuffle.push.results.timeout": "120s",
        }
        with Spark(ONE_EXECUTOR, settings) as spark:
            # A merger with the executor's own host name is read from disk, and any other over the network.
            for host, chunks in ("127.0.0.1", "localChunks"), ("localhost", "remoteChunks"):
                frame = numbers(spark.session, 3000, maps=3).repartition(2, "id")
                with spark.native():
                    merge_at(frame, host, service.getPort())
                    self.assertEqual(ids(frame), list(range(3000)))
                tasks = spark.tasks()
                self.assertEqual((total(tasks, chunks), total(tasks, "mergeFallbacks")), (2, 0))

            frame = numbers(spark.session, 3000).repartition(2, "id")
            with spark.native():
                rows = sorted(frame.collect())
            writers = {task["executor"] for task in spark.tasks()}
            wait_for(lambda: not spark.executors(), "idle executors to be removed")
            self.assertEqual(sorted(frame.collect()), rows)
            tasks = spark.tasks()
            self.assertEqual((maps(tasks), ends(tasks)), ([], {"Success"}))
            self.assertFalse(writers & {task["executor"] for task in tasks})

    def start_executor_on_another_host(self, spark):
        """Spark runs a speculative attempt only on another host."""
        driver = f"spark://CoarseGrainedScheduler@127.0.0.1:{spark.context.getConf().get('spark.driver.port')}"
        command = ["java", *spark.jvm.org.apache.spark.launcher.JavaModuleOptions.defaultModuleOptions().split()]
        command += [*SHORT_LIVED_JVM.split(), "-Xmx1g", "-cp", f"{HOME}/conf:{HOME}/jars/*:{PLUGIN}:{HELPERS}"]
        command += ["org.apache.spark.executor.CoarseGrainedExecutorBackend", "--driver-url", driver, "--cores", "1"]
        command += ["--executor-id", "100", "--hostname", "127.0.0.2", "--app-id", spark.context.applicationId]
        executor = self.enterContext(subprocess.Popen(command, stderr=LOG_DESCRIPTOR))
        self.addCleanup(executor.kill)
        spark.wait_for_executors(2)

    def test_speculation_and_decommissioning(self):
        settings = {"spark.speculation": True, "spark.speculation.quantile": 0.5, "spark.speculation.multiplier": 1}
        settings |= {"spark.speculation.efficiency.enabled": False, "spark.decommission.enabled": True}
        settings |= {
            "spark.storage.decommission.enabled": True,
            "spark.storage.decommission.shuffleBlocks.enabled": True,
        }
        with Spark(ONE_EXECUTOR, settings) as spark:
            self.start_executor_on_another_host(spark)
            spark.allow_faults()
            frame = numbers(spark.session, 20_000).where("if(id = 9000, fault('stall once', id), id) >= 0")
            with spark.native():
                self.assertEqual(summary(frame.repartition(3, "id")), expected(20_000))
            tasks = maps(spark.tasks())
            self.assertIn((True, "Success"), [(task["speculative"], task["end"]) for task in tasks])
            self.assertEqual(ends(tasks), {"Success", "TaskKilled"})

            frame = numbers(spark.session, 3000).repartition(2, "id")
            with spark.native() as made:
                rows = sorted(frame.collect())
            spark.tasks()

            def holders():
                return {status.location().executorId() for status in spark.statuses(made[0])}

            leaving = min(holders())
            reason = spark.jvm.org.apache.spark.scheduler.ExecutorDecommissionInfo("test", none())
            spark.scala.schedulerBackend().decommissionExecutor(leaving, reason, True, False)
            wait_for(lambda: leaving not in holders(), "blocks to move")
            self.assertEqual(sorted(frame.collect()), rows)
            self.assertEqual(maps(spark.tasks()), [])
