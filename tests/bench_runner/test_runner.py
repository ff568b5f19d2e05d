"""The benchmark runner must notice a wrong result, and must not count a cold run."""

import random
import struct
import tempfile
import unittest
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from runner.measure import BenchError, Contender, Result, Sample, measure
from runner.shuffle import VARIABLE, Shuffle, Table
from runner.summary import summary
from runner.systems import cutdeck


@dataclass(frozen=True)
class LocalTable(Table):
    @property
    def stem(self):
        return Path(self.name)

    def write(self, records, hashes):
        self.stem.with_suffix(".rows").write_bytes(b"".join(struct.pack(">i", len(r)) + r for r in records))
        self.stem.with_suffix(".hashes").write_bytes(struct.pack(f"<{len(hashes)}i", *hashes))
        self.stem.with_suffix(".fields").write_text("1")


class Scripted(Contender):
    def __init__(self, system, seconds, turns):
        super().__init__("case", system)
        self.seconds, self.turns = iter(seconds), turns

    def prepare(self):
        pass

    def loaded(self, directory):
        return nullcontext()

    def check(self):
        self.turns.append(self.system.upper())

    def run(self):
        self.turns.append(self.system)
        return Sample(next(self.seconds), 0)


class RunnerTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.keys = random.Random(1).choices(range(-300, 300), k=9000)

    def table(self, name, records, **widths):
        table = LocalTable(str(self.scratch / name), **widths)
        table.write(records, self.keys)
        return table

    def prepared(self, shuffle):
        contender = cutdeck("case", shuffle)
        contender.prepare()
        return contender

    def test_systems_alternate_and_cold_runs_are_replaced(self):
        turns = []
        contenders = [Scripted("a", [2, 2, 2], turns), Scripted("b", [9, 6, 3, 4, 5], turns)]
        results = measure(contenders, 3, self.scratch)
        self.assertEqual([result.seconds for result in results], [2, 4])
        self.assertEqual("".join(turns), "ABabababbb")

    def test_the_c_host_agrees_with_the_model(self):
        longs = [struct.pack("<qq", key, index) for index, key in enumerate(self.keys)]
        pairs = self.table("pairs", longs, key=8, value=8)
        words = self.table("words", [str(key).encode() for key in self.keys], key=VARIABLE, value=0)
        for table, operation in [
            (self.table("rows", longs), "move"),
            (pairs, "sort"),
            (pairs, "sum"),
            (words, "count"),
        ]:
            with self.subTest(operation):
                shuffle = Shuffle(table, 7, maps=2, threads=2, operation=operation)
                (result,) = measure([self.prepared(shuffle)], 1, self.scratch)
                self.assertGreater(result.stored, 0)
                expected_records = len(set(self.keys)) if operation in ("sum", "count") else len(self.keys)
                self.assertEqual(sum(shuffle.expected.counts), expected_records)

    def test_the_c_host_places_records_and_calls_back_as_the_model_says(self):
        longs = [struct.pack("<qq", key, index) for index, key in enumerate(self.keys)]
        pairs = self.table("pairs", longs, key=8, value=8)
        rows = self.table("rows", [struct.pack("<qq", 0, key) for key in self.keys])
        for shuffle in [
            Shuffle(rows, 7, partitioner="range", batch=1),
            Shuffle(rows, 7, maps=2, partitioner="round-robin"),
            Shuffle(pairs, 7, operation="sort", partitioner="range", callbacks=True),
            Shuffle(pairs, 7, maps=2, operation="sum", callbacks=True),
        ]:
            with self.subTest(shuffle):
                (result,) = measure([self.prepared(shuffle)], 1, self.scratch)
                self.assertGreater(result.stored, 0)

    def test_the_summary_averages_every_row_and_names_the_misses(self):
        figures = [
            ("a", "cutdeck", 1, 105),
            ("a", "cutdeck-java", 16, 50),
            ("a", "spark-lz4", 8, 100),
            ("b", "cutdeck", 1, 106),
            ("b", "spark-lz4", 2, 100),
        ]
        text = summary([Result(case, system, [Sample(*sample)]) for case, system, *sample in figures])
        self.assertIn("| Geometric mean |  | 4.00x |  |  | 0.50x |", text)
        self.assertIn("all 3 speed-ups is 2.00x", text)
        misses = [line.split(":")[0] for line in text.splitlines() if line.startswith("- ")]
        self.assertEqual(misses, ["- `a` through Java", "- `b` through C"])

    def test_a_changed_or_misplaced_record_is_noticed(self):
        rows = [bytes(16)] * len(self.keys)
        table = self.table("rows", rows)
        contender = self.prepared(Shuffle(table, 7))
        for problem, records, hashes in [
            ("digest", [b"\x01" + bytes(15), *rows[1:]], self.keys),
            ("add up", [bytes(15) + b"\x01", *rows[1:]], self.keys),
            ("count", rows, [self.keys[0] + 1, *self.keys[1:]]),
        ]:
            table.write(records, hashes)
            with self.assertRaisesRegex(BenchError, problem):
                measure([contender], 1, self.scratch)
