"""The method: check each system once, then alternate them until each has enough warm runs."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

WARM_MARGIN = 1.05


class BenchError(Exception):
    """A system failed, or gave a wrong result."""


@dataclass(frozen=True)
class Sample:
    """One timed run. `write` is the part of `seconds` before the first read."""

    seconds: float
    stored: int
    write: float | None = None
    peak_memory: int | None = None


class Contender(ABC):
    """One system on one case."""

    def __init__(self, case: str, system: str) -> None:
        self.case = case
        self.system = system

    @abstractmethod
    def prepare(self) -> None:
        """Builds, installs and generates what is missing. Runs before anything is timed."""

    @abstractmethod
    def loaded(self, directory: Path) -> AbstractContextManager[None]:
        """Holds the input for `check` and `run`, whose files go in the empty `directory`."""

    @abstractmethod
    def check(self) -> None:
        """Runs once, untimed, and raises BenchError unless the result is right."""

    @abstractmethod
    def run(self) -> Sample:
        """Runs once, timed."""


@dataclass(frozen=True)
class Result:
    """A contender's warm runs."""

    case: str
    system: str
    samples: Sequence[Sample]

    @property
    def seconds(self) -> float:
        return median(sample.seconds for sample in self.samples)

    @property
    def stored(self) -> int:
        return round(median(sample.stored for sample in self.samples))

    @property
    def write(self) -> float | None:
        times = [sample.write for sample in self.samples if sample.write is not None]
        return median(times) if times else None

    @property
    def peak_memory(self) -> int | None:
        peaks = (sample.peak_memory for sample in self.samples if sample.peak_memory is not None)
        return max(peaks, default=None)


def warm(samples: Sequence[Sample]) -> Sequence[Sample]:
    """Drops the first run for as long as it is clearly slower than the median of the later ones."""
    while samples[1:] and samples[0].seconds > WARM_MARGIN * median(s.seconds for s in samples[1:]):
        samples = samples[1:]
    return samples


def touch_free_memory(earlier: Sequence[Sample]) -> None:
    """Touches and frees about as much memory as the next run will take, page cache included.

    A virtual machine may hand memory that has been free for a few seconds back to its host, and
    taking it again is many times slower. A system's time would then depend on who ran before it.
    """
    size = min(2 * earlier[-1].stored + 2**27, 2**30) if earlier else 2**29
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))


def measure(contenders: Sequence[Contender], runs: int, scratch: Path) -> list[Result]:
    """Measures the contenders of one case."""
    with ExitStack() as stack:
        for contender in contenders:
            directory = stack.enter_context(TemporaryDirectory(dir=scratch))
            stack.enter_context(contender.loaded(Path(directory)))
            contender.check()
        samples: dict[Contender, list[Sample]] = {contender: [] for contender in contenders}
        while due := [each for each in contenders if len(warm(samples[each])) < runs]:
            for contender in due:
                touch_free_memory(samples[contender])
                samples[contender].append(contender.run())
    return [Result(each.case, each.system, warm(samples[each])) for each in contenders]
