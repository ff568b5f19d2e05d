"""Writes 420 MiB of keys and values twice: as they are, and with one value of 3 MiB. `tools/dataset` runs this."""

import sys
from pathlib import Path

import numpy as np

RECORDS = 4_400_000
KEY, VALUE, LARGE_VALUE = 10, 90, 3 * 2**20
LARGE_AT = 100


def main(out: Path) -> None:
    random = np.random.default_rng(1)
    framed = np.zeros((RECORDS, 4 + KEY + VALUE), np.uint8)
    framed[:, 3] = KEY + VALUE
    framed[:, 4 : 4 + KEY] = random.integers(0, 256, (RECORDS, KEY), np.uint8)
    framed[:, 4 + KEY :] = random.integers(ord("a"), ord("q"), (RECORDS, VALUE), np.uint8)
    hashes = random.integers(0, 2**31, RECORDS).astype("<i4")
    for name, value in (("even", VALUE), ("one_large", LARGE_VALUE)):
        with (out / f"{name}.rows").open("wb") as rows:
            framed[:LARGE_AT].tofile(rows)
            rows.write((KEY + value).to_bytes(4, "big") + random.bytes(KEY + value))
            framed[LARGE_AT + 1 :].tofile(rows)
        hashes.tofile(out / f"{name}.hashes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
