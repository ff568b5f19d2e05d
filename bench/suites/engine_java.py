"""The `engine` cases through the Java wrapper, to set beside the C host."""

from collections.abc import Iterator
from pathlib import Path

from runner.harness import Harness
from runner.measure import Contender
from runner.paths import built
from runner.shuffler import Shuffler
from runner.systems import JVM_OPTIONS
from suites.engine import SHUFFLES


def command() -> list[str | Path]:
    (wrapper,) = built("dist").glob("cutdeck-[0-9]*.jar")
    class_path = f"{built('target/bench/wrapper-harness.jar')}:{wrapper}"
    return ["java", *JVM_OPTIONS.split(), "-cp", class_path, "cutdeck.bench.WrapperHarness"]


def contenders() -> Iterator[Contender]:
    harness = Harness(command, keep_warm=True)
    for case, shuffle in SHUFFLES.items():
        yield Shuffler(case, "java", harness, shuffle, {"spark.cutdeck.threads": 0})
