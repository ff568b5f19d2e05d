"""What pandas, Polars and DuckDB make goes through a shuffle, and they find in it what they put there."""

import random
import unittest

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
from host import Failure, Shuffle

LEVELS = ["low", "unused", "medium", "high"]
VALUES = random.Random(1).choices(["low", "medium", "high"], k=5000)


def shuffled(tables, schema=None, *, sort=False):
    """Each table is a map. With `sort`, the first column is the key of three ranges."""
    schema = schema or tables[0].schema
    samples = tables[0].to_batches()[0]
    settings = {"partitioner": "RANGE", "key": [(0, 0)], "ordered": True, "samples": samples} if sort else {}
    with Shuffle(schema, 3, len(tables), **settings) as shuffle:
        for index, table in enumerate(tables):
            batches = table.to_batches(1000)
            shuffle.run_map(batches, None if sort else [[0] * len(batch) for batch in batches], index)
        return pa.Table.from_batches([batch for id in range(3) for batch in shuffle.read(id, rows=700)], schema)


def halves(table):
    return [table[: len(table) // 2], table[len(table) // 2 :]]


class Pandas(unittest.TestCase):
    def frame(self):
        numbers = pd.Series(range(len(VALUES)))
        columns = {
            "level": pd.Categorical(VALUES, LEVELS, ordered=True),
            "unordered": pd.Categorical(VALUES, LEVELS[::-1]),
            "bin": pd.cut(numbers, [-1, 10, 100, 10_000, 20_000]).cat.rename_categories(str),
            "code": pd.Categorical(numbers % 3, [2, 9, 1, 0]),
            "month": pd.period_range("2024-03", periods=len(VALUES), freq="M"),
            "span": pd.interval_range(0, len(VALUES)),
            "time": pd.date_range("2024-03-01", periods=len(VALUES), freq="h", tz="Europe/Paris"),
            "count": numbers.where(numbers % 7 > 0).astype("Int64"),
            "text": numbers.astype(str).where(numbers % 5 > 0),
        }
        return pd.DataFrame(columns)

    def test_a_frame_keeps_its_types_and_sorts_as_in_pandas(self):
        frame = self.frame()
        tables = halves(pa.Table.from_pandas(frame, preserve_index=False))
        pd.testing.assert_frame_equal(shuffled(tables).to_pandas(), frame)
        expected = frame.sort_values("level", kind="stable", ignore_index=True)
        pd.testing.assert_frame_equal(shuffled(tables, sort=True).to_pandas(), expected)

    def test_the_largest_category_is_the_last(self):
        frame = pd.DataFrame({"level": pd.Categorical(["high"] * 70_000 + ["low", "medium"], LEVELS, ordered=True)})
        found = shuffled([pa.Table.from_pandas(frame)]).to_pandas()["level"]
        self.assertEqual((found.max(), list(found.cat.categories)), ("high", LEVELS))

    def test_partitions_whose_types_drift(self):
        names = [f"name {at}" for at in range(300)]
        frames = [
            pd.DataFrame({"text": pd.Series(names, dtype="str"), "name": pd.Categorical(names)}),
            pd.DataFrame({"text": pd.Series([None], dtype=object), "name": pd.Categorical(["other"])}),
            pd.DataFrame({"text": pd.Series(["a"], dtype=object), "name": pd.Series([None], dtype=object)}),
        ]
        tables = [pa.Table.from_pandas(frame) for frame in frames]
        self.assertEqual(shuffled(tables).to_pylist(), [row for table in tables for row in table.to_pylist()])

    def test_months_are_not_taken_for_days(self):
        days, months = (pa.Table.from_pandas(pd.DataFrame({"when": [pd.Period("2024-03", unit)]})) for unit in "DM")
        with self.assertRaisesRegex(Failure, 'extension type of field "when"'):
            shuffled([days, months])


class Polars(unittest.TestCase):
    def test_a_frame_keeps_its_types_and_sorts_as_in_polars(self):
        texts = pl.Series([f"{at} " + "a long text " * 50 for at in range(20)])
        frame = pl.DataFrame({"level": pl.Series(VALUES, dtype=pl.Enum(LEVELS)), "row": range(len(VALUES))})
        frame = frame.with_columns(
            shared=texts.gather(frame["row"] % 20),
            category=(pl.col("row") % 11).cast(pl.String).cast(pl.Categorical),
            levels=pl.concat_list("level", "level"),
            pair=pl.struct("level", text=pl.col("row").cast(pl.String)),
            price=pl.col("row").cast(pl.Decimal(12, 2)),
        )
        tables = halves(pa.table(frame))
        for found, expected in [(shuffled(tables), frame), (shuffled(tables, sort=True), frame.sort("level", "row"))]:
            self.assertEqual(pl.DataFrame(found).schema, frame.schema)
            self.assertTrue(pl.DataFrame(found).equals(expected))
            self.assertLess(found.select(["shared"]).get_total_buffer_size(), 400_000)


class DuckDb(unittest.TestCase):
    def test_a_table_comes_back_whatever_the_form_of_its_strings(self):
        database = duckdb.connect()
        database.execute(f"CREATE TYPE level AS ENUM {tuple(LEVELS)}")
        database.execute("""
            CREATE TABLE rows AS
            SELECT (['low', 'medium', 'high'][1 + n * 7 % 3])::level AS level, n, 'text ' || n AS text,
                [n::VARCHAR, NULL] AS list, {'a': n, 'b': 'low'::level} AS pair, MAP {'k': n} AS map,
                CASE WHEN n % 3 > 0 THEN [n, n]::BIGINT[2] END AS fixed,
                n::DECIMAL(30, 2) AS price, to_days(n::INT) AS span
            FROM range(5000) numbers(n)""")
        tables = []
        for setting in (
            "threads = 1",
            "arrow_large_buffer_size = true",
            "arrow_output_version = '1.4'",
            "produce_arrow_string_view = true",
            "arrow_output_list_view = true",
        ):
            database.execute(f"SET {setting}")
            tables.append(database.sql("FROM rows").to_arrow_table())
        found = shuffled(tables)
        self.assertEqual(found["level"].chunk(0).dictionary.to_pylist(), LEVELS)
        self.assertTrue(found.to_pylist() == tables[0].to_pylist() * len(tables))
        database.register("found", found)
        self.assertEqual(database.sql("SELECT count(*) FROM (FROM found EXCEPT FROM rows)").fetchall(), [(0,)])

    def test_an_enum_sorts_as_in_duckdb(self):
        database = duckdb.connect()
        database.execute(f"CREATE TYPE level AS ENUM {tuple(LEVELS)}")
        query = "SELECT (['low', 'medium', 'high'][1 + n * 7 % 3])::level AS level, n FROM range(5000) numbers(n)"
        table, expected = (database.sql(query + end).to_arrow_table() for end in ("", " ORDER BY level, n"))
        # DuckDB does not mark its enums as ordered, so the shuffle's schema does.
        kind = table.schema[0].type
        schema = table.schema.set(0, pa.field("level", pa.dictionary(kind.index_type, kind.value_type, True)))
        self.assertEqual(shuffled(halves(table), schema, sort=True).to_pylist(), expected.to_pylist())
