"""Record batches in memory, hashed by a key column, written and read back."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from runner.batch_shuffler import BatchShuffler, arrow_command, package_command, package_read_in_c_command
from runner.measure import Contender
from runner.paths import tool
from runner.shuffle import Shuffle, Table
from runner.systems import cutdeck

KEYS = {"narrow": 0, "wide": 0, "text": 0, "random": 0, "tpcds": 2, "nested": 0}


def ballista_command() -> list[Path]:
    return [tool("ballista") / "ballista-harness"]


def contenders() -> Iterator[Contender]:
    for table, key in KEYS.items():
        for partitions in (200, 2000):
            case, shuffle = f"{table}-{partitions}", Shuffle(Table(table, dataset="arrow"), partitions, batch=8192)
            yield BatchShuffler(case, "cutdeck", partial(arrow_command, "shuffle_in_c"), shuffle, key)
            yield BatchShuffler(case, "ballista", ballista_command, shuffle, key)
            if table != "nested":
                yield cutdeck(case, Shuffle(Table(table), partitions), "cutdeck-rows")
            if partitions == 200 and table in ("narrow", "wide"):
                yield BatchShuffler(case, "cutdeck-python", partial(package_command, 8192), shuffle, key)
                yield BatchShuffler(case, "python-read-in-c", package_read_in_c_command, shuffle, key)
            # The layer's cost would show most where calls are many and each does little.
            if (table, partitions) == ("narrow", 2000):
                yield BatchShuffler(case, "cutdeck-cpp", partial(arrow_command, "shuffle_in_cpp"), shuffle, key)
    for table in ("narrow", "wide"):
        case, shuffle = f"{table}-1", Shuffle(Table(table, dataset="arrow"), 1, batch=8192)
        yield BatchShuffler(case, "cutdeck", partial(package_command, 8192), shuffle)
        yield BatchShuffler(case, "million-rows", partial(package_command, 1_000_000), shuffle)
