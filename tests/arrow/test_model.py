"""Whole random jobs, as users bring them, against a model in plain Python.

Every budget holds what the docs say that the job needs, so any refusal fails the test, as a panic does.
"""

import os
import random
import unittest
from dataclasses import dataclass

import pyarrow as pa
from arrays import BINARIES, LEAVES, STRINGS, random_array, random_type
from host import Shuffle, call, ffi, library
from test_placement import by_key

SEEDS = range(int(os.environ.get("CUTDECK_SEEDS", 150)) // 2)
MIB = 1 << 20
# The copies of a row that docs/arrow.md asks of the budget, at most.
COPIES = 10
IMAGE = 150_000
# An order that is not the alphabet's.
CATEGORIES = [f"{at * 7919 % 101} is category {at}" for at in range(100)]
OPTIONS = [
    {},
    {},
    {"spark.shuffle.sort.bypassMergeThreshold": 0},
    {"spark.shuffle.spill.numElementsForceSpillThreshold": 70},
    {"spark.cutdeck.encryption.key": "00" * 16},
    *({"spark.cutdeck.codec": codec} for codec in ("columnar-zstd", "lz4", "none")),
]


@dataclass
class Column:
    kind: pa.DataType
    # Gives an array of so many rows.
    make: object
    largest: int = 0
    # The dictionary that every batch has, if they agree on one.
    agreed: list | None = None


def any_column(rng, depth):
    kind = random_type(rng, depth)
    return Column(kind, lambda rows: random_array(rng, kind, rows))


def drifting(rng):
    """Its batches have other types than the shuffle's."""
    family = rng.choice([STRINGS, BINARIES[:3]])
    kinds = [*family, pa.null(), *(pa.dictionary(index, family[0]) for index in (pa.int8(), pa.int32()))]
    wrap = rng.choice([lambda kind: kind, pa.list_, lambda kind: pa.struct({"inner": kind})])
    return Column(wrap(rng.choice([*family, kinds[-1]])), lambda rows: random_array(rng, wrap(rng.choice(kinds)), rows))


def categories(rng, *, ordered):
    """Each batch has all the categories, or some of them in the same order."""
    agree = rng.random() < 0.5

    def make(rows):
        entries = CATEGORIES if agree else [each for each in CATEGORIES if rng.random() < 0.6]
        indexes = pa.array(rng.choices([None, *range(len(entries))], k=rows), pa.int8())
        return pa.DictionaryArray.from_arrays(indexes, entries, ordered=ordered)

    return Column(pa.dictionary(pa.int8(), pa.string(), ordered), make, agreed=CATEGORIES if agree else None)


def blobs(rng):
    """A few large values among small ones, which rows may share."""
    values = pa.array([b"", b"small", None, rng.randbytes(5000), rng.randbytes(rng.choice([40_000, 300_000]))])
    kind = rng.choice([pa.binary(), pa.binary_view(), pa.dictionary(pa.int8(), pa.binary())])

    def make(rows):
        indexes = pa.array(rng.choices(range(5), [50, 50, 9, 3, 1], k=rows), pa.int8())
        if kind == pa.binary_view():
            views = values.cast(kind)
            return pa.concat_arrays([views[:0], *(views[at : at + 1] for at in indexes.to_pylist())])
        return pa.DictionaryArray.from_arrays(indexes, values) if pa.types.is_dictionary(kind) else values.take(indexes)

    return Column(kind, make, largest=values.nbytes)


def images(rng):
    def make(rows):
        pixels = pa.Array.from_buffers(pa.uint8(), rows * IMAGE, [None, pa.py_buffer(rng.randbytes(rows * IMAGE))])
        nulls = pa.array([rng.random() < 0.5 for _ in range(rows)], pa.bool_())
        return pa.FixedSizeListArray.from_arrays(pixels, IMAGE, mask=nulls)

    return Column(pa.list_(pa.uint8(), IMAGE), make, largest=2 * IMAGE)


def values_of(array):
    if array.type == pa.list_(pa.uint8(), IMAGE):
        return [
            image.values.buffers()[1][image.values.offset :][:IMAGE].to_pybytes() if image.is_valid else None
            for image in array
        ]
    return array.to_pylist()


def rows_of(batches):
    """Each row's key, its number, and a hash of its text, in which NaNs are equal and the two zeros are not."""
    rows = (row for batch in batches for row in zip(*map(values_of, batch.columns), strict=True))
    return [{"c0": row[0], "number": row[1], "hash": hash(repr(row))} for row in rows]


class Job:
    def __init__(self, rng):
        self.rng = rng
        width = rng.choices([0, 1, 7, 20, 70, 300, 1998], [4, 8, 8, 4, 3, 2, 1])[0]
        kind = rng.choice(LEAVES)
        self.ranked = rng.random() < 0.4
        key = categories(rng, ordered=True) if self.ranked else Column(kind, lambda rows: random_array(rng, kind, rows))
        special = [drifting, blobs, images, lambda rng: categories(rng, ordered=rng.random() < 0.5)]
        others = [make(rng) for make in special if width and rng.random() < 0.3]
        others += [any_column(rng, 2 if width < 100 else 0) for _ in range(width - len(others))]
        numbers = iter(range(1 << 30))
        number = Column(pa.int64(), lambda rows: pa.array([next(numbers) for _ in range(rows)], pa.int64()))
        self.columns = [key, number, *others]
        self.schema = pa.schema((f"c{at}", column.kind) for at, column in enumerate(self.columns))
        most = 6 if any(column.largest == 2 * IMAGE for column in others) else max(2, 1200 // (width + 1))
        sizes = [0, 1, min(9, most), most]
        self.maps = [
            [self.batch(rng.choice(sizes)) for _ in range(rng.randrange(4 if width < 300 else 2) + (at == 0))]
            for at in range(rng.randint(1, 3))
        ]

        self.partitioner = rng.choice(["GIVEN", "HASH", "RANGE", "ROUND_ROBIN"])
        self.partitions = rng.choice([1, 3, 9, 300] if self.partitioner == "GIVEN" else [1, 3, 9])
        self.sorted = self.partitioner == "RANGE" or rng.random() < 0.5
        self.key = [(0, rng.randrange(4))] if self.sorted or self.partitioner == "HASH" else []
        self.settings = {"partitioner": self.partitioner, "key": self.key, "ordered": self.sorted}
        self.settings |= {"options": dict(rng.choice(OPTIONS)), "remote": rng.random() < 0.3}
        if self.ranked:
            # Whatever the other batches lack, one has the whole order.
            whole = pa.DictionaryArray.from_arrays(
                pa.array(rng.choices(range(100), k=sizes[2]), pa.int8()), CATEGORIES, ordered=True
            )
            self.maps[-1].append(self.batch(sizes[2]).set_column(0, "c0", whole))
        if self.partitioner == "RANGE":
            keys = whole if self.ranked else key.make(sizes[2])
            nulls = [
                random_array(rng, field.type, len(keys))
                if field.type != pa.list_(pa.uint8(), IMAGE)
                else pa.nulls(len(keys), field.type)
                for field in list(self.schema)[1:]
            ]
            self.settings["samples"] = pa.record_batch([keys, *nulls], schema=self.schema)
        if rng.random() < 0.5:
            needed = self.minimum() + COPIES * sum(column.largest for column in self.columns)
            self.settings["options"]["spark.cutdeck.memory.budget"] = f"{max(needed // 1024 + 1024, 4096)}k"

    def batch(self, rows):
        return pa.record_batch([column.make(rows) for column in self.columns], names=self.schema.names)

    def minimum(self):
        """What a task holds on opening, when the budget has nothing to spare."""
        scarce = {"spark.cutdeck.memory.budget": "4m", "spark.cutdeck.memory.strict": "false"}
        settings = self.settings | {"options": self.settings["options"] | scarce}
        with Shuffle(self.schema, self.partitions, **settings) as shuffle:
            writer, sizes = shuffle.writer(), ffi.new("size_t[2]")
            call("writer_memory", writer, None, sizes)
            shuffle.write(
                writer, self.maps[0][0][:1], [0][: len(self.maps[0][0])] if self.partitioner == "GIVEN" else None
            )
            shuffle.commit(writer)
            reader = shuffle.reader(0, self.partitions)
            call("reader_memory", reader, None, sizes + 1)
            library.cutdeck_reader_free(reader)
        return max(sizes) + MIB * self.settings["remote"]

    def in_order(self, rows, order):
        """Sorted, with ties as they were."""
        if not self.ranked:
            return sorted(rows, key=by_key(self.key))
        rank = {value: at for at, value in enumerate(order)}
        return sorted(rows, key=lambda row: by_key(self.key)({"c0": rank.get(row["c0"])}))


class Model(unittest.TestCase):
    def test_random_jobs(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.check(Job(random.Random(seed)))

    def check(self, job):
        rng, written, placed = job.rng, [], {}
        used = rng.sample(range(job.partitions), min(job.partitions, 4))
        with Shuffle(job.schema, job.partitions, len(job.maps), **job.settings) as shuffle:
            for index, batches in enumerate(job.maps):
                ids = [rng.choices(used[:3], k=len(batch)) for batch in batches]
                shuffle.run_map(batches, ids if job.partitioner == "GIVEN" else None, index)
                rows = rows_of(batches)
                placed |= zip((row["number"] for row in rows), (id for each in ids for id in each), strict=True)
                written += rows
            read = shuffle.read_with_waker if job.settings["remote"] else lambda id, rows: shuffle.read(id, rows=rows)
            ids = used if job.partitioner == "GIVEN" else range(job.partitions)
            parts = {id: read(id, rng.choice([7, 100, 8192])) for id in ids}

        found = {id: rows_of(batches) for id, batches in parts.items()}
        everything = [row for rows in found.values() for row in rows]
        self.assertTrue(sorted(map(identity, everything)) == sorted(map(identity, written)), "other rows")
        for id, rows in found.items():
            self.check_partition(job, parts[id], rows)
            if job.partitioner == "GIVEN":
                self.assertEqual({placed[row["number"]] for row in rows} - {id}, set())
        if job.partitioner == "RANGE":
            self.assertTrue(everything == job.in_order(everything, CATEGORIES), "the ranges overlap")
        if job.partitioner == "HASH" and job.ranked:
            homes = {(row["c0"], id) for id, rows in found.items() for row in rows}
            self.assertEqual(len(homes), len(dict(homes)))

    def check_partition(self, job, batches, rows):
        for at, column in enumerate(job.columns):
            if column.agreed:
                self.assertTrue(all(batch[at].dictionary.to_pylist() == column.agreed for batch in batches))
        arrived = rows if job.partitioner == "ROUND_ROBIN" else sorted(rows, key=self.arrival(job))
        if not job.sorted:
            # Only a sort promises the order of maps across the network.
            self.assertTrue(job.settings["remote"] or list(map(identity, rows)) == list(map(identity, arrived)))
            return
        order = batches[0][0].dictionary.to_pylist() if job.ranked and batches else []
        for written in (batch[0] for batches in job.maps for batch in batches if job.ranked and len(batch)):
            if set(written.dictionary.to_pylist()) == set(order):
                self.assertEqual(written.dictionary.to_pylist(), order)
        expected = job.in_order(arrived, order)
        self.assertTrue(list(map(identity, rows)) == list(map(identity, expected)), "out of order")

    @staticmethod
    def arrival(job):
        numbers = (number for batches in job.maps for batch in batches for number in batch[1].to_pylist())
        places = {number: at for at, number in enumerate(numbers)}
        return lambda row: places[row["number"]]


def identity(row):
    return row["number"], row["hash"]
