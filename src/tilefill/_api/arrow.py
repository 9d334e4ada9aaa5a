"""Reads an Arrow list column as rows, through pyarrow, which is imported on use."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._values.reading import is_table, offers_arrow
from .rows import Rows, Values, check_bounds

Bounds = tuple[NDArray[Any], NDArray[Any]]  # where each row starts, and where it ends


def is_column(x: Any) -> bool:
    """A series with a NumPy dtype has the interface too, but its data is not in Arrow."""
    return offers_arrow(x) and not is_table(x) and not isinstance(getattr(x, "dtype", 0), np.dtype)


def yields_lists(series: Any) -> bool:
    """Whether its rows are Python lists, as in pandas, and not arrays that know their dtype."""
    return hasattr(getattr(series, "dtype", None), "pyarrow_dtype")


def innermost_dtype(column: Any) -> np.dtype[Any]:
    """That of the numbers in a column, however deep in lists they lie."""
    leaf = whole = _imported(column).type
    while hasattr(leaf, "value_type"):
        leaf = leaf.value_type
    return _dtype(leaf, whole)


def rows_of_column(given: Any) -> Rows:
    column = _imported(given)
    leaf, element_shape = _elements(column.type)
    dtype = _dtype(leaf, column.type)
    arrays, parts, row = [], [], 0
    for chunk in filter(len, column.chunks):
        values = chunk.values
        starts, ends = _bounds(chunk)
        check_bounds(starts, ends, len(values), row)
        low = int(starts.min())  # a slice of a column still has all of the column's values
        array, is_null = _as_numpy(values[low : int(ends.max())], element_shape, dtype)
        if is_null is not None:
            _refuse_nulls(is_null, (starts - low, ends - low), row)
        arrays.append(array)
        parts.append((starts, ends, low))
        row += len(chunk)

    firsts = [0, *itertools.accumulate(map(len, arrays))]
    # Side by side, so that a row chosen at random costs one cache line.
    bounds = np.empty((row, 2), np.int32 if firsts.pop() < 2**31 else np.int64)
    row = 0
    for (*own, low), first in zip(parts, firsts, strict=True):
        for side, out in zip(own, bounds[row : row + len(own[0])].T, strict=True):
            np.add(side, np.int64(first - low), out=out, casting="unsafe")
        row += len(own[0])
    return Rows(Values(*arrays or [np.empty((0, *element_shape), dtype)]), *bounds.T)


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError(f"{error}; install tilefill with its 'arrow' extra") from error
    return pyarrow


def _imported(column: Any) -> Any:
    name = type(column).__name__
    if is_table(column):
        raise TypeError(f"got a {name}, which is a table; pass one of its columns")
    if not offers_arrow(column):
        raise TypeError(
            f"a {name} has no Arrow PyCapsule interface; pass a column of pyarrow, Polars or "
            "pandas, or for a Hugging Face dataset, dataset.with_format('arrow')[name]"
        )
    pa = _pyarrow()
    if isinstance(column, pa.ChunkedArray):
        return column
    try:
        is_stream = hasattr(column, "__arrow_c_stream__")
        return pa.chunked_array(column if is_stream else [pa.array(column)])
    except pa.ArrowException as error:
        raise TypeError(f"Arrow cannot read this {name} ({error}); pass its rows") from None


def _elements(kind: Any) -> tuple[Any, tuple[int, ...]]:
    """The type of the innermost values, and the sizes of the fixed-size lists around them."""
    pa = _pyarrow()
    lists = pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType
    if not isinstance(kind, (*lists, pa.FixedSizeListType)):
        raise TypeError(f"the Arrow column holds {kind}, not lists; pass a list column")
    leaf, sizes = kind.value_type, []
    while isinstance(leaf, pa.FixedSizeListType):
        sizes.append(leaf.list_size)
        leaf = leaf.value_type
    return leaf, tuple(sizes)


def _dtype(leaf: Any, whole: Any) -> np.dtype[Any]:
    types = _pyarrow().types
    if types.is_null(leaf):  # what Arrow makes of rows that are all `[]`, as NumPy makes float64
        return np.dtype(np.float64)
    if types.is_boolean(leaf):
        return np.dtype(bool)
    if types.is_integer(leaf) or types.is_floating(leaf):
        kind = "f" if types.is_floating(leaf) else "i" if types.is_signed_integer(leaf) else "u"
        return np.dtype(f"{kind}{leaf.bit_width // 8}")
    raise TypeError(
        f"the Arrow column holds {whole}, but a row must hold numbers, bools or fixed-size lists "
        "of them; cast it, or pass column.to_pylist() to pad_batch"
    )


def _bounds(chunk: Any) -> Bounds:
    if (size := getattr(chunk.type, "list_size", None)) is not None:
        starts = size * np.arange(chunk.offset, chunk.offset + len(chunk))
        ends = starts + size
    elif hasattr(chunk, "sizes"):
        starts = chunk.offsets.to_numpy()
        ends = np.add(starts, chunk.sizes.to_numpy(), dtype=np.int64)
    else:
        offsets = chunk.offsets.to_numpy()
        starts, ends = offsets[:-1], offsets[1:]
    return starts, np.where(_nulls(chunk), starts, ends) if chunk.null_count else ends


def _nulls(array: Any) -> NDArray[np.bool]:
    return array.is_null().to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _as_numpy(
    values: Any, element_shape: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[NDArray[Any], NDArray[np.bool] | None]:
    """A read-only view, except of bools, which Arrow keeps as bits. Also, if there are any nulls,
    which entries have one at some depth."""
    count, levels = len(values), [values]
    for size in element_shape:
        values = values.values.slice(values.offset * size, len(values) * size)
        levels.append(values)
    nulls = [_nulls(level).reshape(count, -1).any(axis=1) for level in levels if level.null_count]
    if values.null_count == len(values):  # then there may be no buffer
        flat = np.zeros(len(values), dtype)
    elif dtype.kind == "b":
        skipped, bit = divmod(values.offset, 8)
        packed = np.frombuffer(values.buffers()[1], np.uint8, offset=skipped)
        flat = np.unpackbits(packed, count=bit + len(values), bitorder="little")[bit:].view(bool)
    else:
        flat = np.frombuffer(
            values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize
        )
    flat.flags.writeable = False
    return flat.reshape(count, *element_shape), np.any(nulls, axis=0) if nulls else None


def _refuse_nulls(is_null: NDArray[np.bool], bounds: Bounds, first_row: int) -> None:
    """A null that no row reaches does no harm, such as one under a null row."""
    before_start, before_end = np.searchsorted(np.flatnonzero(is_null), bounds)
    if len(rows := np.flatnonzero(before_start < before_end)):
        raise ValueError(f"row {first_row + rows[0]} has a null inside it; fill or drop the nulls")
