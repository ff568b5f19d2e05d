"""Writes the `sweep` suite's tables: typed ones as Parquet and Arrow, and keyed ones. `tools/dataset` runs this.

Each is tens of megabytes of seeded data, of a kind that users shuffle. A typed table's first column is its key.
"""

import json
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

BATCH_ROWS = 8192
# Each script's letters, the lengths of its words, and what parts them.
LATIN = ("etaoinshrdlcumwfgypbvkjxqz", 2, 11, " ")
OTHER_SCRIPTS = [
    ("".join(map(chr, range(0x430, 0x450))), 2, 12, " "),
    ("".join(map(chr, range(0x627, 0x63B))), 2, 8, " "),
    ("".join(map(chr, range(0x915, 0x94D))), 2, 8, " "),
    ("".join(map(chr, range(0x4E00, 0x9FA0, 6))), 1, 4, ""),
]
COUNTRIES = ["US", "IN", "BR", "DE", "GB", "JP", "FR", "ID", "MX", "CA", "KR", "NG", "ES", "IT", "TR", "PL"]
ACTIONS = ["view", "scroll", "click", "search", "add_to_cart", "login", "purchase", "share", "logout", "refund"]


class Maker:
    def __init__(self) -> None:
        self.random = np.random.default_rng(8)

    def zipf(self, distinct: int, count: int) -> NDArray[np.int64]:
        return ((distinct + 1) ** self.random.random(count)).astype(np.int64) - 1

    def pick(self, choices: list[str], count: int) -> list[str]:
        return [choices[rank] for rank in self.zipf(len(choices), count)]

    def ids(self, count: int) -> NDArray[np.int64]:
        return self.random.integers(10**9, 10**9 + 50_000_000, count)

    def times(self, count: int) -> NDArray[np.int64]:
        return 1_790_000_000_000_000 + self.random.exponential(20_000, count).astype(np.int64).cumsum()

    def phrases(self, count: int, least: int, most: int, script: tuple[str, int, int, str] = LATIN) -> list[str]:
        letters, shortest, longest, space = script
        sizes = self.random.integers(shortest, longest, 20_000)
        spelling = iter(self.pick(list(letters), int(sizes.sum())))
        vocabulary = ["".join(next(spelling) for _ in range(size)) for size in sizes]
        lengths = self.random.integers(least, most + 1, count)
        words = iter(self.pick(vocabulary, int(lengths.sum())))
        return [space.join(next(words) for _ in range(length)) for length in lengths]

    def uuids(self, count: int) -> list[uuid.UUID]:
        noise = self.random.bytes(16 * count)
        return [uuid.UUID(bytes=noise[at : at + 16], version=4) for at in range(0, len(noise), 16)]

    def links(self, count: int) -> list[str]:
        hosts = self.pick([f"www.{name}.example" for name in self.phrases(3000, 1, 1)], count)
        sections = self.pick([each.replace(" ", "/") for each in self.phrases(400, 1, 2)], count)
        queries = self.pick(["", "?ref=home&id=", "?utm_source=newsletter&utm_medium=email&item=", "?page="], count)
        parts = zip(hosts, sections, self.phrases(count, 1, 5), queries, self.zipf(10**7, count), strict=True)
        return [f"https://{h}/{s}/{slug.replace(' ', '-')}{q}{n if q else ''}" for h, s, slug, q, n in parts]

    def documents(self, count: int) -> list[str]:
        fields = {
            "request_id": map(str, self.uuids(count)),
            "timestamp": np.datetime_as_string(self.times(count).astype("datetime64[us]"), "ms").tolist(),
            "action": self.pick(ACTIONS, count),
            "user": (
                {"id": int(user), "country": country, "premium": bool(user % 7 == 0)}
                for user, country in zip(self.ids(count), self.pick(COUNTRIES, count), strict=True)
            ),
            "latency_ms": self.random.lognormal(3, 1, count).round(2).tolist(),
            "tags": (tags.split() for tags in self.phrases(count, 0, 4)),
            "message": self.phrases(count, 2, 14),
        }
        return [json.dumps(dict(zip(fields, values, strict=True))) for values in zip(*fields.values(), strict=True)]

    def any_column(self, kind: int, labels: list[str], count: int, null_share: float) -> pa.Array:
        makers: list[Callable[[], object]] = [
            lambda: self.zipf(10 ** (1 + kind % 7), count).astype(np.int32),
            lambda: self.random.lognormal(3, 1, count).round(2),
            lambda: self.pick(labels[kind % 50 :][: 3 + kind % 40], count),
            lambda: self.random.random(count) < 0.2,
            lambda: self.random.normal(size=count).astype(np.float32),
            lambda: self.ids(count),
        ]
        return pa.array(makers[kind % len(makers)](), mask=self.random.random(count) < null_share)

    def mixed(self, count: int, columns: int, null_share: float) -> dict[str, object]:
        labels = self.phrases(100, 1, 2)
        return {"id": self.ids(count)} | {
            f"c{n}": self.any_column(n, labels, count, null_share) for n in range(1, columns)
        }

    def events(self, count: int = 400_000) -> dict[str, object]:
        return {
            "user": self.ids(count),
            "time": pa.array(self.times(count), pa.timestamp("us", "UTC")),
            "action": self.pick(ACTIONS, count),
            "country": self.pick(COUNTRIES, count),
            "item": self.zipf(2_000_000, count).astype(np.int32),
            "price": pa.array(self.random.lognormal(3, 1, count).round(2), mask=self.random.random(count) < 0.3),
            "query": self.phrases(count, 0, 4),
        }

    def hot(self, count: int = 400_000) -> dict[str, object]:
        return self.events(count) | {"user": np.where(self.random.random(count) < 0.9, 0, self.ids(count))}

    def columns(self) -> dict[str, object]:
        return self.mixed(8000, 500, 0.05)

    def nulls(self) -> dict[str, object]:
        return self.mixed(80_000, 60, 0.95)

    def doubles(self, count: int = 400_000) -> dict[str, object]:
        return {
            "sensor": self.ids(count),
            "latitude": self.random.normal(48, 3, count).round(6),
            "longitude": self.random.normal(9, 6, count).round(6),
            "drift": 100 + self.random.normal(0, 0.01, count).cumsum(),
            "widened": self.random.normal(20, 5, count).astype(np.float32).astype(np.float64),
            "ratio": self.random.integers(0, 50, count) / self.random.integers(1, 50, count),
            "score": self.random.random(count),
            "rain": np.where(self.random.random(count) < 0.8, 0, self.random.exponential(2, count)),
            "total": self.random.lognormal(3, 1, count).round(2) * 1.19,
            "error": self.random.normal(size=count),
        }

    def identifiers(self, count: int = 300_000) -> dict[str, object]:
        return {
            "id": self.ids(count),
            "request": [str(each) for each in self.uuids(count)],
            "tenant": self.pick([str(each) for each in self.uuids(5000)], count),
            "trace": [each.bytes for each in self.uuids(count)],
        }

    def urls(self, count: int = 200_000) -> dict[str, object]:
        return {"id": self.ids(count), "url": self.links(count), "referrer": self.pick(self.links(20_000), count)}

    def payloads(self, count: int = 120_000) -> dict[str, object]:
        return {"id": self.ids(count), "body": self.documents(count)}

    def posts(self, count: int = 140_000) -> dict[str, object]:
        texts = [text for script in OTHER_SCRIPTS for text in self.phrases(count // 4, 3, 40, script)]
        return {"id": self.ids(count), "text": [texts[at] for at in self.random.permutation(count)]}

    def nested(self, count: int = 80_000) -> dict[str, object]:
        def lists(most: int) -> tuple[NDArray[np.int32], int]:
            offsets = np.append(0, self.random.integers(0, most + 1, count).cumsum()).astype(np.int32)
            return offsets, int(offsets[-1])

        (item_offsets, items), (tag_offsets, tags), (score_offsets, scores) = lists(6), lists(4), lists(12)
        address = [self.phrases(count, 2, 3), self.pick(COUNTRIES, count), self.zipf(99_999, count).astype(np.int32)]
        item = [self.zipf(10**6, items), self.zipf(9, items) + 1, self.random.lognormal(3, 1, items).round(2)]
        names = [ACTIONS[at] for size in np.diff(tag_offsets) for at in range(size)]
        return {
            "order": self.ids(count),
            "address": pa.StructArray.from_arrays(address, ["street", "country", "code"]),
            "items": pa.ListArray.from_arrays(
                item_offsets, pa.StructArray.from_arrays(item, ["sku", "units", "price"])
            ),
            "tags": pa.MapArray.from_arrays(tag_offsets, pa.array(names), pa.array(self.phrases(tags, 1, 1))),
            "scores": pa.ListArray.from_arrays(score_offsets, self.zipf(1000, scores).astype(np.int32)),
        }

    def files(self, count: int = 40) -> dict[str, object]:
        """Logs of a megabyte, and as many files that are already compressed."""
        logs = "\n".join(self.documents(2000 * count)).encode()
        contents = [self.random.bytes(2**20) if n % 2 else logs[n << 19 :][: 2**20] for n in range(count)]
        return {"id": self.ids(count), "content": contents}

    def sessions(self, count: int = 120_000) -> list[tuple[bytes, bytes]]:
        return [(key.bytes, text.encode()) for key, text in zip(self.uuids(count), self.documents(count), strict=True)]

    def trades(self, count: int = 1_000_000) -> list[tuple[bytes, bytes]]:
        """A C struct: the account, big-endian so that it sorts as bytes, then time, price, size and venue."""
        fields = [self.times(count), self.random.lognormal(4, 1, count).round(2), 100 * (1 + self.zipf(50, count))]
        values = np.rec.fromarrays([*fields, self.zipf(12, count)], formats="<i8,<f8,<i4,<i4").tobytes()
        keys = self.ids(count).astype(">i8").tobytes()
        return [(keys[8 * at : 8 * at + 8], values[24 * at : 24 * at + 24]) for at in range(count)]

    def pages(self, count: int = 400_000) -> list[tuple[bytes, bytes]]:
        return [(url.encode(), time.tobytes()) for url, time in zip(self.links(count), self.times(count), strict=True)]

    def visits(self, count: int = 500_000) -> list[tuple[bytes, bytes]]:
        return [(url.encode(), b"") for url in self.pick(self.links(200_000), count)]

    def sales(self, count: int = 2_000_000, hot_share: float = 0) -> list[tuple[bytes, bytes]]:
        keys = self.ids(500_000)[self.random.integers(0, 500_000, count)]
        keys[self.random.random(count) < hot_share] = 0
        return [(key.tobytes(), cents.tobytes()) for key, cents in zip(keys, self.zipf(10**5, count), strict=True)]

    def hot_sales(self) -> list[tuple[bytes, bytes]]:
        return self.sales(hot_share=0.9)


def string_hashes(keys: list[bytes]) -> NDArray[np.int32]:
    """Java's String.hashCode, for ASCII."""
    width = max(map(len, keys))
    letters = np.frombuffer(b"".join(key.rjust(width, b"\0") for key in keys), np.uint8).reshape(-1, width)
    hashes = np.zeros(len(keys), np.int32)
    for column in letters.T:
        hashes = hashes * 31 + column
    return hashes


def long_hashes(keys: list[bytes]) -> NDArray[np.int32]:
    """Java's Long.hashCode."""
    halves = np.frombuffer(b"".join(keys), "<i4")
    return halves[::2] ^ halves[1::2]


def save_typed(table: pa.Table, stem: Path) -> None:
    pq.write_table(table, stem.with_suffix(".parquet"))
    with pa.ipc.new_stream(str(stem.with_suffix(".arrows")), table.schema) as stream:
        stream.write_table(table, BATCH_ROWS)


def main(out: Path) -> None:
    typed = [
        "events",
        "hot",
        "columns",
        "nulls",
        "doubles",
        "identifiers",
        "urls",
        "payloads",
        "posts",
        "nested",
        "files",
    ]
    for name in typed:
        save_typed(pa.table(getattr(Maker(), name)()), out / name)
    for name in ["sessions", "trades", "pages", "visits", "sales", "hot_sales"]:
        records = getattr(Maker(), name)()
        framed = (len(key + value).to_bytes(4, "big") + key + value for key, value in records)
        (out / f"{name}.rows").write_bytes(b"".join(framed))
        hashes = long_hashes if name.endswith("sales") else string_hashes
        hashes([key for key, _ in records]).astype("<i4").tofile(out / f"{name}.hashes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
