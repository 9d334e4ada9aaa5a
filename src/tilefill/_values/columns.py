"""The columns of pyarrow, Polars and pandas, which can hold what NumPy's reading of them would
change: nulls, structs, tensors and nanoseconds. Their own library or Arrow's is asked instead."""

import numbers
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import arrow


def is_table(x: Any) -> bool:
    return hasattr(type(x), "columns")


def columns_of(table: Any) -> dict[Any, Any]:
    return {name: table[name] for name in getattr(table, "column_names", table.columns)}


def is_in_arrow(x: Any) -> bool:
    """Every series offers Arrow's interface, but only some of pandas' keep their data that way."""
    if not arrow.offers_arrow(x) or is_table(x) or isinstance(getattr(x, "dtype", 0), np.dtype):
        return False
    return hasattr(x.dtype, "pyarrow_dtype") if hasattr(x, "isna") else _kind(x) != "Object"


def has_nulls(x: Any) -> bool:
    """Whether an entry is null. Among NumPy's floats, NaN is a value."""
    if hasattr(type(x), "null_count") and not is_table(x):
        return bool(x.null_count() if callable(x.null_count) else x.null_count)
    missing = getattr(getattr(x, "dtype", None), "na_value", None)  # pandas' own dtypes have one
    is_value = missing is None or (missing is np.nan and x.dtype.kind == "f")
    return not is_value and bool(x.isna().any())


def entries_of(column: Any) -> list[Any]:
    """Python's objects, with nothing lost. A list column gives lists, and tensors are arrays."""
    kind = _kind(column) if is_in_arrow(column) else ""
    if "fixed_shape_tensor" in kind:
        column = arrow.imported(column)
        if arrow.entry_type(column.type) is None:
            raise TypeError(f"the column holds {column.type}; pass one of its fields")
        rows = arrow.joined(arrow.chunk_blocks(column)).rows()
        return [None if null else row for row, null in zip(rows, arrow.nulls(column), strict=True)]
    if re.search(r"\bns\b|\bTime\b", kind):
        return _with_nanoseconds(arrow.imported(column))
    if not kind:
        return list(column)
    is_polars = hasattr(column, "to_list") and not hasattr(column, "isna")  # which needs no pyarrow
    return column.to_list() if is_polars else arrow.imported(column).to_pylist()  # type: ignore[no-any-return]


def as_numpy(x: Any, target: np.dtype[Any] | None) -> NDArray[Any] | None:
    """A column or a table that is to become `target`. None if np.asarray(x) is right as it is."""
    if is_table(x) and arrow.offers_arrow(x):
        return _table_as_numpy(x, target)
    in_arrow = is_in_arrow(x)
    if not in_arrow and not has_nulls(x):
        return None
    if in_arrow and "fixed_shape_tensor" in _kind(x):
        return arrow.stacked(x)
    if target is not None and target.kind == "O":
        return _objects(entries_of(x)) if _is_lossy(x) else None
    if "struct" in _kind(x).lower():
        raise TypeError("a column of structs is not an array; pass one of its fields")
    array = np.asarray(x)
    if _is_lossy(x, array) and array.dtype.kind not in "mM":  # where a null is NaT
        is_text = array.dtype.kind == "O" and all(map(_is_text, _leaves(entries_of(x))))
        if target is not None or not is_text:
            raise ValueError(f"a {type(x).__name__} has a null inside it; fill or drop the nulls")
    return array


def holds_null(rows: Any) -> bool:
    """Whether nested lists, or arrays of objects, have a null at any depth."""
    return any(leaf is None for leaf in _leaves(rows))


def _kind(column: Any) -> str:
    """The name of its type. Polars cannot be asked in any way that the others share."""
    return str(getattr(column, "dtype", None) or getattr(column, "type", ""))


def _is_nested(column: Any) -> bool:
    return bool(re.search("list|array|struct", _kind(column), re.IGNORECASE))


def _is_lossy(column: Any, array: NDArray[Any] | None = None) -> bool:
    """Whether it has a null at any depth, or a struct. `array` is NumPy's reading of it."""
    if has_nulls(column) or "struct" in _kind(column).lower():
        return True
    may_hide_nulls = array is None or array.dtype.kind == "O" or (array != array).any()
    return _is_nested(column) and may_hide_nulls and holds_null(entries_of(column))


def _is_text(leaf: Any) -> bool:
    """Whether a leaf is no number. A null counts too, which pandas may give as NaN."""
    return not isinstance(leaf, (numbers.Number, np.bool)) or leaf != leaf


def _leaves(rows: Any) -> Iterator[Any]:
    for entry in rows:
        if isinstance(entry, list):
            yield from _leaves(entry)
        elif isinstance(entry, np.ndarray) and entry.dtype.kind == "O":
            yield from _leaves(entry.flat)
        else:
            yield entry


def _objects(entries: list[Any]) -> NDArray[Any]:
    return np.fromiter(entries, object, len(entries))


def _with_nanoseconds(column: Any) -> list[Any]:
    """Python's own times have only microseconds. pyarrow uses pandas' where it can."""
    entries: list[Any] = column.to_pylist()
    pa = arrow.pyarrow()
    again = pa.chunked_array([pa.array(entries, column.type)])
    if not again.equals(column) and _printed(again) != _printed(column):
        raise ValueError(
            f"Python's times cannot hold the nanoseconds of {column.type}; "
            "cast the column to microseconds or to integers"
        )
    return entries


def _printed(column: Any) -> str:
    """The whole column as text, in which a NaN in a struct equals itself."""
    return str(column.combine_chunks().to_string(window=2**30, container_window=2**30))


def _table_as_numpy(table: Any, target: np.dtype[Any] | None) -> NDArray[Any]:
    """Its library gives all the columns one dtype, which may hide a null or round an integer."""
    array = np.asarray(table)
    if array.dtype.kind not in "fcO":
        return array
    holds_objects = array.dtype.kind == "O"
    for name, column in columns_of(table).items():
        is_shared_name = is_table(column)  # pandas lets several columns have one
        own = None if is_shared_name else as_numpy(column, target if holds_objects else None)
        own = np.asarray(column) if own is None else own
        if own.dtype.kind in "iu" and not holds_objects and _rounds(own, array.real.dtype):
            raise ValueError(
                f"the table's column {name!r} would be rounded to {array.dtype}; "
                "pass it by itself, or cast it"
            )
    return array


def _rounds(integers: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((integers.astype(dtype).astype(integers.dtype) != integers).any())
