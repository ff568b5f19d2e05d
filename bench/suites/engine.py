"""The shuffle alone: rows in memory, written and read back."""

from collections.abc import Iterator

from runner.measure import Contender
from runner.shuffle import Shuffle, Table
from runner.systems import cutdeck, spark

SHUFFLES = {
    **{
        f"{name}-{partitions}": Shuffle(Table(name), partitions)
        for name in ("narrow", "wide", "text", "random", "tpcds")
        for partitions in (200, 2000)
    },
    "busy": Shuffle(Table("narrow"), 200, maps=32, threads=32),
    "incompressible": Shuffle(Table("incompressible"), 200),
    "repeated": Shuffle(Table("repeated"), 200),
    "tiny-narrow": Shuffle(Table("narrow"), 2000, maps=1000),
    "tiny-text": Shuffle(Table("text"), 2000, maps=1000),
}


def contenders() -> Iterator[Contender]:
    for case, shuffle in SHUFFLES.items():
        yield cutdeck(case, shuffle)
        yield spark(case, shuffle)
        # Setting zstd up for each of a million blocks would take most of the suite's time.
        if not case.startswith("tiny"):
            yield spark(case, shuffle, "zstd")
        yield cutdeck(case, shuffle, "limit", codec="none")
