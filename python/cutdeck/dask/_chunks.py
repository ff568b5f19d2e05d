"""Writes a shuffle's input partitions to files, and reads its output partitions from them.

A *chunk* is such a file, or the part of it that was sent to one worker. An *input* is an input partition. Each row
carries its input's number, so that a reader can restore the input order, and drop duplicates if a task ran twice.
"""

from __future__ import annotations

import functools
import logging
import os
import pickle
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._arguments import BATCH_ROWS
from .._engine import Dependency, FileWriter, Manager
from ..errors import CorruptError
from ._frames import Column, Layout, join_categoricals, same_categories, take_apart, why_not_arrow

# Inputs share a file until it averages this many rows for each output partition: small blocks compress and read badly.
BLOCK_ROWS = 512
# A file also ends at this many bytes of input, since sending it loads all of it into memory.
CHUNK_BYTES = 64 * 2**20
# A batch is read with about this many values, since each batch costs some calls that hold the GIL.
BATCH_VALUES = 2**19

_logger = logging.getLogger(__package__)

# Some rows of an output partition, and each row's input number.
Piece = tuple[pd.DataFrame, np.ndarray]


@dataclass
class Chunk:
    # `None` if each row is a pickled frame.
    layout: Layout | None
    path: str
    # Its partition `n` has `rows[n]` rows, in the file's bytes from `offsets[n]` to `offsets[n + 1]`.
    rows: np.ndarray
    offsets: np.ndarray
    # By input number and then column position: the dtypes of the categorical columns.
    inputs: dict[int, dict[int, Any]] = field(default_factory=dict)


def new_path(directory: str) -> str:
    return os.path.join(directory, uuid.uuid4().hex)


@functools.lru_cache(16)
def _schema(layout: Layout | None) -> pa.Schema:
    types = [*(layout.types if layout else [pa.large_binary()]), pa.int32()]
    return pa.schema([(str(place), each) for place, each in enumerate(types)])


@functools.lru_cache(16)
def _dependency(layout: Layout | None, partitions: int) -> Dependency:
    return Dependency(_schema(layout), partitions=partitions, partitioning="given", deterministic=True)


class ChunkWriter:
    """Writes input partitions to chunks, from any threads. The frames' `column` has each row's output partition."""

    def __init__(self, manager: Manager, directory: str, partitions: int, column: str, keep_column: bool) -> None:
        self._manager, self._directory, self._partitions = manager, directory, partitions
        self._column, self._dropped = column, None if keep_column else column
        self._idle: defaultdict[Layout | None, list[tuple[Chunk, FileWriter]]] = defaultdict(list)
        self._lock = threading.Lock()
        self._has_warned = False

    def add(self, frame: pd.DataFrame, number: int, wanted: Sequence[int] | None) -> list[Chunk]:
        """Writes the rows for the `wanted` partitions, or for all, and returns the chunks that this completes."""
        if wanted is not None:
            frame = frame[np.isin(frame[self._column].to_numpy(), wanted)]
        if not len(frame):
            return []
        ids = frame[self._column].to_numpy().astype(np.uint32)
        if parts := take_apart(frame, self._dropped):
            layout, columns, categories = parts
        else:
            layout, categories, (columns, ids) = None, {}, self._pickled(frame, ids)
        columns.append(pa.array(np.full(len(ids), number, np.int32)))

        with self._lock:
            idle = self._idle[layout]
            # Skip an input that an open chunk has already: a reader can drop duplicates only between chunks.
            if any(number in chunk.inputs for chunk, _ in idle):
                return []
            opened = idle.pop() if idle else None
        chunk, writer = opened or self._open(layout)
        writer.write(pa.Table.from_arrays(columns, schema=_schema(layout)), ids)
        chunk.inputs[number] = categories
        chunk.rows += np.bincount(ids, minlength=self._partitions)
        if chunk.rows.sum() >= BLOCK_ROWS * self._partitions or writer.figures.bytes_taken >= CHUNK_BYTES:
            return [self._finish(chunk, writer)]
        with self._lock:
            self._idle[layout].append((chunk, writer))
        return []

    def flush(self) -> list[Chunk]:
        """Completes and returns the chunks that are still open. No `add` may be running."""
        return [self._finish(*each) for each in self._take_idle()]

    def abort(self) -> None:
        for _, writer in self._take_idle():
            writer.abort()

    def _take_idle(self) -> list[tuple[Chunk, FileWriter]]:
        with self._lock:
            idle, self._idle = self._idle, defaultdict(list)
        return [each for same_layout in idle.values() for each in same_layout]

    def _open(self, layout: Layout | None) -> tuple[Chunk, FileWriter]:
        path = new_path(self._directory)
        rows, offsets = np.zeros(self._partitions, np.int64), np.zeros(self._partitions + 1, np.int64)
        writer = self._manager.file_writer(_dependency(layout, self._partitions), path, f"{path}.spill")
        return Chunk(layout, path, rows, offsets), writer

    def _finish(self, chunk: Chunk, writer: FileWriter) -> Chunk:
        np.cumsum(writer.finish(), out=chunk.offsets[1:])
        return chunk

    def _pickled(self, frame: pd.DataFrame, ids: np.ndarray) -> tuple[list[Column], np.ndarray]:
        """Makes a row with a pickled frame for each output partition, for an input that Arrow turns out not to hold."""
        if not self._has_warned:
            self._has_warned = True
            reason = why_not_arrow(frame) or "Arrow refuses a time zone, or a value such as text that is not Unicode"
            _logger.warning("A partition is split by pandas and pickled: %s", reason)
        groups = (frame.drop(columns=self._dropped) if self._dropped else frame).groupby(ids)
        pickles = {partition: pickle.dumps(rows, pickle.HIGHEST_PROTOCOL) for partition, rows in groups}
        return [pa.array(list(pickles.values()), pa.large_binary())], np.array(list(pickles), np.uint32)


class ChunkReader:
    """Reads output partitions. Of the shuffle's `partitions`, each chunk has those listed in `held`, in that order."""

    def __init__(self, partitions: int, held: Sequence[int]) -> None:
        self._partitions = partitions
        self._places = {partition: place for place, partition in enumerate(held)}
        # By layout: each chunk, with the inputs to skip in it because an earlier chunk has them too.
        self._chunks: dict[Layout | None, list[tuple[Chunk, list[int]]]] = {}
        # By input number and then column position: the dtypes of the categorical columns.
        self._categories: dict[int, dict[int, Any]] = {}
        self._latest: dict[int, Any] = {}

    def add(self, chunk: Chunk) -> None:
        """Makes a chunk available to `read`. Calls must not overlap."""
        repeated = [number for number in chunk.inputs if number in self._categories]
        if len(repeated) == len(chunk.inputs):
            return
        for number, dtypes in chunk.inputs.items():
            # Most inputs have the categories of the one before, and one copy of those is enough.
            for place, dtype in dtypes.items():
                if place not in self._latest or not same_categories(dtype, self._latest[place]):
                    self._latest[place] = dtype
            self._categories.setdefault(number, {place: self._latest[place] for place in dtypes})
        chunk.inputs = {number: {} for number in sorted(chunk.inputs)}
        self._chunks.setdefault(chunk.layout, []).append((chunk, repeated))

    def read(self, manager: Manager, partition: int, join: Callable[[list[Piece]], pd.DataFrame]) -> Any:
        """Returns `join` of a partition's pieces. There are several only if the inputs' types differ."""
        place, pieces = self._places[partition], []
        for layout, all_chunks in list(self._chunks.items()):
            chunks = [each for each in all_chunks if each[0].rows[place]]
            if not chunks:
                continue
            chunks.sort(key=lambda each: next(iter(each[0].inputs)))
            counts = [int(chunk.rows[place]) for chunk, _ in chunks]
            extents = [(chunk.path, chunk.offsets[place], chunk.offsets[place + 1]) for chunk, _ in chunks]
            dependency = _dependency(layout, self._partitions)
            batch_rows = max(BATCH_VALUES // len(_schema(layout)), BATCH_ROWS)
            with manager.file_reader(dependency, partition, extents, batch_rows=batch_rows) as reader:
                *columns, inputs = _collect(pa.RecordBatchReader.from_stream(reader), layout, sum(counts))
            order = _order(inputs, counts, [repeated for _, repeated in chunks])
            if order is not None:
                columns, inputs = [column.take(order) for column in columns], inputs[order]
            if len(inputs):
                pieces += self._pieces(layout, columns, inputs)
        return join(pieces)

    def _pieces(self, layout: Layout | None, columns: list[Column], inputs: np.ndarray) -> list[Piece]:
        if layout is None:
            frames = map(pickle.loads, columns[0].to_pylist())
            return [(frame, np.full(len(frame), number)) for frame, number in zip(frames, inputs, strict=True)]
        if not (categorical := self._categories[inputs[0]]):
            return [(layout.build(columns), inputs)]
        starts = np.flatnonzero(np.diff(inputs, prepend=-1)).tolist()
        joined = list(columns)
        try:
            for place in categorical:
                dtypes = [self._categories[number][place] for number in inputs[starts].tolist()]
                changes = [at for at in range(len(starts)) if not at or dtypes[at] is not dtypes[at - 1]]
                runs = np.split(columns[place], [starts[at] for at in changes[1:]])
                joined[place] = join_categoricals(zip(runs, (dtypes[at] for at in changes), strict=True))
        except TypeError:
            # pandas cannot unite these categories. Return a piece for each input, for Dask to reconcile or refuse.
            spans = map(slice, starts, [*starts[1:], len(inputs)])
            return [self._pieces(layout, [column[span] for column in columns], inputs[span])[0] for span in spans]
        return [(layout.build(joined), inputs)]


def _collect(batches: pa.RecordBatchReader, layout: Layout | None, rows: int) -> list[Column]:
    """Joins batches into whole columns, copying each batch while it is in cache.

    The reader can then reuse the batch's memory. The copies are also writable, and none keeps another column alive.
    """
    numpy_types = [*(layout.numpy_types if layout else [None]), np.dtype(np.int32)]
    # Arrow's allocator keeps freed pages for the next partition, where NumPy's would fault them in again.
    columns: list[Column] = [
        [] if each is None else np.frombuffer(pa.allocate_buffer(rows * each.itemsize), each) for each in numpy_types
    ]
    start = 0
    for batch in batches:
        end = start + len(batch)
        for column, array in zip(columns, batch.columns, strict=True):
            if isinstance(column, list):
                column.append(pa.concat_arrays([array]))
            else:
                column[start:end] = array.to_numpy()
        start = end
    if start != rows:
        raise CorruptError(f"a partition of {rows} rows was read as {start}")
    return [pa.chunked_array(column) if isinstance(column, list) else column for column in columns]


def _order(inputs: np.ndarray, counts: list[int], repeated: list[list[int]]) -> np.ndarray | None:
    """The positions of the rows to keep, in the order of their inputs. `None` if no row is dropped or moved."""
    if not any(repeated):
        return None if (inputs[1:] >= inputs[:-1]).all() else np.argsort(inputs, kind="stable")
    by_chunk = np.split(inputs, np.cumsum(counts[:-1]))
    kept = np.flatnonzero(~np.concatenate(list(map(np.isin, by_chunk, repeated))))
    return kept[np.argsort(inputs[kept], kind="stable")]
