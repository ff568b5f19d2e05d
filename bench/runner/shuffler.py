"""A contender whose harness runs a Shuffle, held to the model in every run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from runner.harness import Harness
from runner.measure import BenchError, Contender, Sample
from runner.shuffle import Shuffle


class Shuffler(Contender):
    """`options` go to the system under test."""

    def __init__(
        self,
        case: str,
        system: str,
        harness: Harness,
        shuffle: Shuffle,
        options: Mapping[str, object],
    ) -> None:
        super().__init__(case, system)
        self._harness = harness
        self._shuffle = shuffle
        self._options = options
        self._input_bytes = 0

    def prepare(self) -> None:
        self._harness.command()
        self._expected = self._shuffle.expected

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        settings = {"directory": directory, **self._shuffle.settings(), **self._options}
        self._input_bytes = int(self._harness.ask("load", settings)["input"])
        try:
            yield
        finally:
            self._harness.unload()

    def check(self) -> None:
        reply = self._shuffled("check")
        self._compare("digest", reply["digests"], self._expected.digests)
        if self._shuffle.operation == "sort" and int(reply["descents"]):
            raise self._wrong(f"{reply['descents']} records are out of order")

    def run(self) -> Sample:
        self._harness.reset_peak_memory()
        reply = self._shuffled("run")
        return Sample(
            seconds=float(reply["seconds"]),
            stored=int(reply["bytes"]),
            write=float(reply["write"]),
            peak_memory=self._harness.peak_memory() - self._input_bytes,
        )

    def _shuffled(self, verb: str) -> dict[str, str]:
        reply = self._harness.ask(verb)
        self._compare("count", reply["counts"], self._expected.counts)
        if int(reply["sum"]) != self._expected.sum:
            raise self._wrong(f"the records add up to {reply['sum']}, not {self._expected.sum}")
        return reply

    def _compare(self, what: str, reported: str, expected: list[int]) -> None:
        figures = list(map(int, reported.split(",")))
        if self._shuffle.partitioner == "round-robin":
            # Each system deals in its own way, so only the totals and the evenness are known.
            if what == "count" and max(figures) - min(figures) > self._shuffle.maps:
                raise self._wrong(f"partitions have from {min(figures)} to {max(figures)} records")
            if sum(figures) != sum(expected):
                raise self._wrong(f"the {what}s add up to {sum(figures)}, not {sum(expected)}")
            return
        for partition, (got, wanted) in enumerate(zip(figures, expected, strict=True)):
            if got != wanted:
                raise self._wrong(f"the {what} of partition {partition} is {got}, not {wanted}")

    def _wrong(self, what: str) -> BenchError:
        return BenchError(f"{self.system} on {self.case}: {what}")
