"""Turns arguments into what the extension module takes."""

import operator
import os
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Literal, Protocol, get_args

from .errors import InvalidArgumentError, InvalidOptionError


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


Rows = ArrowStream | ArrowBatch | Iterable[ArrowStream | ArrowBatch]
Options = Mapping[str, object]
StrPath = str | os.PathLike[str]
Partitioning = Literal["hash", "range", "round-robin", "given"]
PARTITIONINGS = get_args(Partitioning)
# The fields of `Arranged` in python/src/messages.rs.
Arrangement = tuple[int, int, list[tuple[str, bool, bool]], bool]

# The default length of a batch that is read. It fits the cache, and the next batch can reuse its memory.
BATCH_ROWS = 8192
# Hints for an error message: if a source that is no Arrow stream has one of these methods, this call gives its batches.
READERS = {
    "collect_batches": "collect_batches()",
    "iter_batches": "iter_batches()",
    "scanner": "scanner().to_reader()",
    "to_reader": "to_reader()",
}


def whole(name: str, value: int, least: int = 0, bits: int = 32) -> int:
    """Checks that an argument is an integer, at least `least`, that fits an unsigned number of `bits` bits."""
    if not least <= operator.index(value) < 2**bits:
        raise InvalidArgumentError(f"{name} must be from {least} to {2**bits - 1}, not {value}")
    return operator.index(value)


def arrangement(
    partitions: int,
    partitioning: Partitioning,
    by: str | Sequence[str],
    sort: bool,
    descending: bool | Sequence[bool],
    nulls_last: bool | Sequence[bool],
) -> Arrangement:
    if isinstance(by, Set):
        raise InvalidArgumentError("`by` must be a list, since a set has no order and the order of keys matters")
    columns = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    if not all(isinstance(column, str) for column in columns):
        raise InvalidArgumentError(f"`by` takes the names of columns, not {by!r}")
    if partitioning not in PARTITIONINGS:
        raise InvalidArgumentError(f"partitioning must be one of {PARTITIONINGS}, not {partitioning!r}")
    if not columns and (sort or partitioning in ("hash", "range")):
        raise InvalidArgumentError(f"`by` must name a column to {'sort' if sort else 'partition'} by")
    if columns and not sort and partitioning not in ("hash", "range"):
        raise InvalidArgumentError(f"nothing would use `by`: partitioning is {partitioning!r}, and there is no sort")

    def for_each_column(name: str, flags: bool | Sequence[bool], default: bool) -> list[bool]:
        given = list(flags) if isinstance(flags, Iterable) else [flags] * len(columns)
        if not all(flag in (False, True) for flag in given):
            raise InvalidArgumentError(f"`{name}` takes True or False, or a list of them, not {flags!r}")
        each = list(map(bool, given))
        if len(each) != len(columns):
            raise InvalidArgumentError(f"`{name}` has {len(each)} values for {len(columns)} columns")
        if not sort and partitioning != "range" and any(flag != default for flag in each):
            raise InvalidArgumentError(f"`{name}` needs sort=True or partitioning='range'")
        return each

    orders = for_each_column("descending", descending, False), for_each_column("nulls_last", nulls_last, True)
    key = list(zip(columns, *orders, strict=True))
    return whole("partitions", partitions, 1), PARTITIONINGS.index(partitioning), key, bool(sort)


def option_pairs(options: Options | None, memory: int | str | None, directory: StrPath | None) -> list[tuple[str, str]]:
    pairs = dict(options or {})
    path = None if directory is None else os.fsdecode(directory)
    # `spark.local.dir` is split at commas and trimmed, which would change such a path.
    if path and ("," in path or path != path.strip()):
        raise InvalidOptionError(f"the directory {path!r} cannot have a comma, or white space at either end")
    for key, value in (("spark.cutdeck.memory.budget", memory), ("spark.local.dir", path)):
        if value is not None:
            if key in pairs:
                raise InvalidOptionError(f"option {key} was also given as an argument")
            pairs[key] = value
    return [(key, str(value)) for key, value in pairs.items()]


def capsules(rows: Any) -> Iterator[object]:
    """Yields a PyCapsule for each Arrow stream in `rows`, and a (schema, array) pair of them for each record batch."""
    for item in rows if isinstance(rows, Iterable) and not _is_arrow(rows) else [rows]:
        if not _is_arrow(item):
            found = type(rows).__name__ if item is rows else f"{type(rows).__name__} of {type(item).__name__}"
            hint = next((f": give its {call}" for name, call in READERS.items() if hasattr(type(item), name)), "")
            raise TypeError(
                "expected an Arrow stream or batch, such as a table of pyarrow, pandas, Polars or DuckDB, "
                f"or an iterable of them, not {found}{hint}"
            )
        item = _with_named_index(item)
        yield item.__arrow_c_stream__() if hasattr(item, "__arrow_c_stream__") else item.__arrow_c_array__()


def _with_named_index(item: Any) -> Any:
    """Makes pandas export a named `RangeIndex` as a column.

    Otherwise it exports only the range's bounds, and the labels would not move with their rows.
    """
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(item, pandas.DataFrame):
        index = item.index
        if isinstance(index, pandas.RangeIndex) and index.name is not None:
            return item.set_axis(pandas.Index(index.to_numpy(), name=index.name))
    return item


def _is_arrow(item: object) -> bool:
    return hasattr(item, "__arrow_c_stream__") or hasattr(item, "__arrow_c_array__")


def partition_ids(ids: Any) -> bytes:
    """Packs the ids as unsigned 32-bit numbers in the machine's byte order."""
    if str(getattr(ids, "dtype", None)) == "uint32" and hasattr(ids, "tobytes"):
        return bytes(ids.tobytes())
    try:
        return array("I", ids.tolist() if hasattr(ids, "tolist") else list(ids)).tobytes()
    except OverflowError as cause:
        raise InvalidArgumentError(f"a partition id is out of range: {cause}") from None
