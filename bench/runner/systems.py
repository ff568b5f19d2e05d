"""The harnesses of cutdeck's C host and of Spark, which several suites share."""

from pathlib import Path

from runner.harness import Harness
from runner.paths import ROOT, built, tool
from runner.shuffle import Shuffle
from runner.shuffler import Shuffler

SPARK_VERSION = "4.3.0"
JVM_OPTIONS = "-Xms8g -XX:+UseParallelGC -XX:+UseTransparentHugePages"


def spark_command() -> list[str | Path]:
    home = tool("spark-home", SPARK_VERSION)
    return [
        *("env", f"SPARK_HOME={home}", "SPARK_LOCAL_IP=127.0.0.1", home / "bin/spark-submit"),
        *("--driver-memory", "8g", "--driver-java-options", JVM_OPTIONS),
        *("--driver-class-path", f"{built('target/bench/harness.jar')}:{ROOT}/bench/jvm"),
        *("--conf", "spark.ui.enabled=false", "--conf", "spark.kryo.referenceTracking=false"),
        *("--class", "cutdeck.bench.SparkHarness", "spark-internal"),
    ]


SPARK = {codec: Harness(spark_command, keep_warm=True) for codec in ("lz4", "zstd")}


def spark(case: str, shuffle: Shuffle, codec: str = "lz4", memory: int | None = None) -> Shuffler:
    options: dict[str, object] = {"spark.io.compression.codec": codec}
    if memory:
        # Sizes the pool that shuffles draw on apart from the heap, which also holds the input.
        options["spark.testing.memory"] = memory
        options["spark.testing.reservedMemory"] = 0
        options["spark.memory.fraction"] = 1
    return Shuffler(case, f"spark-{codec}", SPARK[codec], shuffle, options)


def host_command() -> list[Path]:
    built("library")
    return [built("target/bench/host"), ROOT / "target/release/libcutdeck.so"]


def cutdeck(
    case: str,
    shuffle: Shuffle,
    system: str = "cutdeck",
    *,
    codec: str | None = None,
    memory: int | None = None,
    pool: int = 0,
) -> Shuffler:
    """Default options, except that there is no pool: the host's threads are all that peers get."""
    options = {
        "spark.cutdeck.threads": pool,
        "spark.cutdeck.codec": codec,
        "spark.cutdeck.memory.budget": memory,
    }
    given = {key: value for key, value in options.items() if value is not None}
    return Shuffler(case, system, Harness(host_command, keep_warm=False), shuffle, given)
