"""Sorts of `lineitem` by several keys, on one thread."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.batch_shuffler import ALL, python
from runner.harness import Harness
from runner.measure import Contender, Sample
from runner.paths import built, tool

MIB = 2**20
AMPLE = 4096 * MIB
CARRIED = ("l_orderkey", "l_extendedprice")
TWO_LONGS = ("l_partkey", "l_suppkey")
KEYS = {
    "sort-two-longs": TWO_LONGS,
    "sort-mixed": ("l_returnflag", "l_shipdate", "l_partkey"),
    "sort-text": ("l_comment",),
}
OTHERS = "linenumber quantity discount tax returnflag linestatus shipdate commitdate receiptdate shipinstruct shipmode"
WIDE = (*CARRIED, *TWO_LONGS, *(f"l_{name}" for name in OTHERS.split()), "l_comment")


class Sort(Contender):
    """`way` is `duckdb`, or a function of c/sort_host.cpp. The harness checks the result."""

    def __init__(
        self,
        case: str,
        system: str,
        way: str,
        columns: Sequence[str],
        key: Sequence[str],
        *,
        memory: int = AMPLE,
        records: int = ALL,
    ) -> None:
        super().__init__(case, system)
        self._way = way
        self._settings = {"columns": ",".join(columns), "key": ",".join(key), "memory": memory, "records": records}
        self._harness = Harness(self._command, keep_warm=False)

    def _command(self) -> list[str | Path]:
        built("library")
        return [*python("sort_harness.py"), self._way, built("target/bench/sort_host.so")]

    def prepare(self) -> None:
        self._command()
        self._settings["table"] = tool("dataset", "tpch") / "lineitem.parquet"

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        self._harness.ask("load", {"directory": directory, **self._settings})
        try:
            yield
        finally:
            self._harness.unload()

    def check(self) -> None:
        self._harness.ask("check")

    def run(self) -> Sample:
        reply = self._harness.ask("run")
        return Sample(float(reply["seconds"]), int(reply["bytes"]), float(reply["write"]))


def contenders() -> Iterator[Contender]:
    for case, key in KEYS.items():
        for system, way in (("cutdeck", "sort_batches"), ("duckdb", "duckdb"), ("cutdeck-rows", "sort_rows")):
            yield Sort(case, system, way, CARRIED + key, key)
    for case, way in (("sort-constant-key", "sort_batches"), ("sorter-constant-key", "sort_rows")):
        columns: tuple[str, ...] = (*CARRIED, "zero", *TWO_LONGS)
        yield Sort(case, "cutdeck", way, columns, ("zero", *TWO_LONGS))
        yield Sort(case, "without", way, columns, TWO_LONGS)
    # About what a sorter has under Spark's default memory overhead.
    for case, columns, records in (("sorter-narrow", CARRIED + TWO_LONGS, ALL), ("sorter-wide", WIDE, 2_000_000)):
        yield Sort(case, "cutdeck", "sort_rows", columns, TWO_LONGS, memory=24 * MIB, records=records)
        yield Sort(case, "unspilled", "sort_rows", columns, TWO_LONGS, records=records)
