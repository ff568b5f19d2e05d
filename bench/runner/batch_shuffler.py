"""A contender whose harness shuffles Arrow batches by the hash of a key column."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.harness import Harness
from runner.measure import BenchError, Contender, Sample
from runner.paths import ROOT, built, tool
from runner.shuffle import Shuffle

ALL = 2**62


def python(script: str) -> list[str | Path]:
    return [tool("venv", "bench") / "bin/python", ROOT / "bench/peers" / script]


def with_package(script: str) -> list[str | Path]:
    """Runs a script that imports the Python package."""
    package = f"PYTHONPATH={built('target/python/cutdeck').parent}"
    return ["env", package, tool("venv", "python") / "bin/python", ROOT / "bench/peers" / script]


def arrow_command(function: str) -> list[str | Path]:
    built("library")
    return [*python("arrow_harness.py"), built("target/bench/arrow_host.so"), function]


def package_command(batch_rows: int) -> list[str | Path]:
    return [*with_package("package_harness.py"), str(batch_rows)]


def package_read_in_c_command() -> list[str | Path]:
    return [*package_command(8192), built("target/bench/arrow_host.so")]


class BatchShuffler(Contender):
    """Each system places rows by its own hash, so the model learns the placement from the check."""

    def __init__(
        self, case: str, system: str, command: Callable[[], Sequence[str | Path]], shuffle: Shuffle, key: int = 0
    ) -> None:
        super().__init__(case, system)
        self.shuffle, self._key = shuffle, key
        self._harness = Harness(command, keep_warm=False)

    def prepare(self) -> None:
        self._harness.command()
        self._path = self.shuffle.table.stem.with_suffix(".arrows")

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        self._output = directory / "output.arrows"
        shuffle = self.shuffle
        settings = {"table": self._path, "key": self._key, "partitions": shuffle.partitions}
        settings |= {"records": shuffle.first or ALL, "batch": shuffle.batch, "repeat": shuffle.repeat}
        self._input_bytes = int(self._harness.ask("load", {"directory": directory, **settings})["input"])
        try:
            yield
        finally:
            self._harness.unload()

    def check(self) -> None:
        self._counts = self._harness.ask("check", {"output": self._output})["counts"]
        model = [*python("arrow_model.py"), self._path, self._output, str(self._key), self._counts]
        model.append(str(self.shuffle.first or ALL))
        self._sum = subprocess.check_output(model, text=True).strip()
        self._output.unlink()

    def run(self) -> Sample:
        self._harness.reset_peak_memory()
        reply = self._harness.ask("run")
        if (reply["counts"], reply["sum"]) != (self._counts, self._sum):
            raise BenchError(f"{self.system} on {self.case}: the counts or the sum of the keys are wrong")
        peak = self._harness.peak_memory() - self._input_bytes
        return Sample(float(reply["seconds"]), int(reply["bytes"]), float(reply["write"]), peak)
