"""Takes a pandas frame apart into Arrow columns, and puts exactly that frame together again.

NumPy columns travel as their bits and categoricals as their codes, so nothing is inferred on the way back.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# A NumPy array, or a pyarrow array or chunked array.
Column = Any

MASKED_ARRAYS = (pd.arrays.BooleanArray, pd.arrays.FloatingArray, pd.arrays.IntegerArray)
ARROW_DTYPES = (pd.ArrowDtype, pd.DatetimeTZDtype, pd.IntervalDtype, pd.PeriodDtype, pd.StringDtype)
# pandas warns that a frame of 100 separate arrays is fragmented, so a wider frame than this is consolidated.
MOST_SEPARATE_COLUMNS = 48


def why_not_arrow(frame: Any) -> str | None:
    """Why Arrow cannot hold a frame of these types exactly, if it cannot."""
    if type(frame) is not pd.DataFrame:
        return f"it is a {type(frame).__module__}.{type(frame).__name__}, not a plain pandas frame"
    places = [f"column {name!r}" for name in frame.columns] + ["the index"] * frame.index.nlevels
    for place, dtype in zip(places, dtypes_of(frame), strict=True):
        if not _fits_arrow(dtype):
            return f"{place} has the dtype {dtype}, which Arrow cannot hold exactly"
    return None


def dtypes_of(frame: pd.DataFrame) -> list[Any]:
    """The dtypes of its columns, and then of its index's levels."""
    index = frame.index
    return [*frame.dtypes, *(index.dtypes if isinstance(index, pd.MultiIndex) else [index.dtype])]


def _fits_arrow(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return bool(dtype.kind in "biufmM" and dtype.itemsize <= 8 and dtype.isnative)
    return type(dtype) in (*ARROW_DTYPES, pd.CategoricalDtype) or dtype.construct_array_type() in MASKED_ARRAYS


def kind_of(dtype: Any) -> tuple[type, Any]:
    """A key for comparing dtypes, under which all categoricals are equal."""
    return type(dtype), None if isinstance(dtype, pd.CategoricalDtype) else dtype


class Layout:
    """The labels and types of a frame. Frames that differ only in their categories have equal layouts."""

    def __init__(self, columns: pd.Index, index: pd.Index, dtypes: Sequence[Any], types: Sequence[pa.DataType]) -> None:
        self.columns, self.index_names = columns, tuple(index.names)
        self.multi_index = isinstance(index, pd.MultiIndex)
        self.kinds, self.types = tuple(map(kind_of, dtypes)), tuple(types)
        self._labels = tuple(columns.tolist()), tuple(columns.names), self.index_names, self.multi_index

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return False
        return (self._labels, self.kinds, self.types) == (other._labels, other.kinds, other.types)

    def __hash__(self) -> int:
        return hash(self._labels)

    @functools.cached_property
    def numpy_types(self) -> list[np.dtype | None]:
        """For each column, the NumPy type in which `build` takes it, or `None` if `build` takes it as Arrow."""
        takes_numpy = (dtype is None or isinstance(dtype, np.dtype) for _, dtype in self.kinds)
        pairs = zip(self.types, takes_numpy, strict=True)
        return [np.dtype(each.to_pandas_dtype()) if numpy else None for each, numpy in pairs]

    def build(self, columns: Sequence[Column]) -> pd.DataFrame:
        """Makes a frame of columns followed by index levels. Categoricals must be `pd.Categorical` already."""
        arrays = [_to_pandas(column, dtype) for column, (_, dtype) in zip(columns, self.kinds, strict=True)]
        width = len(self.columns)
        if self.multi_index:
            index = pd.MultiIndex.from_arrays(arrays[width:], names=self.index_names)
        else:
            index = pd.Index(arrays[width], name=self.index_names[0], copy=False)
        frame = pd.DataFrame(dict(enumerate(arrays[:width])), index=index, copy=width > MOST_SEPARATE_COLUMNS)
        frame.columns = self.columns.view()
        return frame


def take_apart(frame: pd.DataFrame, without: str | None) -> tuple[Layout, list[Column], dict[int, Any]] | None:
    """A frame's layout, its columns and index levels in Arrow, and the dtypes of the categorical ones by position.

    The column named `without` is left out. Returns `None` if Arrow cannot hold it exactly.
    """
    if type(frame) is not pd.DataFrame:
        return None
    kept = [(place, series) for place, (name, series) in enumerate(frame.items()) if name != without or not without]
    parts = [series for _, series in kept] + [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
    dtypes = [part.dtype for part in parts]
    if not all(map(_fits_arrow, dtypes)):
        return None
    try:
        columns = list(map(_to_arrow, parts))
    except (UnicodeError, TypeError, pa.ArrowException):
        return None
    labels = frame.columns.take([place for place, _ in kept]) if without else frame.columns
    categories = {place: dtype for place, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    return Layout(labels, frame.index, dtypes, [column.type for column in columns]), columns, categories


def _to_arrow(part: pd.Series | pd.Index) -> Column:
    dtype = part.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return pa.array(part.array.codes.astype(np.int32))
    if not isinstance(dtype, np.dtype):
        return pa.array(part.array)
    # 32- and 64-bit floats stay floats, since the codec packs those with few decimals. All else travels as integers.
    is_wide_float = dtype.kind == "f" and dtype.itemsize >= 4
    return pa.array(part.to_numpy().view(dtype if is_wide_float else f"i{dtype.itemsize}"))


def _to_pandas(column: Column, dtype: Any) -> Any:
    if dtype is None:
        return column
    if isinstance(dtype, np.dtype):
        return column.view(dtype)
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(column)
    if dtype.construct_array_type() is pd.arrays.FloatingArray:
        # pandas' own conversion would turn each NaN into a missing value.
        return pd.arrays.FloatingArray(column.to_numpy().copy(), column.is_null().to_numpy().copy())
    array = dtype.__from_arrow__(column)
    # These would be read-only views of Arrow's memory.
    return array.copy() if isinstance(dtype, pd.DatetimeTZDtype) else array


def same_categories(one: pd.CategoricalDtype, other: pd.CategoricalDtype) -> bool:
    """Whether their codes mean the same. `==` disregards the order of unordered categories."""
    return one is other or bool(one.ordered == other.ordered and one.categories.identical(other.categories))


def join_categoricals(pieces: Iterable[tuple[np.ndarray, pd.CategoricalDtype]]) -> pd.Categorical:
    """Joins runs of codes as Dask joins partitions: with the union of their categories, in order of appearance."""
    from dask.dataframe.dispatch import union_categoricals

    parts = [pd.Categorical.from_codes(codes, dtype=dtype, validate=False) for codes, dtype in pieces]
    return parts[0] if len(parts) == 1 else union_categoricals(parts)
