"""Runs a Dask query on TPC-H's `lineitem`, or shuffles its Parquet file, by any method, on the runner's requests."""

import gc
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cutdeck
import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from dask.dataframe.dask_expr._shuffle import divisions_lru
from distributed import Client, LocalCluster, wait

KEY, THREADS = "l_partkey", 2
QUERIES: dict[str, Callable[[Any, Any], Any]] = {
    "shuffle": lambda items, orders: items.shuffle(KEY),
    "merge": lambda items, orders: items.merge(orders, left_on="l_orderkey", right_on="o_orderkey"),
    "set_index": lambda items, orders: items.set_index(KEY),
    "sort_values": lambda items, orders: items.sort_values(KEY),
}


def read_frame(path: str, columns: int | None = None) -> pd.DataFrame:
    """With floats for its decimals, and timestamps for its dates."""
    table = pq.read_table(path, columns=pq.read_schema(path).names[:columns])
    usual = {pa.decimal128(15, 2): pa.float64(), pa.date32(): pa.timestamp("us")}
    usual |= dict.fromkeys([pa.string(), pa.string_view()], pa.large_string())
    fields = [(field.name, usual.get(field.type, field.type)) for field in table.schema]
    return table.cast(pa.schema(fields)).to_pandas(types_mapper={pa.large_string(): pd.StringDtype("pyarrow")}.get)


def digest(frame: pd.DataFrame) -> int:
    """The sum of a hash of each row, in which text counts by its length."""
    frame = frame.reset_index(drop=frame.index.name is None)
    columns = {name: each.str.len().astype(int) if each.dtype == "string" else each for name, each in frame.items()}
    return int(pd.util.hash_pandas_object(pd.DataFrame(dict(sorted(columns.items()))), index=False).sum())


def as_delayed(frame: pd.DataFrame) -> Any:
    return dask.delayed(frame, name=f"frame-{uuid.uuid4().hex}", traverse=False)


def keys_of(frame: pd.DataFrame) -> np.ndarray:
    return np.asarray(frame.index if frame.index.name else frame[KEY])


@contextmanager
def bytes_moved(directory: Path, reply: dict[str, object]) -> Iterator[None]:
    """Notes the most bytes that were in `directory` at once, and those that crossed loopback."""
    done, sizes = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(FileNotFoundError):
                sizes.append(sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()))

    watcher, before = threading.Thread(target=watch), psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    reply.update(bytes=max(sizes), wire=psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before)


class DaskJob(ExitStack):
    """The input is in memory before the clock starts, and the result before it stops."""

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__()
        self.name, self.directory, self.client = settings["query"], Path(settings["directory"]), None
        dask.config.set({"temporary_directory": str(self.directory), "num_workers": THREADS})
        if settings["scheduler"] == "cluster":
            loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "ERROR"}
            cluster = self.enter_context(LocalCluster(n_workers=THREADS, threads_per_worker=1, **loopback))
            self.client = self.enter_context(Client(cluster))
        items = read_frame(f"{settings['data']}/lineitem.parquet", int(settings["columns"]))
        orders = read_frame(f"{settings['data']}/orders.parquet") if self.name == "merge" else None
        self.digest = digest(items if orders is None else QUERIES["merge"](items, orders)) % 2**64
        self.rows, count = len(items), int(settings["partitions"])
        self.inputs = [None if frame is None else self._hold(frame, count) for frame in (items, orders)]

    def _hold(self, frame: pd.DataFrame, count: int) -> Any:
        parts = [frame[at * len(frame) // count : (at + 1) * len(frame) // count] for at in range(count)]
        held = self.client.scatter(parts, hash=False) if self.client else list(map(as_delayed, parts))
        return dd.from_delayed(held, frame[:0], verify_meta=False)

    def run(self, system: str, checking: bool) -> dict[str, object]:
        reply: dict[str, object] = {}
        divisions_lru.clear()
        with ExitStack() as stack:
            stack.enter_context(
                cutdeck.dask.enable() if system == "cutdeck" else dask.config.set({"dataframe.shuffle.method": system})
            )
            if checking:
                stack.enter_context(bytes_moved(self.directory, reply))
            start = time.perf_counter()
            query = QUERIES[self.name](*self.inputs)
            # On threads, `persist` would go on to hash every value of the result.
            result = query.persist() if self.client else dask.compute(*query.to_delayed())
            if self.client:
                wait(result)
            reply["seconds"] = time.perf_counter() - start
        parts = result.to_delayed() if self.client else list(map(as_delayed, result))
        assert sum(dask.compute(*map(dask.delayed(len), parts))) == self.rows
        if checking:
            self._check(parts)
        del query, result, parts
        self._settle()
        return reply

    def _check(self, parts: list[Any]) -> None:
        assert sum(dask.compute(*map(dask.delayed(digest), parts))) % 2**64 == self.digest
        keys = dask.compute(*map(dask.delayed(keys_of), parts))
        if self.name == "shuffle":
            assert sum(len(pd.unique(each)) for each in keys) == len(pd.unique(np.concatenate(keys)))
        elif self.name != "merge":
            assert (np.diff(np.concatenate(keys)) >= 0).all()

    def _settle(self) -> None:
        gc.collect()
        for path in self.directory.glob("*.partd"):
            shutil.rmtree(path)
        if self.client:
            held = sum(frame.npartitions for frame in self.inputs if frame is not None)
            while len(self.client.who_has()) > held or list(self.directory.glob("*/worker-*/shuffle-*")):
                time.sleep(0.05)


class FileJob(ExitStack):
    """From the Parquet file to Arrow batches, in partitions by hash or in one order."""

    PARTITIONS = 64

    def __init__(self, settings: dict[str, str]) -> None:
        super().__init__()
        self.path, self.directory = f"{settings['data']}/lineitem.parquet", Path(settings["directory"])
        self.memory, self.sorting = int(settings["memory"]), settings["query"] == "sort"
        self.keys = pq.read_table(self.path, columns=[KEY])[KEY].to_numpy()

    def _cutdeck(self) -> Iterator[pa.RecordBatch]:
        how: dict[str, Any] = {"partitioning": "range", "sort": True} if self.sorting else {}
        how |= {"memory": self.memory, "directory": self.directory, "threads": THREADS, "progress": False}
        # pyarrow's defaults would hold the whole file in memory, and add threads.
        batches = pq.ParquetFile(self.path, pre_buffer=False).iter_batches(use_threads=False)
        with cutdeck.shuffle(batches, KEY, partitions=self.PARTITIONS, **how) as parts:
            yield from pa.RecordBatchReader.from_stream(parts)

    def _duckdb(self) -> Iterator[pa.RecordBatch]:
        config = {"threads": THREADS, "memory_limit": f"{self.memory}B", "temp_directory": str(self.directory)}
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")
            order = KEY if self.sorting else f"(hash({KEY}) % {self.PARTITIONS})::UTINYINT"
            yield from database.sql(f"FROM '{self.path}' ORDER BY {order}").to_arrow_reader(2**16)

    def run(self, system: str, checking: bool) -> dict[str, object]:
        reply: dict[str, object] = {}
        with bytes_moved(self.directory, reply) if checking else ExitStack():
            start = time.perf_counter()
            batches = self._cutdeck() if system == "cutdeck" else self._duckdb()
            keys = np.concatenate([batch[KEY].to_numpy().copy() for batch in batches])
            reply["seconds"] = time.perf_counter() - start
        assert (len(keys), keys.sum()) == (len(self.keys), self.keys.sum())
        if checking:
            assert np.array_equal(keys if self.sorting else np.sort(keys), np.sort(self.keys))
        return reply


def main() -> None:
    with ExitStack() as stack:
        for line in sys.stdin:
            verb, *words = line.rstrip("\n").split("\t")
            settings, reply = dict(word.split("=", 1) for word in words), {}
            if verb == "load":
                job: DaskJob | FileJob = DaskJob(settings) if "scheduler" in settings else FileJob(settings)
                stack.enter_context(job)
            else:
                reply = job.run(settings["system"], checking=verb == "check")
            print(*(f"{key}={value}" for key, value in reply.items()), sep="\t", flush=True)


if __name__ == "__main__":
    main()
