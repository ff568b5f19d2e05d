"""The manager, writers and readers, for engines that schedule their own tasks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from . import _arguments, _native
from ._arguments import BATCH_ROWS, ArrowSchema, ArrowStream, Options, Partitioning, Rows, StrPath, whole
from ._figures import Figures, figures
from ._metrics import Metrics
from ._native import BlockList, Handle, MapStatus
from .errors import Error, InvalidArgumentError

W = TypeVar("W", bound="_Writer")


class Dependency:
    """What a shuffle does to its rows. Most arguments are those of `cutdeck.shuffle`.

    Args:
        schema: The Arrow schema of the rows.
        partitioning: With "given", each write names the partition of each row.
        samples: For "range": sample rows of that schema. The bounds are chosen to divide them evenly.
        deterministic: A promise that a rerun of a map writes the same rows, so that writers need not hash them to tell.
    """

    def __init__(
        self,
        schema: ArrowSchema,
        by: str | Sequence[str] = (),
        *,
        partitions: int,
        partitioning: Partitioning = "hash",
        sort: bool = False,
        descending: bool | Sequence[bool] = False,
        nulls_last: bool | Sequence[bool] = True,
        samples: ArrowStream | None = None,
        deterministic: bool = False,
    ) -> None:
        arrangement = _arguments.arrangement(partitions, partitioning, by, sort, descending, nulls_last)
        if partitioning == "range" and samples is None:
            raise InvalidArgumentError("ranges need `samples`")
        stream = None if samples is None else samples.__arrow_c_stream__()
        self._native = _native.Dependency(schema.__arrow_c_schema__(), arrangement, stream, deterministic)


class _Writer:
    def __init__(self, native: _native.Writer) -> None:
        self._native = native

    def write(self, rows: Rows, partition_ids: Iterable[int] | None = None) -> None:
        """Writes an Arrow stream or batch, or an iterable of them. A failure after the first rows aborts the writer.

        If the partitioning is "given", `partition_ids` has one for each row. A NumPy array of `uint32` is fastest.
        """
        ids = None if partition_ids is None else _arguments.partition_ids(partition_ids)
        self._native.write(_arguments.capsules(rows), ids)

    def abort(self) -> None:
        """Drops unfinished output, as leaving `with` does. From another thread, it ends a call that is running."""
        self._native.abort()

    @property
    def figures(self) -> Figures:
        return figures(self._native.figures())

    def __enter__(self: W) -> W:
        return self

    def __exit__(self, *exception: object) -> None:
        self.abort()


class MapWriter(_Writer):
    """Writes one attempt of a map."""

    def commit(self) -> MapStatus:
        """Publishes the output. Give the status to `Manager.commit` on the driver."""
        return self._native.commit()


class FileWriter(_Writer):
    """Writes a file that the engine moves and removes itself."""

    def finish(self) -> list[int]:
        """Completes the file, and returns each partition's size in bytes. They are stored in order, with no gaps."""
        return self._native.finish()


class Reader:
    """An Arrow stream that can be read once.

    A library that reads it, such as pyarrow, wraps a failure in its own exception class. Leaving `with` closes the
    reader, and raises cutdeck's exception instead.
    """

    def __init__(self, native: _native.Reader) -> None:
        self._native = native

    def __arrow_c_schema__(self) -> object:
        return self._native.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def close(self) -> None:
        """Frees its memory. Batches that have been read stay valid."""
        self._native.close()

    @property
    def figures(self) -> Figures:
        return figures(self._native.figures())

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, Exception) and not isinstance(error, Error):
            self._native.check()


class Manager:
    """Registers shuffles and opens their writers and readers, for a driver, an executor or both. Threads may share it.

    Args:
        options: Options of the library, by key.
        memory: Short for `spark.cutdeck.memory.budget`.
        directory: Short for `spark.local.dir`.
        metrics: A metrics system that is to report its figures.
    """

    def __init__(
        self,
        options: Options | None = None,
        *,
        memory: int | str | None = None,
        directory: StrPath | None = None,
        metrics: Metrics | None = None,
    ) -> None:
        pairs = _arguments.option_pairs(options, memory, directory)
        self._native = _native.Manager(pairs, metrics._native if metrics else None)

    def register(self, shuffle_id: int, maps: int, dependency: Dependency) -> Handle:
        """On the driver: begins a shuffle of `maps` map tasks."""
        return self._native.register(whole("shuffle_id", shuffle_id), whole("maps", maps), dependency._native)

    def unregister(self, handle: Handle) -> None:
        """Removes a shuffle's files, and on the driver its statuses too. Safe to repeat."""
        self._native.unregister(handle)

    def writer(self, handle: Handle, map_index: int, map_id: int | None = None) -> MapWriter:
        """Opens an attempt of a map. Each needs a `map_id` of its own in the shuffle, by default `map_index`."""
        map_index = whole("map_index", map_index)
        map_id = map_index if map_id is None else whole("map_id", map_id, bits=64)
        return MapWriter(self._native.writer(handle, map_index, map_id))

    def commit(self, status: MapStatus) -> Literal["won", "superseded", "won-rerun-readers"]:
        """On the driver: records a map's output. A map's first status stands until that output is reported lost.

        "won-rerun-readers" means that this output replaces a lost one and has different rows, so every task that read
        the lost one must run again.
        """
        return self._native.commit(status)

    def missing_maps(self, handle: Handle) -> list[int]:
        """On the driver: the indexes of the maps that must still run."""
        return self._native.missing_maps(handle)

    def report_lost_map(self, handle: Handle, map_id: int) -> int:
        """On the driver: forgets an attempt's output. Returns how many outputs were forgotten."""
        return self._native.report_lost_map(handle, whole("map_id", map_id, bits=64))

    def report_lost_location(self, handle: Handle, location: str) -> int:
        """On the driver: forgets every output in a directory or at a server, and returns how many."""
        return self._native.report_lost_location(handle, location)

    def partition_bytes(self, handle: Handle) -> list[int]:
        """On the driver: the stored size of each partition, rounded up by about a tenth at most."""
        return self._native.partition_bytes(handle)

    def finalize_merge(self, handle: Handle) -> int:
        """On the driver: ends push-merge, and returns how many partitions have a merged block."""
        return self._native.finalize_merge(handle)

    def plan_read(self, handle: Handle, partitions: int | range, maps: range | None = None) -> BlockList:
        """On the driver: lists what a reducer in another process must read, by default from all maps."""
        if not isinstance(partitions, range):
            partitions = range(partitions, partitions + 1)
        maps = range(handle.maps) if maps is None else maps
        return self._native.plan_read(handle, _ends("maps", maps), _ends("partitions", partitions))

    def reader(self, handle: Handle, blocks: BlockList | int | range, *, batch_rows: int = BATCH_ROWS) -> Reader:
        """Reads the blocks from `plan_read`, in map order. On the driver, `blocks` may be a partition or a range."""
        if not isinstance(blocks, BlockList):
            blocks = self.plan_read(handle, blocks)
        return Reader(self._native.reader(handle, blocks, whole("batch_rows", batch_rows, 1)))

    def file_writer(self, dependency: Dependency, data: StrPath, spill: StrPath) -> FileWriter:
        """Opens a writer of the file `data`, outside any registered shuffle. `spill` is a path for a temporary file."""
        return FileWriter(self._native.file_writer(dependency._native, data, spill))

    def file_reader(
        self,
        dependency: Dependency,
        partition: int,
        extents: Iterable[tuple[StrPath, int, int]],
        *,
        batch_rows: int = BATCH_ROWS,
    ) -> Reader:
        """Reads a partition from the files of `file_writer`. An extent is a path, and a start and end in bytes."""
        partition, batch_rows = whole("partition", partition), whole("batch_rows", batch_rows, 1)
        return Reader(self._native.file_reader(dependency._native, partition, list(extents), batch_rows))

    @property
    def figures(self) -> Figures:
        """The sums over all of its tasks so far."""
        return figures(self._native.figures())

    @property
    def server_url(self) -> str | None:
        """The URL of the block server that serves its output, if there is one."""
        return self._native.server_url()

    def close(self) -> None:
        """Closes the manager. Its resources are freed once its writers and readers have been freed too."""
        self._native.close()

    def __enter__(self) -> Manager:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _ends(name: str, numbers: range) -> tuple[int, int]:
    if numbers.step != 1:
        raise InvalidArgumentError(f"the range of {name} must have a step of 1")
    return whole(name, numbers.start), whole(name, numbers.stop)
