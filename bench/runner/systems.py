"""The harnesses of Spark and of cutdeck's interfaces, which several suites share."""

from pathlib import Path

from runner.harness import Harness
from runner.paths import ROOT, built, tool
from runner.shuffle import Shuffle
from runner.shuffler import Shuffler

SPARK_VERSION = "4.3.0"
JVM_OPTIONS = "-Xms8g -XX:+UseParallelGC -XX:+UseTransparentHugePages"


def spark_command(*jars: Path) -> list[str | Path]:
    home = tool("spark-home", SPARK_VERSION)
    class_path = [built("target/bench/harness.jar"), ROOT / "bench/jvm", *jars]
    return [
        *("env", f"SPARK_HOME={home}", "SPARK_LOCAL_IP=127.0.0.1", home / "bin/spark-submit"),
        *("--driver-memory", "8g", "--driver-java-options", JVM_OPTIONS),
        *("--driver-class-path", ":".join(map(str, class_path))),
        *("--conf", "spark.ui.enabled=false", "--conf", "spark.kryo.referenceTracking=false"),
        *("--class", "cutdeck.bench.SparkHarness", "spark-internal"),
    ]


SPARK = {codec: Harness(spark_command, keep_warm=True) for codec in ("lz4", "zstd")}


def spark_memory(memory: int) -> dict[str, object]:
    """Sizes the pool that shuffles draw on apart from the heap, which also holds the input."""
    return {"spark.testing.memory": memory, "spark.testing.reservedMemory": 0, "spark.memory.fraction": 1}


def spark(case: str, shuffle: Shuffle, codec: str = "lz4", memory: int | None = None) -> Shuffler:
    options = {"spark.io.compression.codec": codec, **(spark_memory(memory) if memory else {})}
    return Shuffler(case, f"spark-{codec}", SPARK[codec], shuffle, options)


def jar(name: str) -> Path:
    built("jars")
    (path,) = (ROOT / "dist").glob(f"{name}-[0-9]*.jar")
    return path


def wrapper_command() -> list[str | Path]:
    class_path = f"{built('target/bench/wrapper-harness.jar')}:{jar('cutdeck')}"
    return ["java", *JVM_OPTIONS.split(), "-cp", class_path, "cutdeck.bench.WrapperHarness"]


WRAPPER = Harness(wrapper_command, keep_warm=True)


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
