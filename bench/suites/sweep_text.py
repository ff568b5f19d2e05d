"""Lines of text, and more peers for the text cases: Spark's zstd against `columnar-zstd`, and Arrow IPC with LZ4."""

from collections.abc import Iterator
from functools import partial

from runner.batch_shuffler import BatchShuffler, python
from runner.measure import Contender
from runner.shuffle import Shuffle, Table
from runner.systems import cutdeck, spark
from suites.sweep import CASES, PLUGIN, C, Case, through

TABLES = {"logs": Table("logs", dataset="texts"), "csv": Table("flights", dataset="texts")}
LINES = {
    **{name: Case(Shuffle(table, 200), (C, PLUGIN)) for name, table in TABLES.items()},
    **{
        f"arrow-{name}": Case(Shuffle(table, 200, partitioner="hash", batch=8192), (C,), arrow=True)
        for name, table in TABLES.items()
    },
}
TEXT = ("uuids", "urls", "json", "non-latin", "1mb-values", *TABLES)


def contenders() -> Iterator[Contender]:
    for name, case in LINES.items():
        yield from (through(system, name, case) for system in case.systems)
        yield spark(name, case.shuffle)
    shuffles = {name: case.shuffle for name, case in (CASES | LINES).items()}
    shuffles["repeated"] = Shuffle(Table("repeated"), 200)
    yield from (cutdeck("repeated", shuffles["repeated"]), spark("repeated", shuffles["repeated"]))
    for name in ("rows", "bytes", "repeated", *TEXT):
        yield cutdeck(name, shuffles[name], "columnar-zstd", codec="columnar-zstd")
        yield spark(name, shuffles[name], "zstd")
    for name in (f"arrow-{name}" for name in TEXT):
        yield BatchShuffler(name, "arrow-ipc", partial(python, "ipc_harness.py"), shuffles[name])
