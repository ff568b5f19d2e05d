"""Writes the benchmarks' tables of keys and values. `tools/dataset` runs this.

The hashes are those by which a Spark RDD job would place the keys.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RECORDS = 20_000_000
DISTINCT_KEYS = 1_000_000


def save(stem: Path, records: NDArray[np.uint8], hashes: NDArray[np.integer]) -> None:
    sizes = np.full(len(records), records.shape[1], ">i4").view(np.uint8).reshape(-1, 4)
    np.hstack([sizes, records]).tofile(stem.with_suffix(".rows"))
    hashes.astype("<i4").tofile(stem.with_suffix(".hashes"))


def terasort(stem: Path, random: np.random.Generator) -> None:
    """TeraGen's layout: a random key, the row number in hex, and filler. The hash is of 16 ranges."""
    digits = np.frombuffer(b"0123456789ABCDEF", np.uint8)
    blank = bytes(10) + b"\x00\x11" + b"0" * 32 + b"\x88\x99\xaa\xbb" + bytes(48) + b"\xcc\xdd\xee\xff"
    records = np.tile(np.frombuffer(blank, np.uint8), (RECORDS, 1))
    records[:, :10] = random.integers(0, 256, (RECORDS, 10), np.uint8)
    number = np.arange(RECORDS, dtype=">u4").view(np.uint8).reshape(-1, 4)
    records[:, 36:44:2], records[:, 37:44:2] = digits[number >> 4], digits[number & 15]
    records[:, 48:96] = digits[random.integers(0, 16, (RECORDS, 12), np.uint8)].repeat(4, axis=1)
    save(stem, records, records[:, 0] >> 4)


def pairs(stem: Path, random: np.random.Generator) -> None:
    """Evenly drawn 64-bit keys with small 64-bit values. The hash is Java's Long.hashCode."""
    keys = random.integers(0, DISTINCT_KEYS, RECORDS)
    values = random.integers(0, 1000, RECORDS)
    save(stem, np.column_stack([keys, values]).astype("<i8").view(np.uint8), keys ^ keys >> 32)


def words(stem: Path, random: np.random.Generator) -> None:
    """Words whose frequencies follow Zipf's law, the common ones short. Java's String.hashCode."""
    ranks = np.arange(1, DISTINCT_KEYS + 1)
    lengths = np.log10(ranks).astype(int) + random.integers(2, 7, DISTINCT_KEYS)
    letters = random.integers(ord("a"), ord("z") + 1, (DISTINCT_KEYS, lengths.max()), np.uint8)
    hashes = np.zeros(DISTINCT_KEYS, np.int32)
    for place, letter in enumerate(letters.T):
        hashes = np.where(place < lengths, hashes * 31 + letter, hashes)
    framed = np.hstack([lengths.astype(">i4").view(np.uint8).reshape(-1, 4), letters])
    used = np.arange(framed.shape[1]) < 4 + lengths[:, None]
    drawn = (DISTINCT_KEYS ** random.random(RECORDS)).astype(int) - 1
    framed[drawn][used[drawn]].tofile(stem.with_suffix(".rows"))
    hashes[drawn].astype("<i4").tofile(stem.with_suffix(".hashes"))


if __name__ == "__main__":
    for table in (terasort, pairs, words):
        table(Path(sys.argv[1], table.__name__), np.random.default_rng(1))
