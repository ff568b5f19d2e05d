"""Record batches in memory, hashed by a key column, written and read back."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from runner.harness import Harness
from runner.measure import BenchError, Contender, Sample
from runner.paths import ROOT, built, tool
from runner.shuffle import Shuffle, Table
from runner.systems import cutdeck

KEYS = {"narrow": 0, "wide": 0, "text": 0, "random": 0, "tpcds": 2, "nested": 0}


def python(script: str) -> list[str | Path]:
    return [tool("venv", "bench") / "bin/python", ROOT / "bench/peers" / script]


def host_command(function: str) -> list[str | Path]:
    built("library")
    return [*python("arrow_harness.py"), built("target/bench/arrow_host.so"), function]


def ballista_command() -> list[Path]:
    return [tool("ballista") / "ballista-harness"]


class BatchShuffler(Contender):
    """Each system places rows by its own hash, so the model learns the placement from the check."""

    def __init__(self, table: str, partitions: int, system: str, command: Callable[[], Sequence[str | Path]]) -> None:
        super().__init__(f"{table}-{partitions}", system)
        self._table, self._partitions = table, partitions
        self._harness = Harness(command, keep_warm=False)

    def prepare(self) -> None:
        self._harness.command()
        self._path = tool("dataset", "arrow") / f"{self._table}.arrows"

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        self._output = directory / "output.arrows"
        settings = {"table": self._path, "key": KEYS[self._table], "partitions": self._partitions}
        self._input_bytes = int(self._harness.ask("load", {"directory": directory, **settings})["input"])
        try:
            yield
        finally:
            self._harness.unload()

    def check(self) -> None:
        self._counts = self._harness.ask("check", {"output": self._output})["counts"]
        model = [*python("arrow_model.py"), self._path, self._output, str(KEYS[self._table]), self._counts]
        self._sum = subprocess.check_output(model, text=True).strip()
        self._output.unlink()

    def run(self) -> Sample:
        self._harness.reset_peak_memory()
        reply = self._harness.ask("run")
        if (reply["counts"], reply["sum"]) != (self._counts, self._sum):
            raise BenchError(f"{self.system} on {self.case}: the counts or the sum of the keys are wrong")
        peak = self._harness.peak_memory() - self._input_bytes
        return Sample(float(reply["seconds"]), int(reply["bytes"]), float(reply["write"]), peak)


def contenders() -> Iterator[Contender]:
    for table in KEYS:
        for partitions in (200, 2000):
            yield BatchShuffler(table, partitions, "cutdeck", partial(host_command, "shuffle_in_c"))
            yield BatchShuffler(table, partitions, "ballista", ballista_command)
            if table != "nested":
                yield cutdeck(f"{table}-{partitions}", Shuffle(Table(table), partitions), "cutdeck-rows")
            # The layer's cost would show most where calls are many and each does little.
            if (table, partitions) == ("narrow", 2000):
                yield BatchShuffler(table, partitions, "cutdeck-cpp", partial(host_command, "shuffle_in_cpp"))
