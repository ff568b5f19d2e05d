"""A shuffle on one machine, as plain tasks that write and read a temporary directory."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask._task_spec import DataNode, Task, TaskRef
from dask.dataframe.core import _concat

from .._engine import Manager
from ._chunks import Chunk, ChunkReader, ChunkWriter, Piece, new_path

COLUMN = "_partitions"


def local_layer(shuffle: Any, like_tasks: bool) -> dict[Any, Any]:
    """The task graph of a lowered shuffle. Its results match Dask's method "tasks" if `like_tasks`, else "disk"."""
    parent = dask.config.get("temporary_directory", None) or tempfile.gettempdir()
    token, partitions = uuid.uuid4().hex, shuffle.npartitions_out
    root = Directory(os.path.join(os.path.abspath(parent), f"dask-cutdeck-{token}"), owned=True)
    wanted = list(shuffle._partitions) if shuffle._filtered else None

    start = Task(f"cutdeck-start-{token}", Inputs, root, partitions)
    writes = [
        Task((f"cutdeck-write-{token}", at), Inputs.add, start.ref(), TaskRef((shuffle.frame._name, at)), at, wanted)
        for at in range(shuffle.frame.npartitions)
    ]
    barrier = Task(f"cutdeck-barrier-{token}", Outputs, start.ref(), *(write.ref() for write in writes))
    tasks, empty = [start, *writes, barrier], DataNode(None, shuffle._meta)
    if like_tasks:
        # An empty output partition then has an input's real categories. The meta may have only a placeholder.
        tasks.append(Task(f"cutdeck-empty-{token}", _without_rows, TaskRef((shuffle.frame._name, 0))))
        empty = tasks[-1].ref()
    ignore_index = like_tasks and shuffle.ignore_index
    reads = [
        Task((shuffle._name, at), Outputs.read, barrier.ref(), partition, empty, ignore_index)
        for at, partition in enumerate(shuffle._partitions)
    ]
    return {task.key: task for task in (*tasks, *reads)}


def _without_rows(frame: pd.DataFrame) -> pd.DataFrame:
    # Unlike a slice, this keeps none of the frame's memory alive.
    return frame.take([])


@functools.cache
def _manager(process: int) -> Manager:
    """One for each process id, since a forked process cannot use its parent's."""
    # Dask's own threads fill the cores.
    return Manager({"spark.cutdeck.threads": 0, "spark.cutdeck.memory.strict": False})


class Directory:
    """A path that is removed with the object that owns it. Copies in other processes own nothing."""

    def __init__(self, path: str, owned: bool, parent: Directory | None = None) -> None:
        self.path, self.owned, self._parent = path, owned, parent
        if owned:
            weakref.finalize(self, _remove, path, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        return Directory, (self.path, False)

    def make_child(self) -> Directory:
        child = Directory(new_path(self.path), self.owned, self)
        for path in (self.path, child.path):
            os.makedirs(path, 0o700, exist_ok=True)
        return child


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)


class Inputs:
    """The write side of one run of a shuffle. Threads share open files; under processes, each task writes its own."""

    def __init__(self, root: Directory, partitions: int) -> None:
        self.directory, self.partitions = root.make_child(), partitions
        self.shared = self._writer() if root.owned else None

    def add(self, frame: pd.DataFrame, number: int, wanted: Sequence[int] | None) -> list[Chunk]:
        if self.shared:
            return self.shared.add(frame, number, wanted)
        writer = self._writer()
        return writer.add(frame, number, wanted) + writer.flush()

    def _writer(self) -> ChunkWriter:
        return ChunkWriter(_manager(os.getpid()), self.directory.path, self.partitions, COLUMN, keep_column=True)


class Outputs:
    """The read side of one run of a shuffle. Its files are removed when it is freed."""

    def __init__(self, inputs: Inputs, *written: list[Chunk]) -> None:
        self._directory = inputs.directory
        self._reader = ChunkReader(inputs.partitions, range(inputs.partitions))
        for chunks in (*written, inputs.shared.flush() if inputs.shared else []):
            for chunk in chunks:
                self._reader.add(chunk)

    def read(self, partition: int, empty: pd.DataFrame, ignore_index: bool) -> pd.DataFrame:
        frame = self._reader.read(_manager(os.getpid()), partition, functools.partial(_join, empty))
        frame.attrs = empty.attrs
        return frame.reset_index(drop=True) if ignore_index else frame


def _join(empty: pd.DataFrame, pieces: list[Piece]) -> pd.DataFrame:
    if len(pieces) < 2:
        return pieces[0][0] if pieces else empty.copy()
    frames, inputs = zip(*sorted(pieces, key=lambda piece: piece[1][0]), strict=True)
    return _concat(list(frames)).take(np.argsort(np.concatenate(inputs), kind="stable"))
