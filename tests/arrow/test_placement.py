"""Partitioners and orderings, against real Spark and against Python's own comparisons."""

import math
import random
import subprocess
import tempfile
import unittest
from functools import cmp_to_key
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from arrays import LEAVES, random_array, random_batch
from host import Shuffle, constant, rows_of

ROOT = Path(__file__).parents[2]
DESCENDING, NULLS_LAST = constant("DESCENDING"), constant("NULLS_LAST")


def compare(left, right):
    """Spark's order: nulls first, NaN last, and a list before any longer one that it starts."""
    if left is None or right is None:
        return (left is not None) - (right is not None)
    if isinstance(left, dict):
        return compare(list(left.values()), list(right.values()))
    if isinstance(left, list | tuple):
        return next(filter(None, map(compare, left, right)), len(left) - len(right))
    if isinstance(left, float) and (math.isnan(left) or math.isnan(right)):
        return math.isnan(left) - math.isnan(right)
    return (left > right) - (left < right)


def by_key(key):
    def compare_rows(left, right):
        for place, flags in key:
            one, other = left[f"c{place}"], right[f"c{place}"]
            if order := compare(one, other):
                return -order if flags & (NULLS_LAST if None in (one, other) else DESCENDING) else order
        return 0

    return cmp_to_key(compare_rows)


def placed(table, key, partitions):
    """The partition that cutdeck gives each row."""
    numbered = table.append_column("row", pa.array(range(len(table))))
    with Shuffle(numbered.schema, partitions, partitioner="HASH", key=[(at, 0) for at in key]) as shuffle:
        shuffle.run_map(numbered.to_batches())
        found = {n: id for id in range(partitions) for batch in shuffle.read(id) for n in batch["row"].to_pylist()}
    return [found[number] for number in range(len(table))]


class Placement(unittest.TestCase):
    def test_hash_placement_is_sparks(self):
        rng, text, decimals = random.Random(3), pa.string(), [pa.decimal128(15, 2), pa.decimal128(38, 5)]
        kinds = [pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32()]
        kinds += [text, pa.binary(), pa.binary(3), pa.timestamp("us"), *decimals, pa.list_(pa.int32())]
        kinds += [pa.map_(text, pa.float64()), pa.struct({"a": pa.list_(text), "b": decimals[1]})]
        columns = [pa.array(random_array(rng, kind, 400).to_pylist(), kind) for kind in kinds]
        table = pa.table({f"c{at}": column for at, column in enumerate(columns)})
        with tempfile.TemporaryDirectory() as scratch:
            pq.write_table(table, f"{scratch}/rows.parquet")
            command = [ROOT / "tools/pyspark", "4.3.0", Path(__file__).with_name("spark_hashes.py"), scratch, "13"]
            ran = subprocess.run(command, capture_output=True, text=True, cwd=scratch)
            self.assertEqual(ran.returncode, 0, ran.stderr)
            spark = pq.read_table(f"{scratch}/placed").to_pydict()
        self.assertEqual(placed(table, range(len(kinds)), 13), spark["all"])
        same = {
            text: [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), text)],
            decimals[0]: [pa.decimal64(15, 2), pa.decimal256(15, 2), pa.run_end_encoded(pa.int32(), decimals[0])],
            decimals[1]: [pa.decimal256(38, 5)],
            pa.float32(): [pa.float16()],
            pa.list_(pa.int32()): [pa.large_list_view(pa.int32())],
        }
        for at, column in enumerate(columns):
            for kind in [column.type, *same.get(column.type, [])]:
                with self.subTest(kind):
                    other = pa.table({"key": pa.array(column.to_pylist(), kind)})
                    self.assertEqual(placed(other, [0], 13), spark[f"c{at}"])

    def test_ranges_and_orderings_sort_every_type(self):
        nested = [pa.list_(pa.string()), pa.struct({"a": pa.bool_(), "b": pa.list_(pa.float32())})]
        nested += [pa.dictionary(pa.int8(), pa.string()), pa.run_end_encoded(pa.int32(), pa.int8())]
        for seed, kind in enumerate([*LEAVES, *nested]):
            rng = random.Random(seed)
            schema = pa.schema({"c0": kind, "c1": pa.int8(), "c2": pa.int64()})
            batches, key = [random_batch(rng, schema, 250) for _ in range(2)], [(0, seed % 4), (1, rng.randrange(4))]
            options = {"spark.shuffle.spill.numElementsForceSpillThreshold": rng.choice([40, 10_000])}
            settings = {"key": key, "ordered": True, "samples": batches[0].slice(7, 60), "options": options}
            with self.subTest(kind), Shuffle(schema, 5, partitioner="RANGE", **settings) as shuffle:
                shuffle.run_map(batches)
                found = [rows_of(shuffle.read(partition, rows=64)) for partition in range(5)]
                expected = sorted((row for batch in batches for row in batch.to_pylist()), key=by_key(key))
                self.assertTrue([row for rows in found for row in rows] == list(map(repr, expected)))

    def test_ranges_are_even(self):
        batch = pa.record_batch({"c0": range(1000)})
        samples = pa.record_batch({"c0": [749, 249, 499]})
        with Shuffle(batch.schema, 4, partitioner="RANGE", key=[(0, 0)], samples=samples) as shuffle:
            shuffle.run_map([batch])
            self.assertEqual([shuffle.read(id) for id in range(4)], [[batch.slice(250 * id, 250)] for id in range(4)])

    def test_round_robin_depends_only_on_what_rows_mean(self):
        schema = pa.schema({"c0": pa.list_(pa.string()), "c1": pa.string_view(), "c2": "int64"})
        batch = random_batch(random.Random(4), schema, 1000)
        rebuilt = pa.RecordBatch.from_pylist(batch.to_pylist()[::-1], schema)
        results = []
        for each in (batch, rebuilt):
            with Shuffle(schema, 8, partitioner="ROUND_ROBIN") as shuffle:
                shuffle.run_map([each])
                results.append([rows_of(shuffle.read(partition)) for partition in range(8)])
        self.assertTrue(results[0] == results[1])
        self.assertEqual(list(map(len, results[0])), [125] * 8)
