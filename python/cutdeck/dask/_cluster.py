"""A shuffle on a distributed cluster, as a kind of Dask's P2P shuffle.

Dask assigns partitions to workers, carries the bytes on its own connections and restarts a shuffle that loses a worker.
cutdeck splits and encodes the rows once, at the sender, and they stay encoded until their partition is read.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import pickle
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import to_pyarrow_table_dispatch
from distributed.metrics import context_meter
from distributed.shuffle._arrow import _INPUT_PARTITION_ID_COLUMN, convert_shards
from distributed.shuffle._core import P2PBarrierTask, ShuffleRun, get_worker_plugin, p2p_barrier
from distributed.shuffle._disk import ReadWriteLock
from distributed.shuffle._exceptions import P2PConsistencyError
from distributed.shuffle._limiter import ResourceLimiter
from distributed.shuffle._shuffle import DataFrameShuffleRun, DataFrameShuffleSpec
from distributed.utils import sync

from .._engine import Manager
from ._chunks import Chunk, ChunkReader, ChunkWriter, Piece, new_path
from ._frames import kind_of

# The share of a worker's memory limit for cutdeck's writers and readers. Bytes that wait to be sent get as much again.
MEMORY_SHARE = 1 / 16
LEAST_MEMORY = 16 * 2**20

# A pickled `Chunk`, and the content of its file.
Shard = tuple[bytes, bytes]

_resources: weakref.WeakKeyDictionary[Any, tuple[Manager, ResourceLimiter]] = weakref.WeakKeyDictionary()


def take_over(layer: dict[Any, Any]) -> dict[Any, Any]:
    """Switches the P2P shuffles in a task graph to cutdeck. A barrier task's spec decides what runs on the workers."""
    for task in layer.values():
        if isinstance(task, P2PBarrierTask):
            task.spec, task.func = CutdeckShuffleSpec(**vars(task.spec)), _barrier
    return layer


def _barrier(shuffle_id: str, *run_ids: int) -> Any:
    """Dask's barrier task, which here restarts the shuffle if the scheduler has dropped the run of its inputs.

    That happens when a worker dies during a barrier, and the restarted shuffle reaches its own barrier before the old
    one has failed. Dask then drops the new run too, without a restart, and would fail the job.
    """
    try:
        return p2p_barrier(shuffle_id, *run_ids)
    except P2PConsistencyError:
        plugin = get_worker_plugin()
        run = plugin.get_or_create_shuffle(shuffle_id)
        if run.run_id == max(run_ids):
            raise
        # The scheduler restarts a shuffle whose barrier has inputs from another run.
        return sync(plugin.worker.loop, run.barrier, run_ids)


@dataclass(frozen=True)
class CutdeckShuffleSpec(DataFrameShuffleSpec):
    def create_run_on_worker(self, run_id: int, span_id: str | None, worker_for: dict[int, str], plugin: Any) -> Any:
        return CutdeckShuffleRun(self, run_id, span_id, worker_for, plugin)


def _resources_of(plugin: Any) -> tuple[Manager, ResourceLimiter]:
    """The manager, and the limit on unsent bytes, that all of a worker's shuffles share."""
    if plugin not in _resources:
        limit, limiter = plugin.worker.memory_manager.memory_limit, plugin.memory_limiter_comms
        memory = max(int(limit * MEMORY_SHARE), LEAST_MEMORY) if limit else None
        if memory and memory < (limiter.limit or limit):
            limiter = ResourceLimiter(memory, metrics_label="p2p-comms-limiter")
        options = {"spark.cutdeck.threads": 0, "spark.cutdeck.memory.strict": False}
        _resources[plugin] = Manager(options, memory=memory, directory=plugin.worker.local_directory), limiter
    return _resources[plugin]


class CutdeckShuffleRun(ShuffleRun):
    """One worker's part in one run of a shuffle."""

    closed: bool
    _exception: Exception | None

    validate_data = DataFrameShuffleRun.validate_data
    # The base class needs these for its disk buffer, which here only makes and removes the directory.
    read = deserialize = None

    def __init__(self, spec: Any, run_id: int, span_id: str | None, worker_for: dict[int, str], plugin: Any) -> None:
        worker = plugin.worker
        self._manager, limiter = _resources_of(plugin)
        self._directory = os.path.join(worker.local_directory, f"shuffle-{spec.id}-{run_id}")
        super().__init__(
            id=spec.id,
            run_id=run_id,
            span_id=span_id,
            local_address=worker.address,
            directory=self._directory,
            executor=plugin._executor,
            rpc=worker.rpc,
            digest_metric=worker.digest_metric,
            scheduler=worker.scheduler,
            memory_limiter_disk=plugin.memory_limiter_disk,
            memory_limiter_comms=limiter,
            disk=True,
            loop=worker.loop,
        )
        self.meta, self._column, self._worker_for = spec.meta, spec.column, worker_for
        self._empty = spec.meta.drop(columns=spec.column)
        self._kinds = list(map(kind_of, self._empty.dtypes))
        self._wanted = sorted(worker_for) if len(worker_for) < spec.npartitions else None
        held = defaultdict(list)
        for partition in sorted(worker_for):
            held[worker_for[partition]].append(partition)
        self._held = {address: np.array(partitions) for address, partitions in held.items()}
        self._writer = ChunkWriter(self._manager, self._directory, spec.npartitions, spec.column, keep_column=False)
        self._reader = ChunkReader(spec.npartitions, held[worker.address])
        # Tasks that write hold its read side. Flushing and closing take its write side, to wait for those tasks.
        self._writing = ReadWriteLock()
        self._flushing = asyncio.Lock()

    def add_partition(self, data: pd.DataFrame, partition_id: int) -> int:
        self.validate_data(data)
        with self._writing.read(), self._capture_metrics("foreground"):
            self.raise_if_closed()
            if self.transferred:
                raise RuntimeError(f"Cannot add more partitions to {self}")
            with self._failing_the_run():
                for chunk in self._writer.add(data, partition_id, self._wanted):
                    sync(self._loop, self._distribute, self._shard_partition(chunk))
        return int(self.run_id)

    async def inputs_done(self) -> None:
        def flush() -> list[Chunk]:
            with self._writing.write():
                self.raise_if_closed()
                return self._writer.flush()

        self.transferred = True
        async with self._flushing:
            with self._failing_the_run():
                for chunk in await asyncio.to_thread(flush):
                    await self._distribute(await self.offload(self._shard_partition, chunk))
        await super().inputs_done()

    async def close(self) -> None:
        def stop_writing() -> None:
            with self._writing.write():
                self._writer.abort()

        if not self.closed:
            self.closed = True
            await self._comm_buffer.close()
            # Otherwise a task could add a file to the directory while that is being removed.
            await asyncio.to_thread(stop_writing)
            await self._disk_buffer.close()
            self._closed_event.set()
        await self._closed_event.wait()

    @contextmanager
    def _failing_the_run(self) -> Iterator[None]:
        """Makes an error fail the whole run.

        A lost chunk may hold the rows of tasks that have succeeded, which a retry of one task would not bring back.
        """
        if self._exception:
            raise self._exception
        try:
            yield
        except Exception as error:
            self.raise_if_closed()
            self._exception = self._exception or error
            raise

    def _shard_partition(self, chunk: Chunk) -> dict[str, Shard]:
        """Cuts a chunk into each worker's share, and removes its file."""
        shards = {}
        with open(chunk.path, "rb") as file:
            os.unlink(chunk.path)
            for address, held in self._held.items():
                if not (rows := chunk.rows[held]).any():
                    continue
                starts, ends = chunk.offsets[held], chunk.offsets[held + 1]
                breaks = [0, *(np.flatnonzero(starts[1:] != ends[:-1]) + 1), len(held)]
                parts = []
                for first, after in itertools.pairwise(breaks):
                    file.seek(starts[first])
                    parts.append(file.read(ends[after - 1] - starts[first]))
                share = replace(chunk, path="", rows=rows, offsets=np.cumsum(np.append(0, ends - starts)))
                shards[address] = pickle.dumps(share), b"".join(parts)
        return shards

    async def _distribute(self, shards: dict[str, Shard]) -> None:
        if own := shards.pop(self.local_address, None):
            await self._receive([own])
        await self._write_to_comm(shards)

    async def _receive(self, data: list[Shard]) -> None:
        # As in Dask, files are written on the event loop: that is quick, and cannot race with removing the directory.
        self.raise_if_closed()
        with self._failing_the_run():
            for header, content in data:
                chunk = pickle.loads(header)
                chunk.path = new_path(self._directory)
                with open(chunk.path, "xb") as file:
                    size = file.write(content)
                self._reader.add(chunk)
                self.total_recvd += size
                self._disk_buffer.bytes_written += size
                context_meter.digest_metric("disk-write", size, "bytes")

    def _get_assigned_worker(self, partition: int) -> str:
        return self._worker_for[partition]

    def _get_output_partition(self, partition_id: int, key: Any, **kwargs: Any) -> pd.DataFrame:
        try:
            return self._reader.read(self._manager, partition_id, self._join)
        except Exception:
            # If a restart has removed the files, report the restart, so that Dask runs the task again.
            self.raise_if_closed()
            raise

    def _join(self, pieces: list[Piece]) -> pd.DataFrame:
        if not pieces:
            return self._empty.copy()
        first = pieces[0][0]
        as_expected = first.columns.equals(self._empty.columns) and list(map(kind_of, first.dtypes)) == self._kinds
        if len(pieces) == 1 and as_expected:
            return first
        # Types that differ from each other or from the expected ones are for Dask's own code to reconcile.
        tables = [
            to_pyarrow_table_dispatch(frame, preserve_index=True).append_column(
                _INPUT_PARTITION_ID_COLUMN, pa.array(inputs, pa.uint32())
            )
            for frame, inputs in sorted(pieces, key=lambda piece: piece[1][0])
        ]
        return convert_shards(tables, self.meta, self._column, True)
