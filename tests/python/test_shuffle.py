"""`cutdeck.shuffle`, against pyarrow's filters and sorts."""

import gc
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cutdeck
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import sales, spark_partitions

TABLE = sales(200_000)
SOURCES = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(777),
    "batches": lambda: iter(TABLE.to_batches(5000)),
    "tables": lambda: [TABLE[:10], TABLE[10:10], TABLE[10:]],
    "pandas": lambda: TABLE.to_pandas(),
    "polars": lambda: pl.DataFrame(TABLE),
    "polars-lazy": lambda: pl.DataFrame(TABLE).lazy().collect_batches(),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
}


def expected_parts(table, partitions):
    ids = spark_partitions(table["customer"].to_numpy(), partitions)
    return [table.filter(ids == partition) for partition in range(partitions)]


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_is_placed_as_spark_would_and_keeps_its_order(source):
    with cutdeck.shuffle(SOURCES[source](), by=["customer"], partitions=5) as parts:
        assert (len(parts), parts.rows) == (5, len(TABLE))
        assert [pa.table(part).cast(TABLE.schema) for part in parts] == expected_parts(TABLE, 5)


def test_every_consumer_takes_a_part_and_may_take_it_again():
    with cutdeck.shuffle(TABLE, "customer", partitions=3) as parts:
        part, rows = parts[-1], expected_parts(TABLE, 3)[2]["row"].to_pylist()
        assert pl.DataFrame(part)["row"].to_list() == rows
        assert pd.__version__ < "3" or pd.DataFrame.from_arrow(part)["row"].tolist() == rows
        assert [row for (row,) in duckdb.sql("SELECT row FROM part").fetchall()] == rows
        assert [each.index for each in parts[1:]] == [1, 2]
        assert pa.table(parts) == pa.concat_tables(expected_parts(TABLE, 3))


@pytest.mark.parametrize("sort", [False, True])
def test_the_fields_of_a_null_struct_are_null_so_a_missing_interval_stays_missing(sort):
    bounds = np.array([1.0, np.nan, 3.0] * 50)
    frame = pd.DataFrame({"key": range(150), "span": pd.arrays.IntervalArray.from_arrays(bounds, bounds + 1)})
    nested = pa.array([{"inner": {"a": 1, "b": None}}, None, {"inner": None}] * 50)
    with cutdeck.shuffle(pa.table(frame).append_column("nested", nested), "key", partitions=1, sort=sort) as parts:
        found = pa.table(parts)
    pd.testing.assert_frame_equal(found.drop_columns("nested").to_pandas(), frame)
    (batch,) = found.to_batches()
    assert batch["nested"].equals(nested)
    assert batch["nested"].field("inner").field("a").to_pylist() == [1, None, None] * 50


@pytest.mark.parametrize("threads", [1, 3])
def test_sorted_partitions_are_stable(threads):
    with cutdeck.shuffle(TABLE.to_reader(999), "customer", partitions=4, sort=True, threads=threads) as parts:
        assert list(map(pa.table, parts)) == [part.sort_by("customer") for part in expected_parts(TABLE, 4)]


@pytest.mark.parametrize(("descending", "nulls_last"), [(False, True), ([True, False], True), (True, False)])
def test_sorted_ranges_are_one_sort(descending, nulls_last):
    by, order = ["word", "customer"], {"descending": descending, "nulls_last": nulls_last}
    expected = pl.DataFrame(TABLE).sort(by, maintain_order=True, **order)
    with cutdeck.shuffle(TABLE, by, partitions=7, partitioning="range", sort=True, **order) as parts:
        assert pl.DataFrame(parts).equals(expected)


@pytest.mark.parametrize("partitions", [1, 8])
def test_input_larger_than_memory_and_already_in_order_gives_even_ranges(tmp_path, files, partitions):
    table = sales(1_500_000)
    settings = {"partitioning": "range", "sort": True, "descending": True, "memory": "12m", "directory": tmp_path}
    with cutdeck.shuffle(table.to_reader(4096), "row", partitions=partitions, **settings) as parts:
        tables = list(map(pa.table, parts))
        assert files()
        assert partitions > 1 or parts.figures.spills
    assert pa.concat_tables(tables) == table.sort_by([("row", "descending")])
    assert max(map(len, tables)) < 1.2 * len(table) / partitions
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keys", ["mixed", "one-frequent", "drifting", "drifting-beside-a-frequent-one"])
@pytest.mark.parametrize("sort", [True, False])
def test_a_sort_larger_than_memory_is_stored_once_unless_its_keys_drift(keys, sort):
    row, key = TABLE["row"].to_numpy(), TABLE["customer"].to_numpy()
    key = key + row // 10 if "drifting" in keys else key
    table = pa.table({"key": np.where(row % 2, key, 77) if "frequent" in keys else key, "row": row})
    with cutdeck.shuffle(
        table.to_reader(4096), "key", partitions=8, partitioning="range", sort=sort, memory="4m"
    ) as parts:
        tables = list(map(pa.table, parts))
        assert parts.rows == len(table)
        assert (parts.figures.records_written == len(table)) == (sort and "drifting" not in keys)
    assert pa.concat_tables(part if sort else part.sort_by("key") for part in tables) == table.sort_by("key")
    assert sort or all(part == part.sort_by("row") for part in tables)
    assert max((part["key"].to_numpy() != 77).sum() for part in tables) < 1.3 * len(table) / 8


def test_one_thread_stores_the_dictionary_of_a_table_once_however_short_its_batches():
    words = pa.array([f"{number * 7919:0100}" for number in range(60_000)])
    table = pa.table({"word": pa.DictionaryArray.from_arrays(np.arange(len(words)), words, ordered=True)})
    sizes = []
    for each in (table, pa.Table.from_batches(table.to_batches(1000))):
        with cutdeck.shuffle(each, "word", partitions=1, threads=1) as parts:
            sizes.append(parts.figures.bytes_written)
    assert sizes[1] < 1.1 * sizes[0]


def test_a_named_index_of_consecutive_numbers_stays_with_its_rows():
    frame = pd.DataFrame({"customer": [3, 1, 2] * 9, "copy": range(100, 127)}, pd.RangeIndex(100, 127, name="id"))
    with cutdeck.shuffle(frame, ["customer", "id"], partitions=1, sort=True) as parts:
        pd.testing.assert_frame_equal(pa.table(parts).to_pandas(), frame.sort_values(["customer", "id"]))


@pytest.mark.parametrize("longest", [0, 12, 13])
def test_string_views_of_every_length(longest):
    words = pa.array(["abcdefghijklmnop"[: at % (longest + 1)] for at in range(1000)], pa.string_view())
    table = pa.table({"word": words})[3:]
    with cutdeck.shuffle(table, "word", partitions=1) as parts:
        assert pa.table(parts).to_pydict() == table.to_pydict()


@pytest.mark.parametrize("memory", ["1g", "4m"])
def test_ordered_categories_sort_in_their_own_order(memory):
    sizes = pl.Series(["small", "medium", "large", "huge"], dtype=pl.Enum(["small", "medium", "large", "huge"]))
    frame = pl.DataFrame(TABLE).with_columns(size=sizes.gather(TABLE["customer"].to_numpy() % 4))
    batches = frame.to_arrow().to_batches(5000)
    with cutdeck.shuffle(batches, "size", partitions=3, partitioning="range", sort=True, memory=memory) as parts:
        assert pl.DataFrame(parts).equals(frame.sort("size", maintain_order=True))
        assert all(len(pa.table(part)) for part in parts)


def test_round_robin_deals_equal_shares():
    with cutdeck.shuffle(TABLE, partitions=4, partitioning="round-robin") as parts:
        tables = list(map(pa.table, parts))
    assert max(map(len, tables)) - min(map(len, tables)) < 10
    assert pa.concat_tables(tables).sort_by("row") == TABLE


@pytest.mark.parametrize("partitioning", ["hash", "range"])
@pytest.mark.parametrize("rows", [0, 1])
def test_tiny_input_keeps_its_schema(partitioning, rows):
    table = TABLE[:rows].replace_schema_metadata({"from": "a test"})
    with cutdeck.shuffle(table, "word", partitions=3, partitioning=partitioning, sort=True) as parts:
        assert pa.table(parts).equals(table, check_metadata=True)


def test_batches_have_the_rows_asked_for():
    table = sales(1_200_000)
    with cutdeck.shuffle(table, "customer", partitions=1, batch_rows=500_000) as parts:
        batches = list(pa.RecordBatchReader.from_stream(parts))
    assert list(map(len, batches)) == [500_000, 500_000, 200_000]
    assert pa.Table.from_batches(batches) == table


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"by": "Custmer"}, cutdeck.InvalidArgumentError, 'the nearest is "customer"'),
        ({"by": []}, cutdeck.InvalidArgumentError, "must name a column"),
        ({"by": 0}, cutdeck.InvalidArgumentError, "names of columns"),
        ({"by": {"row", "word"}}, cutdeck.InvalidArgumentError, "a set has no order"),
        ({"sort": True, "descending": ["asc"]}, cutdeck.InvalidArgumentError, "True or False"),
        ({"directory": "scratch "}, cutdeck.InvalidOptionError, "white space"),
        ({"source": pl.LazyFrame()}, TypeError, "not LazyFrame: give its collect_batches"),
        ({"source": {"customer": [1]}}, TypeError, "not dict of str"),
        ({"by": [1]}, cutdeck.InvalidArgumentError, "names of columns"),
        ({"partitions": -1}, cutdeck.InvalidArgumentError, "partitions must be from 1"),
        ({"partitions": 2**27}, cutdeck.LimitExceededError, "partitions"),
        ({"partitioning": "given"}, cutdeck.InvalidArgumentError, "'given'"),
        ({"partitioning": "round-robin"}, cutdeck.InvalidArgumentError, "nothing would use"),
        ({"descending": True}, cutdeck.InvalidArgumentError, "needs sort"),
        ({"sort": True, "descending": [True, True]}, cutdeck.InvalidArgumentError, "2 values for 1"),
        ({"memory": "lots"}, cutdeck.InvalidOptionError, "lots"),
        ({"options": {"spark.cutdeck.codek": "lz4"}}, cutdeck.InvalidOptionError, "codek"),
        ({"directory": "/dev/null/below"}, cutdeck.Error, "/dev/null/below"),
        ({"source": "sales.parquet"}, TypeError, "not str"),
        ({"source": []}, cutdeck.InvalidArgumentError, "no schema"),
        ({"source": [TABLE, TABLE.drop_columns("price")]}, cutdeck.InvalidArgumentError, "field|column"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        cutdeck.shuffle(**{"source": TABLE, "by": "customer", "partitions": 2, **arguments})


def test_a_source_that_fails_leaves_nothing(tmp_path):
    def batches():
        yield from TABLE.to_batches(1000) * 4
        raise ZeroDivisionError("no more")

    with pytest.raises(ZeroDivisionError):
        cutdeck.shuffle(batches(), "customer", partitions=2, directory=tmp_path)
    stream = pa.RecordBatchReader.from_batches(TABLE.schema, batches())
    with pytest.raises(cutdeck.CallbackFailedError, match="no more"):
        cutdeck.shuffle(stream, "customer", partitions=2, directory=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("threads", [1, 2])
def test_damage_is_raised_as_its_own_class(tmp_path, files, threads):
    parts = cutdeck.shuffle(TABLE, "customer", partitions=1, directory=tmp_path, threads=threads)
    largest = max(files(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[::-1])
    with pytest.raises(cutdeck.FetchFailedError), parts:
        pl.DataFrame(parts[0])


def test_files_last_as_long_as_a_stream_and_no_longer(tmp_path):
    stream = pa.RecordBatchReader.from_stream(cutdeck.shuffle(TABLE, "row", partitions=1, directory=tmp_path)[0])
    gc.collect()
    assert stream.read_all() == TABLE
    del stream
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("threads", [1, 2])
def test_a_closed_shuffle_fails_its_streams(threads):
    with cutdeck.shuffle(TABLE, "row", partitions=1, batch_rows=10, threads=threads) as parts:
        stream = pa.RecordBatchReader.from_stream(parts)
        first = stream.read_next_batch()
    assert pa.table(first) == TABLE[:10]
    with pytest.raises(pa.ArrowInvalid, match="closed"):
        stream.read_next_batch()
    with pytest.raises(cutdeck.InvalidStateError):
        pa.table(parts[0])


def test_other_threads_run_meanwhile():
    table, ticks, done = pa.concat_tables([TABLE] * 10), [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    # Nothing but a release of the GIL now lets the other thread run.
    interval, thread = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(1000)
    try:
        thread.start()
        with cutdeck.shuffle(table, "customer", partitions=8, threads=1, progress=False):
            assert len(ticks) > 3
    finally:
        done.set()
        sys.setswitchinterval(interval)


ENDLESS = """
import sys, cutdeck, duckdb
cutdeck.shuffle(duckdb.sql("FROM range(1000000000000)"), "range", partitions=4, memory="64m", directory=sys.argv[1])
"""


@pytest.fixture
def in_the_foreground():
    """A shell starts its background jobs with SIGINT ignored, and their children inherit that."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_a_terminal_shows_progress_and_ctrl_c_stops_it(tmp_path, in_the_foreground):
    terminal, its_end = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", ENDLESS, tmp_path], stderr=its_end) as child:
        try:
            shown = b""
            while b"M rows" not in shown:
                shown += os.read(terminal, 4096)
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == -signal.SIGINT
        finally:
            child.kill()
            os.close(terminal), os.close(its_end)
    assert b"Shuffling" in shown
    assert not list(tmp_path.iterdir())


def test_ctrl_c_stops_a_read(in_the_foreground):
    table = pa.concat_tables([TABLE] * 10)
    with cutdeck.shuffle(table, "word", partitions=1, sort=True, batch_rows=1) as parts:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            try:
                pa.table(parts)
            finally:
                time.sleep(0)
        assert parts.rows == len(table)


def test_exit_removes_the_files_and_prints_nothing(tmp_path):
    script = """
import sys, cutdeck, pyarrow as pa
parts = cutdeck.shuffle(pa.table({"a": range(100000)}), "a", partitions=4, directory=sys.argv[1], batch_rows=10)
sys.modules["kept"] = stream = pa.RecordBatchReader.from_stream(parts)
stream.read_next_batch()
"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True)
    assert (ended.stdout, ended.stderr, list(tmp_path.iterdir())) == (b"", b"", [])


def test_the_example_repartitions_a_parquet_file(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet", row_group_size=7000)
    example = Path(__file__).parents[2] / "examples/repartition.py"
    subprocess.run([sys.executable, example, "in.parquet", "out", "4", "customer"], cwd=tmp_path, check=True)
    assert list(map(pq.read_table, sorted((tmp_path / "out").iterdir()))) == expected_parts(TABLE, 4)
