"""Many partitions, sorting, combining, and input larger than memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.harness import Harness
from runner.measure import Contender
from runner.paths import ROOT, tool
from runner.shuffle import VARIABLE, Shuffle, Table
from runner.shuffler import Shuffler
from runner.systems import cutdeck, host_command, spark

MIB = 2**20
AMPLE = 4096 * MIB
NARROW, WIDE = Table("narrow"), Table("wide")
TERA = Table("terasort", key=10, value=90)
WORDS = Table("words", key=VARIABLE, value=0)
PAIRS = Table("pairs", key=8, value=8)
EVEN, ONE_LARGE = (Table(name, key=10, dataset="large-record") for name in ("even", "one_large"))
SPILL_RECORDS = "spark.shuffle.spill.numElementsForceSpillThreshold"
TERASORT = Shuffle(TERA, 16, maps=16, threads=2, operation="sort")

# Each shuffle, with the memory that every system gets.
AGAINST_SPARK = {
    "narrow-20000": (Shuffle(NARROW, 20_000), 1024 * MIB),
    "terasort": (TERASORT, 256 * MIB),
    "wordcount": (Shuffle(WORDS, 16, maps=4, threads=2, operation="count"), 1024 * MIB),
    "sum-by-key": (Shuffle(PAIRS, 16, maps=4, threads=2, operation="sum"), 1024 * MIB),
}
# Each budget is a tenth of the input of the one task that spills.
SPILLS = {
    "spill-bypass": (Shuffle(WIDE, 200), 39 * MIB),
    "spill-serialized": (Shuffle(WIDE, 2000), 39 * MIB),
    "spill-sort": (Shuffle(WIDE, 2000, relocatable=False), 39 * MIB),
    "spill-combine": (Shuffle(PAIRS, 16, operation="sum"), 30 * MIB),
    "spill-reader": (Shuffle(TERA, 1, operation="sort", first=5_000_000), 47 * MIB),
}
# Each shuffle is also run on a tenth of its records, in the same memory.
TENFOLD = {
    "tenfold-move": (Shuffle(NARROW, 2000, first=6_000_000), 256 * MIB),
    "tenfold-sort": (replace(TERASORT, first=20_000_000), 256 * MIB),
    "tenfold-large-record": (Shuffle(ONE_LARGE, 1, operation="sort", first=4_400_000), 32 * MIB),
}


def duckdb_command() -> list[Path]:
    return [tool("venv", "bench") / "bin/python", ROOT / "bench/peers/duckdb_harness.py"]


def contenders() -> Iterator[Contender]:
    for case, (shuffle, memory) in AGAINST_SPARK.items():
        yield cutdeck(case, shuffle, memory=memory)
        yield spark(case, shuffle, memory=memory)
        if shuffle is TERASORT:
            harness = Harness(duckdb_command, keep_warm=False)
            yield Shuffler(case, "duckdb", harness, shuffle, {"memory": memory})
    for case, (shuffle, memory) in SPILLS.items():
        yield cutdeck(case, shuffle, memory=memory)
        yield cutdeck(case, shuffle, "unspilled", memory=AMPLE)
    for case, (shuffle, memory) in TENFOLD.items():
        assert shuffle.first
        yield cutdeck(case, shuffle, memory=memory)
        yield cutdeck(case, replace(shuffle, first=shuffle.first // 10), "tenth", memory=memory)
    yield cutdeck("tenfold-large-record", Shuffle(EVEN, 1, operation="sort"), "without", memory=32 * MIB)
    host = partial(Harness, host_command, keep_warm=False)
    for system, spills in (("cutdeck", 32_760), ("tenth", 3276)):
        options = {SPILL_RECORDS: 100, "spark.cutdeck.threads": 0}
        yield Shuffler("tenfold-spills", system, host(), Shuffle(EVEN, 5000, first=100 * spills), options)
    yield cutdeck("pool", Shuffle(WIDE, 200), pool=1)
    yield cutdeck("pool", Shuffle(WIDE, 200), "no-pool")
