"""The Python package: under Dask against Dask's own methods, and on a Parquet file against DuckDB."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from runner.batch_shuffler import with_package
from runner.harness import Harness
from runner.measure import Contender, Sample
from runner.paths import tool

MIB = 2**20
CLUSTER = {"scheduler": "cluster", "query": "shuffle", "columns": 16, "partitions": 16}
CASES: dict[str, tuple[dict[str, object], list[str]]] = {
    "shuffle-16": (CLUSTER, ["p2p", "tasks"]),
    "shuffle-100": (CLUSTER | {"partitions": 100}, ["p2p", "tasks"]),
    "shuffle-1000": (CLUSTER | {"partitions": 1000}, ["p2p", "tasks"]),
    "narrow-16": (CLUSTER | {"columns": 4}, ["p2p", "tasks"]),
    **{query: (CLUSTER | {"query": query}, ["p2p", "tasks"]) for query in ("merge", "set_index", "sort_values")},
    "threads-16": (CLUSTER | {"scheduler": "threads"}, ["disk"]),
    "threads-100": (CLUSTER | {"scheduler": "threads", "partitions": 100}, ["disk"]),
    # The table is four times this size in Arrow.
    "file-partition": ({"query": "partition", "memory": 240 * MIB}, ["duckdb"]),
    "file-sort": ({"query": "sort", "memory": 240 * MIB}, ["duckdb"]),
}


class Job:
    """One case's harness. Its systems share it, so that no second cluster idles beside the one being timed."""

    def __init__(self, settings: dict[str, object]) -> None:
        self.harness = Harness(partial(with_package, "dask_harness.py"), keep_warm=False)
        self._settings, self._is_loaded = settings, False

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        if self._is_loaded:
            yield
            return
        self.harness.ask("load", {"directory": directory, "data": tool("dataset", "tpch"), **self._settings})
        self._is_loaded = True
        try:
            yield
        finally:
            self.harness.unload()


class Method(Contender):
    def __init__(self, case: str, system: str, job: Job) -> None:
        super().__init__(case, system)
        self._job = job

    def prepare(self) -> None:
        self._job.harness.command()
        tool("dataset", "tpch")

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        with self._job.loaded(directory):
            yield

    def check(self) -> None:
        reply = self._job.harness.ask("check", {"system": self.system})
        self._stored = int(reply["bytes"])
        print(f"{self.case}, {self.system}: {int(reply['wire']) / MIB:,.0f} MiB crossed loopback", file=sys.stderr)

    def run(self) -> Sample:
        return Sample(float(self._job.harness.ask("run", {"system": self.system})["seconds"]), self._stored)


def contenders() -> Iterator[Contender]:
    for case, (settings, peers) in CASES.items():
        job = Job(settings)
        yield from (Method(case, system, job) for system in ("cutdeck", *peers))
