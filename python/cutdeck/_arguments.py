"""Turns arguments into what the extension module takes."""

import operator
import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
Arrangement = tuple[int, int, list[tuple[str, bool, bool]], bool]

BATCH_ROWS = 65536


def whole(name: str, value: int, least: int = 0, bits: int = 32) -> int:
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
    columns = [by] if isinstance(by, str) else list(by)
    if not all(isinstance(column, str) for column in columns):
        raise InvalidArgumentError(f"`by` takes the names of columns, not {by!r}")
    if partitioning not in PARTITIONINGS:
        raise InvalidArgumentError(f"partitioning must be one of {PARTITIONINGS}, not {partitioning!r}")
    if not columns and (sort or partitioning in ("hash", "range")):
        raise InvalidArgumentError(f"`by` must name a column to {'sort' if sort else 'partition'} by")
    if columns and not sort and partitioning not in ("hash", "range"):
        raise InvalidArgumentError(f"nothing would use `by`: partitioning is {partitioning!r}, and there is no sort")

    def for_each_column(name: str, flags: bool | Sequence[bool], default: bool) -> list[bool]:
        each = [bool(flag) for flag in flags] if isinstance(flags, Iterable) else [bool(flags)] * len(columns)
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
    if directory is not None and "," in os.fspath(directory):
        raise InvalidOptionError(f"the directory {os.fspath(directory)!r} has a comma, which would make it two")
    for key, value in (("spark.cutdeck.memory.budget", memory), ("spark.local.dir", directory)):
        if value is not None:
            if key in pairs:
                raise InvalidOptionError(f"option {key} was also given as an argument")
            pairs[key] = value
    return [(key, str(value)) for key, value in pairs.items()]


def capsules(rows: Any) -> Iterator[object]:
    """A capsule for each stream in `rows`, and a pair of them for each lone batch."""
    for item in rows if isinstance(rows, Iterable) and not _is_arrow(rows) else [rows]:
        if not _is_arrow(item):
            raise TypeError(
                "expected an Arrow stream or batch, such as a table of pyarrow, pandas, Polars or DuckDB, "
                f"or an iterable of them, not {type(item).__name__}"
            )
        yield item.__arrow_c_stream__() if hasattr(item, "__arrow_c_stream__") else item.__arrow_c_array__()


def _is_arrow(item: object) -> bool:
    return hasattr(item, "__arrow_c_stream__") or hasattr(item, "__arrow_c_array__")


def partition_ids(ids: Any) -> bytes:
    """As 32-bit numbers in the machine's byte order."""
    if str(getattr(ids, "dtype", None)) == "uint32" and hasattr(ids, "tobytes"):
        return bytes(ids.tobytes())
    try:
        return array("I", ids.tolist() if hasattr(ids, "tolist") else list(ids)).tobytes()
    except OverflowError as cause:
        raise InvalidArgumentError(f"a partition id is out of range: {cause}") from None
