"""Whole Spark jobs, with a Spark application for each system."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import ClassVar

from runner.harness import Harness
from runner.measure import BenchError, Contender, Sample
from runner.paths import OUTPUT, ROOT, built, tool
from runner.systems import SPARK_VERSION, jar

COMET = "org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0"
COMET_SPARK = "4.1.4"
TPCH_QUERIES = f"org.apache.spark:spark-sql_2.13:{SPARK_VERSION}:jar:tests"
LOCAL, CLUSTER = "local[2]", "local-cluster[2,1,2048]"
SQL_JOBS = ("numeric-200", "numeric-2000", "lineitem-200", "join", "groupby")
SORT_JOBS = ("order-by", "wide-join", "narrow-join", "lag", "latest")
RDD_JOBS = ("rdd", "rdd-sort", "rdd-sort-text", "rdd-reduce", "rdd-reduce-few")
COMET_ENGINE = {
    "spark.plugins": "org.apache.spark.CometPlugin",
    "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
    "spark.memory.offHeap.enabled": "true",
    "spark.memory.offHeap.size": "4g",
}
SETTINGS = {
    "spark-lz4": {},
    "cutdeck": {"spark.shuffle.manager": "org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager"},
    "limit": {"spark.shuffle.manager": "cutdeck.bench.LimitShuffleManager"},
    "comet-engine": COMET_ENGINE,
    "comet": {
        **COMET_ENGINE,
        "spark.comet.exec.enabled": "false",
        "spark.comet.scan.enabled": "false",
        "spark.comet.shuffle.enabled": "true",
        "spark.comet.shuffle.mode": "jvm",
        "spark.comet.shuffle.revertRedundantColumnar.enabled": "false",
    },
}


def command(system: str, version: str, master: str) -> list[str | Path]:
    home = tool("spark-home", version)
    jars = [built("target/bench/spark-jobs.jar"), ROOT / "bench/jvm"]
    if system == "cutdeck":
        jars.append(jar("cutdeck-spark"))
    if system.startswith("comet"):
        jars.append(tool("maven-jar", COMET))
    heap = "4g" if master == LOCAL else "2g"
    settings = {
        "spark.master": master,
        "spark.local.dir": str(OUTPUT / "scratch"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.ui.liveUpdate.period": "0",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        **{f"spark.{role}.memory": heap for role in ("driver", "executor")},
        **{f"spark.{role}.extraClassPath": ":".join(map(str, jars)) for role in ("driver", "executor")},
        # A fixed heap, since each run is followed by a collection that would otherwise shrink it.
        **{f"spark.{role}.extraJavaOptions": f"-Xms{heap}" for role in ("driver", "executor")},
        **SETTINGS[system],
    }
    arguments = [word for pair in settings.items() for word in ("--conf", "=".join(pair))]
    python_path = ":".join(map(str, [home / "python", *home.glob("python/lib/py4j*.zip")]))
    return [
        *("env", f"SPARK_HOME={home}", "SPARK_LOCAL_IP=127.0.0.1", f"PYTHONPATH={python_path}"),
        f"PYSPARK_SUBMIT_ARGS={shlex.join(arguments)} pyspark-shell",
        *(f"PYSPARK_PYTHON={sys.executable}", sys.executable, ROOT / "bench/spark/jobs.py"),
    ]


class Setup:
    """A Spark version and master, with an application for each system, which lives across cases."""

    running: ClassVar["Setup | None"] = None

    def __init__(self, version: str, master: str) -> None:
        self.applications = {
            system: Harness(partial(command, system, version, master), keep_warm=False) for system in SETTINGS
        }

    def take_over(self) -> None:
        """Stops the last setup's applications, whose heaps would not fit beside these."""
        if Setup.running and Setup.running is not self:
            for application in Setup.running.applications.values():
                application.unload()
        Setup.running = self


class Job(Contender):
    """`results` is shared by a case's systems, which must all agree with the first: stock Spark."""

    def __init__(self, case: str, system: str, job: str, setup: Setup, results: dict[str, str]) -> None:
        super().__init__(case, system)
        self._job = job
        self._setup = setup
        self._harness = setup.applications[system]
        self._results = results

    def prepare(self) -> None:
        self._harness.command()
        self._load = {"job": self._job, "tables": tool("dataset", "tpch")}
        if self._job.startswith("tpch"):
            self._load["queries"] = tool("maven-jar", TPCH_QUERIES)

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        self._setup.take_over()
        self._harness.ask("load", self._load)
        yield

    def check(self) -> None:
        self._results[self.system] = self._harness.ask("check")["digest"]
        if len(set(self._results.values())) > 1:
            raise BenchError(f"{self.case} has different results under {', '.join(self._results)}")

    def run(self) -> Sample:
        reply = self._harness.ask("run")
        return Sample(float(reply["seconds"]), int(reply["bytes"]))


def case(name: str, job: str, setup: Setup, *peers: str) -> Iterator[Contender]:
    results: dict[str, str] = {}
    for system in ("spark-lz4", "cutdeck", *peers):
        yield Job(name, system, job, setup, results)


def contenders() -> Iterator[Contender]:
    local, cluster = Setup(SPARK_VERSION, LOCAL), Setup(SPARK_VERSION, CLUSTER)
    for_comet = Setup(COMET_SPARK, LOCAL)
    for job in SQL_JOBS:
        yield from case(job, job, local, "limit")
    for job in (*SORT_JOBS, "text-lag", "tiny", *RDD_JOBS, "pyspark", *(f"tpch-q{number}" for number in range(1, 23))):
        yield from case(job, job, local)
    for job in SQL_JOBS + SORT_JOBS:
        yield from case(f"cluster-{job}", job, cluster)
    for job in SQL_JOBS:
        yield from case(f"4.1-{job}", job, for_comet, "comet")
    for job in SORT_JOBS:
        yield from case(f"4.1-{job}", job, for_comet, "comet-engine")
