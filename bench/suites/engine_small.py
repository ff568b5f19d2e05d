"""The fixed cost of a shuffle, against that of its three files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.harness import Harness
from runner.measure import Contender, Sample
from runner.paths import built
from runner.shuffle import Shuffle, Table
from runner.systems import cutdeck

CASE = "small-map"
SHUFFLE = Shuffle(Table("narrow"), 8, first=1000, repeat=500)


class ThreeFiles(Contender):
    """Writes, renames and reads files of the sizes that cutdeck's have."""

    def __init__(self) -> None:
        super().__init__(CASE, "three-files")
        self._harness = Harness(lambda: [built("target/bench/three_files")], keep_warm=False)
        self._original = cutdeck(CASE, SHUFFLE)

    def prepare(self) -> None:
        self._harness.command()
        self._original.prepare()

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        with self._original.loaded(directory):
            self._stored = self._original.run().stored
        self._directory = directory
        try:
            yield
        finally:
            self._harness.unload()

    def check(self) -> None:
        """The program fails unless it reads back as many bytes as it wrote."""
        self.run()

    def run(self) -> Sample:
        settings = {
            "directory": self._directory,
            "repeat": SHUFFLE.repeat,
            "data": self._stored,
            "index": 8 * (SHUFFLE.partitions + 1),
            "checksum": 8 * SHUFFLE.partitions,
        }
        return Sample(float(self._harness.ask("run", settings)["seconds"]), self._stored)


def contenders() -> Iterator[Contender]:
    yield cutdeck(CASE, SHUFFLE)
    yield ThreeFiles()
