"""Dask with cutdeck against Dask without, on threads and on a cluster."""

import logging
from contextlib import contextmanager
from decimal import Decimal

import cutdeck
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from frames import loopback_client, orders, partitions_of
from pandas.testing import assert_frame_equal


def every_dtype():
    frame = orders()
    row, gaps = frame.row, frame.row % 5 == 0
    times = pd.to_datetime(row, unit="h").mask(gaps)
    return frame.assign(
        **{name: row.astype(name) for name in ("int8", "uint16", "uint64", "float32", "bool")},
        **{name: (row % 2).astype(name).mask(gaps) for name in ("Int16", "Float64", "boolean", "int64[pyarrow]")},
        odd_floats=np.resize([np.nan, -0.0, np.inf, 1e-310], len(frame)),
        nan_or_missing=pd.arrays.FloatingArray(np.resize([np.nan, 1.5], len(frame)), gaps.to_numpy()),
        seconds=times.astype("datetime64[s]"),
        zoned=times.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
        duration=times - times[1],
        period=times.dt.to_period("D"),
        interval=pd.arrays.IntervalArray.from_arrays(row, row + 1),
        missing_interval=pd.arrays.IntervalArray.from_arrays(row.mask(gaps), row.mask(gaps) + 1),
        missing_time_interval=pd.arrays.IntervalArray.from_arrays(times, times),
        text=frame.word.astype("string[pyarrow]").mask(gaps),
        nothing=pd.array([None] * len(frame), "string[pyarrow]"),
        decimal=pd.array([Decimal(each) / 100 for each in row], pd.ArrowDtype(pa.decimal128(9, 2))),
        lists=pd.array([[each] * (each % 3) for each in row], pd.ArrowDtype(pa.list_(pa.int32()))),
        size=pd.Categorical(np.resize(["S", "L", None], len(frame)), ["S", "M", "L"], ordered=True),
    )


def of_partitions(frames, meta=None):
    meta = frames[0].iloc[:0] if meta is None else meta
    return dd.from_map(lambda at: frames[at], range(len(frames)), meta=meta, enforce_metadata=False)


def pieces(frame, count=6):
    return [frame.iloc[at * len(frame) // count : (at + 1) * len(frame) // count] for at in range(count)]


@contextmanager
def log_lines():
    lines, logger = [], logging.getLogger("cutdeck.dask")
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler), logger.setLevel(logging.INFO)
    try:
        yield lines
    finally:
        logger.removeHandler(handler), logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="module", params=["threads", "cluster"])
def ordered_method(request):
    """Makes a scheduler the default, and gives the method of Dask's that keeps the order of rows there."""
    if request.param == "threads":
        yield "tasks"
    else:
        with loopback_client(threads=2):
            yield "p2p"


@pytest.fixture
def compare(ordered_method):
    def compare(query, ours="goes through cutdeck", **leniency):
        with dask.config.set({"dataframe.shuffle.method": ordered_method}):
            expected = partitions_of(query())
        with cutdeck.dask.enable(), log_lines() as lines:
            actual = partitions_of(query())
        assert lines and all(ours in line for line in lines if "pickled" not in line), lines
        for one, other in zip(actual, expected, strict=True):
            assert_frame_equal(pd.DataFrame(one), pd.DataFrame(other), check_exact=True, **leniency)
        return actual

    return compare


QUERIES = {
    "shuffle": lambda left, right: left.shuffle("key"),
    "more-partitions": lambda left, right: left.shuffle(["word", "key"], npartitions=40),
    "fewer-partitions": lambda left, right: left.shuffle("key", npartitions=2),
    "some-partitions": lambda left, right: left.shuffle("key").partitions[[4, 1]],
    "on-index": lambda left, right: left.shuffle(on_index=True),
    "set_index": lambda left, right: left.set_index("value"),
    "sort_values": lambda left, right: left.sort_values(["key", "row"], ascending=False),
    "inner-join": lambda left, right: left.merge(right, on="key", broadcast=False),
    "outer-join": lambda left, right: left.merge(right, on="key", how="outer", indicator=True),
    "index-join": lambda left, right: left.merge(right, left_on="row", right_index=True, broadcast=False),
    "keep-first": lambda left, right: left.drop_duplicates("key"),
    "keep-last": lambda left, right: left.drop_duplicates("key", keep="last", ignore_index=True),
    "unique": lambda left, right: left.key.unique(),
    "first": lambda left, right: left.groupby("key").first(split_out=3),
    "median": lambda left, right: left.groupby("key").value.median(),
    "shift": lambda left, right: left.groupby("key").value.shift(1, meta=("value", float)),
}


@pytest.mark.parametrize("name", QUERIES)
def test_queries(compare, name):
    compare(lambda: QUERIES[name](dd.from_pandas(orders(), 6), dd.from_pandas(orders(300, seed=1), 4)))


def test_inputs_that_fill_files_of_their_own(compare):
    compare(lambda: dd.from_pandas(orders(100_000), 5).shuffle("key", npartitions=5))


def test_every_dtype_comes_back_exactly_and_writable(ordered_method):
    frame = of_partitions(pieces(every_dtype()))
    expected = partitions_of(frame.shuffle("key", shuffle_method="tasks"))

    with cutdeck.dask.enable(), log_lines() as lines:
        actual = partitions_of(frame.shuffle("key"))
    assert "goes through" in lines[0]
    for one, other in zip(actual, expected, strict=True):
        assert_frame_equal(one, other, check_exact=True)
        assert one.odd_floats.to_numpy().tobytes() == other.odd_floats.to_numpy().tobytes()
        for place in range(one.shape[1] - 2):
            one.iloc[0, place] = one.iloc[-1, place]


@pytest.mark.parametrize("index", ["text", "zoned", "size", "value", "Int16", ["word", "seconds"], ["size", "row"]])
def test_indexes(ordered_method, index):
    frame = of_partitions(pieces(every_dtype().set_index(index)[["key"]]))
    expected = partitions_of(frame.shuffle("key", shuffle_method="tasks"))
    with cutdeck.dask.enable():
        for one, other in zip(partitions_of(frame.shuffle("key")), expected, strict=True):
            assert_frame_equal(one, other, check_exact=True)


def test_categories_that_differ_are_joined_in_order(ordered_method):
    frame = dd.from_pandas(orders(), 6)
    frame = frame.assign(group=(frame.row // 70).astype("category"), word=frame.word.astype("category"))
    expected = partitions_of(frame.shuffle("key", shuffle_method="tasks"))
    with cutdeck.dask.enable():
        for one, other in zip(partitions_of(frame.shuffle("key")), expected, strict=True):
            assert_frame_equal(one, other)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("drift", ["float", "none", "empty", "all"])
def test_partitions_whose_dtypes_are_not_the_expected_ones(compare, drift):
    frames = pieces(orders().astype({"word": "string[pyarrow]"}))
    changes = {
        "float": lambda at, frame: frame.assign(row=frame.row.mask(frame.row % 2 == 0)) if at % 2 else frame,
        "none": lambda at, frame: frame.assign(value=None) if at == 1 else frame,
        "empty": lambda at, frame: frame[:0].astype(object) if at < 2 else frame,
        "all": lambda at, frame: frame.astype({"row": "int32"}),
    }
    drifted = [changes[drift](at, frame) for at, frame in enumerate(frames)]
    with dask.config.set({"dataframe.convert-string": False}):
        compare(lambda: of_partitions(drifted, frames[0][:0]).shuffle("key"))


def test_objects_run_dasks_own_code_and_the_log_says_why(ordered_method):
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(orders().astype({"word": object}), 3)
    for query in (frame.shuffle("key"), frame.merge(frame, on="row")):
        with cutdeck.dask.enable(), log_lines() as lines:
            assert sorted(query.compute().row) == list(range(600))
        assert lines and all("Dask's own code: column 'word' has the dtype object" in line for line in lines)


def test_a_method_that_the_user_chose_for_its_graph_is_honoured(ordered_method):
    frame = dd.from_pandas(orders(), 3)
    with cutdeck.dask.enable():
        assert "cutdeck" in str(list(frame.drop_duplicates().optimize().dask))
        assert "cutdeck" not in str(list(frame.drop_duplicates(shuffle_method="tasks").optimize().dask))
        with cutdeck.dask.enable():
            pass
        assert "cutdeck" in str(list(frame.shuffle("key").optimize().dask))
    assert "cutdeck" not in str(list(frame.merge(frame, on="key").optimize().dask))


def test_an_untested_release_runs_dasks_own_code(monkeypatch):
    monkeypatch.setattr(dask, "__version__", "2099.1.0")
    with log_lines() as lines, cutdeck.dask.enable():
        assert "cutdeck" not in str(list(dd.from_pandas(orders(), 3).shuffle("key").optimize().dask))
    assert "this is 2099.1.0" in lines[0]


def test_an_untested_cluster_runs_dasks_own_code(monkeypatch):
    frame = dd.from_pandas(orders(), 3)
    with loopback_client(threads=1), log_lines() as lines, cutdeck.dask.enable():
        monkeypatch.setattr("distributed.__version__", "2099.1.0")
        for query in frame.shuffle("key"), frame.merge(frame, on="key"):
            assert not any("Cutdeck" in type(step).__name__ for step in query.optimize(fuse=False).expr.walk())
    assert len(lines) >= 2 and all("distributed 2025.4" in line and "this is 2099.1.0" in line for line in lines)
