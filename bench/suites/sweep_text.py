"""Lines of text, and more peers for the text cases: Spark's zstd against `columnar-zstd`, and Arrow IPC with LZ4."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.batch_shuffler import BatchShuffler, python
from runner.measure import Contender
from runner.paths import OUTPUT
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
OWN_TEXT = OUTPUT / "own-text"


class OwnText(Table):
    """A table that `tools/own-text` made."""

    @property
    def stem(self) -> Path:
        return OWN_TEXT / self.name


def own_text() -> Iterator[Contender]:
    for path in sorted(OWN_TEXT.glob("*.rows")):
        name, rows = f"own-{path.stem}", Shuffle(OwnText(path.stem), 16)
        yield from (cutdeck(name, rows), cutdeck(name, rows, "columnar-zstd", codec="columnar-zstd"))
        yield from (spark(name, rows), spark(name, rows, "zstd"))
        batches = replace(rows, partitioner="hash", batch=8192)
        yield through(C, f"arrow-{name}", Case(batches, arrow=True))
        yield BatchShuffler(f"arrow-{name}", "arrow-ipc", partial(python, "ipc_harness.py"), batches)


def contenders() -> Iterator[Contender]:
    yield from own_text()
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
