"""Starts real Spark with the plugin. One JVM serves every test class, each with a context of its own."""

import json
import os
import subprocess
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession
from pyspark.sql.types import LongType

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
HOME = Path(os.environ["SPARK_HOME"])
VERSION = tuple(int(part) for part in os.environ["SPARK_VERSION"].split(".")[:2])
PLUGIN = max(ROOT.glob("dist/cutdeck-spark-*.jar"), key=lambda path: path.stat().st_mtime)
HELPERS = ROOT / "target/spark-tests/helpers.jar"
MANAGER = "org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager"
SHORT_LIVED_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
LOCAL, CLUSTER = "local[2]", "local-cluster[2,1,1024]"
# Three levels deep, as on a Kubernetes volume.
LOCAL_DIR = HOME / "volume/spark-new/executor-new"
PLAIN, ENCRYPTED = 0x10, 0x12
LOG_DESCRIPTOR = 3
# A test module may add to these as it is imported.
DRIVER_JARS = [PLUGIN, HELPERS]
DRIVER_SETTINGS = {"spark.driver.extraJavaOptions": SHORT_LIVED_JVM}

DEFAULTS = {
    "spark.app.name": "test",
    "spark.shuffle.manager": MANAGER,
    "spark.unsafe.exceptionOnMemoryLeak": True,
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    "spark.local.dir": LOCAL_DIR,
    "spark.executor.extraClassPath": f"{PLUGIN}:{HELPERS}",
    "spark.executor.extraJavaOptions": SHORT_LIVED_JVM,
    "spark.locality.wait": 0,
    "spark.worker.timeout": 600,
    "spark.network.timeout": "600s",
    "spark.shuffle.io.maxRetries": 0,
    "spark.shuffle.readHostLocalDisk": False,
    # Tests look at files after the query has ended.
    "spark.cleaner.referenceTracking": False,
    "spark.sql.classic.shuffleDependency.fileCleanup.enabled": False,
    "spark.sql.adaptive.enabled": False,
    "spark.sql.shuffle.partitions": 3,
    "spark.sql.autoBroadcastJoinThreshold": -1,
}


def tool(*command):
    return subprocess.check_output([ROOT / command[0], *command[1:]], text=True).strip()


def wait_for(condition, what):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


def jvm():
    if SparkContext._gateway is None:
        conf = SparkConf(loadDefaults=False)
        conf.set("spark.driver.extraClassPath", ":".join(map(str, DRIVER_JARS)))
        conf.setAll(DRIVER_SETTINGS.items())
        SparkContext._ensure_initialized(gateway=launch_gateway(conf, {"stderr": LOG_DESCRIPTOR}))
    return SparkContext._jvm


def total(tasks, figure):
    return sum(task.get(figure, 0) for task in tasks)


def ends(tasks):
    return {task["end"] for task in tasks}


def final_plan(frame):
    return frame._jdf.queryExecution().executedPlan().toString().split("Initial Plan")[0]


def numbers(spark, count, maps=2):
    """Rows that do not compress away. `summary` of them is `expected(count)`."""
    return spark.range(0, count, 1, maps).selectExpr("id", "md5(string(id)) text")


def summary(frame):
    """The count, the sum of ids, and the number of rows whose text is wrong. It adds no shuffle."""
    rows = frame.selectExpr("id", "text = md5(string(id)) intact").collect()
    return len(rows), sum(row.id for row in rows), sum(not row.intact for row in rows)


def expected(count):
    return count, count * (count - 1) // 2, 0


class Spark:
    """A running context, and what tests need to see of it."""

    def __init__(self, master=LOCAL, settings=()):
        self.jvm = jvm()
        for leftover in LOCAL_DIR.rglob("shuffle_*"):
            leftover.unlink(missing_ok=True)
        conf = SparkConf().setMaster(master)
        for key, value in (DEFAULTS | dict(settings)).items():
            conf.set(key, str(value).lower() if isinstance(value, bool) else str(value))
        self.context = SparkContext(conf=conf)
        self.scala = self.context._jsc.sc()
        self.session = SparkSession(self.context)
        self.log = self.jvm.cutdeck.test.TaskLog()
        self.scala.addSparkListener(self.log)
        self.plugin = self.jvm.org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager.current()
        self.env = self.jvm.cutdeck.test.Env

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.session.stop()

    def allow_faults(self):
        self.session.udf.registerJavaFunction("fault", "cutdeck.test.Fault", LongType())

    def executors(self):
        return self.scala.getExecutorIds().mkString(" ").split()

    def wait_for_executors(self, count):
        """An executor is listed a while before it takes tasks."""

        def working():
            self.tasks()
            self.session.range(0, count, 1, count).collect()
            return {task["executor"] for task in self.tasks()}

        wait_for(lambda: len(self.executors()) == count and len(working()) == count, f"{count} executors")

    def tasks(self):
        """Those that ended since the last call, once none is running."""
        self.scala.listenerBus().waitUntilEmpty(300_000)
        wait_for(lambda: self.log.running() == 0, "tasks to end")
        return json.loads(self.log.drain())

    def fallen_back(self, reason):
        return self.plugin.counts().fallenBack(self.jvm.org.apache.spark.shuffle.cutdeck.Fallback.valueOf(reason))

    def metric(self, name):
        return self.env.metrics().getSourcesByName("cutdeck").head().metricRegistry().getMetrics()[name]

    def statuses(self, shuffle):
        return list(self.env.tracker().shuffleStatuses().apply(shuffle).mapStatuses())

    def planned_sizes(self, shuffle, partitions):
        """Each partition's size as Spark plans by it."""
        return json.loads(self.env.partitionSizes(shuffle, partitions))

    def pairs(self, operation, count):
        return json.loads(self.jvm.cutdeck.test.Jobs.pairs(self.context._jsc, operation, count))

    @contextmanager
    def sql_settings(self, settings):
        before = {key: self.session.conf.get(key, None) for key in settings}
        for key, value in settings.items():
            self.session.conf.set(key, value)
        try:
            yield
        finally:
            for key, value in before.items():
                self.session.conf.unset(key) if value is None else self.session.conf.set(key, value)

    @contextmanager
    def shuffles(self):
        """Gives a list that, after the block, holds the ids of the shuffles that it made."""
        made, first = [], self.scala.newShuffleId()
        yield made
        made.extend(range(first + 1, self.scala.newShuffleId()))

    @contextmanager
    def native(self, marker=PLAIN):
        """The driver must give the block's shuffles to cutdeck, and tasks must write its format."""
        taken = self.plugin.counts().taken()
        with self.shuffles() as made:
            yield made
        assert self.plugin.counts().taken() - taken == len(made), "a shuffle fell back"
        assert first_bytes(made) == {marker}, f"files start with {first_bytes(made)}"

    @contextmanager
    def stock(self):
        with self.sql_settings({"spark.cutdeck.enabled": "false"}), self.shuffles() as made:
            yield made
        assert not first_bytes(made) & {PLAIN, ENCRYPTED}, "cutdeck ran though it was off"


def files(shuffle, suffix=""):
    return sorted(LOCAL_DIR.rglob(f"shuffle_{shuffle}_*{suffix}"), key=lambda path: path.name)


def index_of(data):
    return next(LOCAL_DIR.rglob(f"{data.stem}.index"))


def first_byte(path):
    """Version 2 of cutdeck's frames counts as version 1."""
    with path.open("rb") as file:
        return [byte - 0x10 if byte - 0x10 in (PLAIN, ENCRYPTED) else byte for byte in file.read(1)]


def first_bytes(shuffles):
    wanted = {str(shuffle) for shuffle in shuffles}
    found = (path for path in LOCAL_DIR.rglob("shuffle_*.data") if path.name.split("_")[1] in wanted)
    return {byte for path in found for byte in first_byte(path)}


def unfinished_files():
    """A temporary file has a committed file's name and a further suffix."""
    return [path for path in LOCAL_DIR.rglob("shuffle_*") if ".data." in path.name or ".index." in path.name]


class SparkCase(unittest.TestCase):
    """Its tests share one context."""

    master = LOCAL
    settings = ()

    @classmethod
    def setUpClass(cls):
        cls.spark = cls.enterClassContext(Spark(cls.master, cls.settings))
        cls.session = cls.spark.session
        cls.spark.allow_faults()

    def setUp(self):
        self.spark.tasks()
