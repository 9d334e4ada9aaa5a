"""The items of a batch from a collection other than a list, such as a column."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._libraries.lookup import adapt, is_library_array
from .._tilefill_native import is_plain, read_lists, types_of
from .._values import arrow
from .._values.columns import entries_of, holds_null, is_in_arrow, is_table
from .._values.reading import ROWS, is_array, listed


def each_item(items: Any, keeps_objects: bool) -> tuple[Any, ...]:
    """Refuses the collections that yield something other than their rows."""
    kind = type(items)
    if is_table(items):
        raise TypeError(f"items is a {kind.__name__}, which is a table; pass one of its columns")
    if keeps_objects and is_in_arrow(items):
        return _with_null_rows(entries_of(items), items, keeps_objects)
    if isinstance(items, (str, bytes, Mapping)) or not isinstance(items, Iterable):
        if not is_array(items):
            raise TypeError(f"items must be a sequence of arrays or lists, got a {kind.__name__}")
        items = adapt(items)[1]
    if not isinstance(items, Sized) or not _may_hold_nulls(items):
        return tuple(listed(items))
    rows = _with_null_rows(listed(items), items, keeps_objects)
    return rows if keeps_objects else plain_rows(rows)


def _may_hold_nulls(column: Any) -> bool:
    """An array of numbers does not. Nor does a table of objects, whose None is an element."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype):
        return dtype.kind == "O" and len(column.shape) == 1
    return not is_library_array(column)


def _with_null_rows(entries: list[Any], column: Any, keeps_objects: bool) -> tuple[Any, ...]:
    """Among rows, a null is an empty one."""
    if hasattr(column, "isna"):
        are_null = np.asarray(column.isna()).tolist()
    else:
        are_null = [entry is None for entry in entries]
    if not any(are_null):
        return tuple(entries)
    others = [entry for entry, is_null in zip(entries, are_null, strict=True) if not is_null]
    if not all(isinstance(entry, ROWS) or getattr(entry, "shape", ()) for entry in others):
        if keeps_objects:
            return tuple(entries)
        raise ValueError(f"row {are_null.index(True)} is null; fill or drop the nulls")
    return tuple([[] if is_null else x for x, is_null in zip(entries, are_null, strict=True)])


def plain_rows(rows: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuses a null inside a row. Arrays of arrays, as pandas keeps nested lists, become one."""
    if types_of(rows) <= {list, tuple} and read_lists(rows):
        return rows  # which are numbers alone
    return tuple([_plain_row(row, i) for i, row in enumerate(rows)])


def _plain_row(row: Any, index: int) -> Any:
    holds_objects = type(row) is np.ndarray and row.dtype.kind == "O" and row.ndim == 1
    if (holds_objects or (type(row) is list and is_plain(row))) and holds_null(row):
        raise arrow.null_inside(index)
    if not (holds_objects and len(row) and all(type(entry) is np.ndarray for entry in row)):
        return row
    entries: list[NDArray[Any]] = [_plain_row(entry, index) for entry in row]
    if len({entry.shape for entry in entries}) > 1:
        raise arrow.uneven_inside(index)
    return np.stack(entries) if len({entry.dtype for entry in entries}) == 1 else entries


def rows_of_other_elements(column: Any, has_dtype: bool) -> tuple[Any, ...]:
    """The rows of an Arrow list column of text, dates or the like."""
    blocks = arrow.joined(arrow.chunk_blocks(column))
    if blocks.elements.dtype.kind != "O":
        return tuple(blocks.rows())
    if not has_dtype and set(map(type, blocks.elements)) == {str}:
        return tuple(blocks._replace(elements=blocks.elements.astype(str)).rows())
    return tuple([row.tolist() for row in blocks.rows()])
