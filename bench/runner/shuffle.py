"""A shuffle of a table, and the model that says what its readers must see."""

import hashlib
import itertools
import json
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from runner.paths import tool

VARIABLE = -1


@dataclass(frozen=True)
class Table:
    """A table of `tools/dataset`. A record is its key, then its value; rows have no key."""

    name: str
    key: int = 0
    value: int = VARIABLE
    dataset: str | None = None

    @property
    def stem(self) -> Path:
        return tool("dataset", self.dataset or ("keyed" if self.key else "data")) / self.name

    @cached_property
    def fields(self) -> int:
        return 0 if self.key else int(self.stem.with_suffix(".fields").read_text())

    def key_of(self, record: bytes) -> bytes:
        """The key, as bytes that sort like it. That of a row is its first field, a long."""
        if self.key:
            return record[: len(record) - self.value if self.key == VARIABLE else self.key]
        slot = (self.fields + 63) // 64 * 8
        return (int.from_bytes(record[slot : slot + 8], "little") ^ 2**63).to_bytes(8, "big")

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record, after the hash that picks its partition."""
        with self.stem.with_suffix(".rows").open("rb") as rows:
            for hashed in memoryview(self.stem.with_suffix(".hashes").read_bytes()).cast("i"):
                yield hashed, rows.read(int.from_bytes(rows.read(4), "big"))


@dataclass(frozen=True)
class Expected:
    """Each partition's count and sum of CRC-32s, and the sum of all records' last eight bytes."""

    counts: list[int]
    digests: list[int]
    sum: int


@dataclass(frozen=True)
class Shuffle:
    """`first` takes only that many records; a timed run is the mean of `repeat` shuffles.

    `callbacks` has the host compare or add, in place of the built-in ordering or aggregator.
    The bounds of ranges are the keys of the table's first records.
    """

    table: Table
    partitions: int
    maps: int = 1
    threads: int = 1
    operation: Literal["move", "sort", "count", "sum"] = "move"
    relocatable: bool = True
    first: int | None = None
    repeat: int = 1
    batch: int = 4096
    partitioner: Literal["given", "hash", "range", "round-robin"] = "given"
    callbacks: bool = False

    def settings(self) -> dict[str, object]:
        """The shuffle, as the settings of a `load` request."""
        stem = self.table.stem
        return {
            "table": stem,
            "records": self.first or stem.with_suffix(".hashes").stat().st_size // 4,
            "fields": self.table.fields,
            "key": self.table.key,
            "value": self.table.value,
            "maps": self.maps,
            "partitions": self.partitions,
            "threads": self.threads,
            "operation": self.operation,
            "relocatable": int(self.relocatable),
            "repeat": self.repeat,
            "batch": self.batch,
            "partitioner": self.partitioner,
            "callbacks": int(self.callbacks),
        }

    @cached_property
    def expected(self) -> Expected:
        """The model's answer, which is kept beside the table because it takes seconds."""
        question = f"{Path(__file__).read_text()} {self.partitions} {self.operation} {self.first} {self.partitioner}"
        kept = self.table.stem.with_suffix(f".{hashlib.sha256(question.encode()).hexdigest()[:12]}")
        if not kept.exists():
            kept.write_text(json.dumps(asdict(self._model())))
        return Expected(**json.loads(kept.read_text()))

    def _model(self) -> Expected:
        counts, digests, total = [0] * self.partitions, [0] * self.partitions, 0
        for hashed, record in self._output():
            counts[hashed % self.partitions] += 1
            digests[hashed % self.partitions] += zlib.crc32(record)
            total += int.from_bytes(record[-8:], "little")
        return Expected(counts, digests, total % 2**64)

    def _output(self) -> Iterator[tuple[int, bytes]]:
        records: Iterator[tuple[int, bytes]] = itertools.islice(self.table.records(), self.first)
        if self.partitioner == "range":
            key_of = self.table.key_of
            bounds = sorted(key_of(record) for _, record in itertools.islice(self.table.records(), self.partitions - 1))
            records = ((bisect_left(bounds, key_of(record)), record) for _, record in records)
        if self.operation in ("move", "sort"):
            return records
        totals: Counter[tuple[int, bytes]] = Counter()
        for hashed, record in records:
            if self.operation == "count":
                totals[hashed, record] += 1
            else:
                totals[hashed, record[:-8]] += int.from_bytes(record[-8:], "little")
        return ((hashed, key + n.to_bytes(8, "little")) for (hashed, key), n in totals.items())
