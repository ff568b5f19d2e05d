"""Writes the `sweep` suite's tables of lines, as Parquet and Arrow. `tools/dataset` runs this.

`logs` is seeded. `flights` is real: the lines of the given zipped CSV file, in their order.
"""

import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from make_sweep import ACTIONS, Maker, save_typed

MESSAGES = 40
LEVELS = ["INFO", "DEBUG", "WARN", "ERROR"]


def log_lines(maker: Maker, count: int = 250_000) -> list[str]:
    """A service's log. Each message has its own level, logger and wording, with one to four values in it."""
    random = maker.random
    kinds: list[Callable[[int], list[str]]] = [
        lambda n: [str(each) for each in maker.zipf(100_000, n)],
        lambda n: [f"{each:.1f} ms" for each in random.lognormal(3, 1, n)],
        lambda n: [f"10.{a}.{b}.{c}:{port}" for a, b, c, port in random.integers(0, [4, 256, 256, 65536], (n, 4))],
        lambda n: [f"user={each}" for each in maker.ids(n)],
        lambda n: maker.pick(ACTIONS, n),
        lambda n: [str(each) for each in maker.uuids(n)],
        lambda n: ["/" + each.replace(" ", "/") for each in maker.phrases(n, 1, 3)],
    ]
    wording, names = iter(maker.phrases(4 * MESSAGES, 1, 4)), maker.phrases(MESSAGES, 2, 2)

    def messages(name: str, n: int) -> Iterator[str]:
        level, logger = maker.pick(LEVELS, 1)[0], "com.example." + name.replace(" ", ".")
        parts = [(next(wording), kinds[random.integers(len(kinds))](n)) for _ in range(random.integers(1, 5))]
        for at, thread in enumerate(random.integers(1, 17, n)):
            text = " ".join(f"{words} {values[at]}" for words, values in parts)
            yield f"{level} [worker-{thread}] {logger}: {text}"

    chosen = maker.zipf(MESSAGES, count)
    each = [messages(name, int(n)) for name, n in zip(names, np.bincount(chosen, minlength=MESSAGES), strict=True)]
    times = np.datetime_as_string(maker.times(count).astype("datetime64[us]"), "ms")
    return [f"{time.replace('T', ' ')} {next(each[message])}" for time, message in zip(times, chosen, strict=True)]


def main(flights: Path, out: Path) -> None:
    maker = Maker()
    with zipfile.ZipFile(flights) as archive:
        csv_lines = archive.read("flights.csv").decode().splitlines()
    for name, lines in {"logs": log_lines(maker), "flights": csv_lines}.items():
        save_typed(pa.table({"id": maker.ids(len(lines)), "line": lines}), out / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
