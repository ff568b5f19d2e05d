"""The `engine` cases through the Java wrapper, to set beside the C host."""

from collections.abc import Iterator

from runner.measure import Contender
from runner.shuffler import Shuffler
from runner.systems import WRAPPER
from suites.engine import SHUFFLES


def contenders() -> Iterator[Contender]:
    for case, shuffle in SHUFFLES.items():
        yield Shuffler(case, "java", WRAPPER, shuffle, {"spark.cutdeck.threads": 0})
