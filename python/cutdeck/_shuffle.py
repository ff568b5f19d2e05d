"""`cutdeck.shuffle`."""

from __future__ import annotations

import atexit
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, overload

from . import _arguments, _native
from ._arguments import BATCH_ROWS, Options, Rows, StrPath, whole
from ._figures import Figures, figures
from .errors import Error, InvalidArgumentError

# The classes whose rows are in memory already, so that `len` costs nothing.
TABLES = {("pyarrow", "Table"), ("pyarrow", "RecordBatch"), ("pandas", "DataFrame"), ("polars", "DataFrame")}

atexit.register(_native.close_all)


def shuffle(
    source: Rows,
    by: str | Sequence[str] = (),
    *,
    partitions: int,
    partitioning: Literal["hash", "range", "round-robin"] = "hash",
    sort: bool = False,
    descending: bool | Sequence[bool] = False,
    nulls_last: bool | Sequence[bool] = True,
    memory: int | str | None = None,
    directory: StrPath | None = None,
    threads: int | None = None,
    batch_rows: int = BATCH_ROWS,
    progress: bool | None = None,
    options: Options | None = None,
) -> Partitions:
    """Reads all of `source`, which may be larger than memory, and returns it in partitions.

    Args:
        source: Anything with an Arrow stream, or an iterable of tables or batches.
        by: The names of the key columns.
        partitions: How many to make.
        partitioning: By Spark's hash of the key, in ranges of the key of about equal size, or in equal shares.
        sort: Whether each partition is sorted by the key. Otherwise, and among equal keys, rows keep their order.
        descending: One value for all key columns, or a list with one for each.
        nulls_last: Whether nulls come last, whatever the direction. One value, or a list like `descending`.
        memory: In bytes, or as "512m" or "2g". By default a quarter of the machine's or container's.
        directory: Where its temporary files go. By default the system's temporary directory.
        threads: By default one for each core.
        batch_rows: The most rows in a batch of the result.
        progress: Whether to show a progress bar. By default, on a terminal and in a notebook.
        options: Any other options of the library, by key.
    """
    if partitioning not in ("hash", "range", "round-robin"):
        raise InvalidArgumentError(f"partitioning must be 'hash', 'range' or 'round-robin', not {partitioning!r}")
    arrangement = _arguments.arrangement(partitions, partitioning, by, sort, descending, nulls_last)
    pairs = _arguments.option_pairs(options, memory, directory)
    threads = None if threads is None else whole("threads", threads, 1)
    batch_rows = whole("batch_rows", batch_rows, 1)
    rows = _rows_in_memory(source)
    with _progress_bar(progress, rows) as report:
        capsules = _arguments.capsules(source)
        shuffled = _native.shuffle(capsules, rows, arrangement, pairs, threads, report)
    return Partitions(shuffled, arrangement[0], batch_rows)


def _rows_in_memory(source: Any) -> int | None:
    classes = {(each.__module__.partition(".")[0], each.__name__) for each in type(source).__mro__}
    return len(source) if classes & TABLES else None


def _in_notebook() -> bool:
    # A script may have imported IPython or ipykernel too, so look for a running kernel.
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _progress_bar(wanted: bool | None, rows: int | None) -> Iterator[Callable[[int, int], None]]:
    """Yields a callback for the counts of rows sampled (only ranges sample) and rows written to their partitions."""
    in_notebook = _in_notebook()
    if wanted is None:
        wanted = in_notebook or bool(sys.stderr and sys.stderr.isatty())
    if not wanted:
        yield lambda sampled, placed: None
        return
    from tqdm import tqdm

    # A notebook shows standard error as a warning.
    file = sys.stdout if in_notebook else sys.stderr
    width, height = shutil.get_terminal_size()
    style: dict[str, Any] = {"ncols": width - 1, "nrows": height, "unit": " rows", "unit_scale": True, "leave": False}
    with tqdm(desc="Shuffling", total=rows, file=file, miniters=0, **style) as bar:

        def report(sampled: int, placed: int) -> None:
            if sampled and placed and bar.desc != "Placing in ranges":
                bar.desc = "Placing in ranges"
                bar.reset(total=sampled)
            bar.update((placed or sampled) - bar.n)

        yield report


class Partition:
    """One partition, for anything that takes an Arrow stream. It can be read any number of times.

    Attributes:
        index: The partition's number, from 0.
    """

    def __init__(self, shuffled: _native.Shuffled, index: int, batch_rows: int) -> None:
        self._shuffled, self.index, self._batch_rows = shuffled, index, batch_rows

    def __arrow_c_schema__(self) -> object:
        return self._shuffled.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._shuffled.read(self.index, self.index + 1, self._batch_rows).stream()

    def __repr__(self) -> str:
        return f"<cutdeck.Partition {self.index}>"


class Partitions:
    """A sequence of `Partition`, and also one Arrow stream of them all in order.

    Its files are removed when it is closed, when nothing refers to it or its streams, or when Python exits.
    """

    def __init__(self, shuffled: _native.Shuffled, count: int, batch_rows: int) -> None:
        self._shuffled, self._indexes, self._batch_rows = shuffled, range(count), batch_rows

    @property
    def rows(self) -> int:
        """The number of rows in all partitions."""
        return self._shuffled.rows()

    @property
    def figures(self) -> Figures:
        """The bytes, spills and times of its writers and readers so far, summed."""
        return figures(self._shuffled.figures())

    def close(self) -> None:
        """Stops its readers and removes its files. Batches that have been read stay valid."""
        self._shuffled.close()

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, index: int) -> Partition: ...
    @overload
    def __getitem__(self, index: slice) -> list[Partition]: ...
    def __getitem__(self, index: int | slice) -> Partition | list[Partition]:
        if isinstance(index, slice):
            return [self[each] for each in self._indexes[index]]
        return Partition(self._shuffled, self._indexes[index], self._batch_rows)

    def __iter__(self) -> Iterator[Partition]:
        return map(self.__getitem__, self._indexes)

    def __arrow_c_schema__(self) -> object:
        return self._shuffled.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._shuffled.read(0, len(self), self._batch_rows).stream()

    def __enter__(self) -> Partitions:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            # pyarrow or Polars wraps a failed read in its own exception class, so raise cutdeck's instead.
            if isinstance(error, Exception) and not isinstance(error, Error):
                self._shuffled.check()
        finally:
            self.close()

    def __repr__(self) -> str:
        return f"<cutdeck.Partitions: {self.rows:,} rows in {len(self):,} partitions>"
