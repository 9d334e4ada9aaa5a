"""Reads an Arrow list column as rows, with no Python for each."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._values import arrow
from .._values.columns import is_table
from .rows import Rows, Values, check_bounds

Bounds = tuple[NDArray[Any], NDArray[Any]]  # where each row starts, and where it ends
Chunk = tuple[NDArray[Any], Bounds, int]  # values, their rows, and the bound at which values begin


class UnevenColumnError(ValueError):
    """Each row is an array, but they differ after their first axis. Only a batch can take them."""


def rows_of_column(given: Any) -> Rows:
    name = type(given).__name__
    if is_table(given):
        raise TypeError(f"got a {name}, which is a table; pass one of its columns")
    if not arrow.offers_arrow(given):
        raise TypeError(
            f"a {name} has no Arrow PyCapsule interface; pass a column of pyarrow, Polars or "
            "pandas, or for a Hugging Face dataset, dataset.with_format('arrow')[name]"
        )
    column = arrow.imported(given)
    if (entry := arrow.entry_type(column.type)) is None:
        raise TypeError(f"the Arrow column holds {column.type}, not lists; pass a list column")
    if arrow.number_dtype(arrow.element_type(entry)) is None:
        raise TypeError(
            f"the Arrow column holds {column.type}, but a row must hold numbers or bools; "
            "cast it, or pass it to pad_batch"
        )
    is_nested = arrow.is_tensor(column.type) or arrow.entry_type(entry) is not None
    return _joined(_nested_chunks(column) if is_nested else _flat_chunks(column))


def _joined(chunks: list[Chunk]) -> Rows:
    chunks = [chunk for chunk in chunks if len(chunk[1][0])] or chunks[:1]
    firsts = [0, *itertools.accumulate([len(values) for values, _, _ in chunks])]
    count = sum([len(starts) for _, (starts, _), _ in chunks])
    # Side by side, so that a row chosen at random costs one cache line.
    bounds, row = np.empty((count, 2), np.int32 if firsts.pop() < 2**31 else np.int64), 0
    for (_, own, low), first in zip(chunks, firsts, strict=True):
        for side, out in zip(own, bounds[row : row + len(own[0])].T, strict=True):
            np.add(side, np.int64(first - low), out=out, casting="unsafe")
        row += len(own[0])
    return Rows(Values(*[values for values, _, _ in chunks]), *bounds.T)


def _flat_chunks(column: Any) -> list[Chunk]:
    """Rows of numbers are found in place, in whatever order they lie."""
    chunks, row = [], 0
    for chunk in column.chunks:
        chunk = getattr(chunk, "storage", chunk)
        starts, ends = _bounds(chunk)
        check_bounds(starts, ends, len(chunk.values), row)
        high = int(ends.max(initial=0))
        low = int(starts.min(initial=high))  # a slice of a column still has all of its values
        values = chunk.values[low:high]
        if values.null_count:
            _refuse_nulls(arrow.nulls(values), (starts - low, ends - low), row)
        chunks.append((arrow.as_vector(values), (starts, ends), low))
        row += len(chunk)
    return chunks


def _bounds(chunk: Any) -> Bounds:
    if not len(chunk):  # which may have no offsets at all
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if (size := getattr(chunk.type, "list_size", None)) is not None:
        starts = size * np.arange(chunk.offset, chunk.offset + len(chunk))
        ends = starts + size
    elif hasattr(chunk, "sizes"):
        starts = chunk.offsets.to_numpy()
        ends = np.add(starts, chunk.sizes.to_numpy(), dtype=np.int64)
    else:
        offsets = chunk.offsets.to_numpy()
        starts, ends = offsets[:-1], offsets[1:]
    return starts, np.where(arrow.nulls(chunk), starts, ends) if chunk.null_count else ends


def _refuse_nulls(is_null: NDArray[np.bool], bounds: Bounds, first_row: int) -> None:
    """A null that no row reaches does no harm, such as one under a null row."""
    before_start, before_end = np.searchsorted(np.flatnonzero(is_null), bounds)
    if len(rows := np.flatnonzero(before_start < before_end)):
        raise arrow.null_inside(first_row + rows[0])


def _nested_chunks(column: Any) -> list[Chunk]:
    blocks = arrow.chunk_blocks(column)
    element_shape = _element_shape(np.concatenate([shapes for _, shapes in blocks]), column.type)
    chunks: list[Chunk] = []
    for elements, shapes in blocks:
        lengths = shapes[:, 0]
        values = elements.reshape(int(lengths.sum()), *element_shape)
        values.flags.writeable = False
        ends = lengths.cumsum()
        chunks.append((values, (ends - lengths, ends), 0))
    return chunks


def _element_shape(shapes: arrow.Lengths, kind: Any) -> list[int]:
    """The shape that every row has after its first axis. An empty row suits any."""
    if not len(filled := np.flatnonzero(shapes[:, 0])):
        return arrow.fixed_sizes(kind)[1:]
    first = filled[0]
    if (differs := (shapes[filled, 1:] != shapes[first, 1:]).any(axis=1)).any():
        row = filled[differs.argmax()]
        raise UnevenColumnError(
            f"row {row} has shape {tuple(shapes[row].tolist())} but row {first} has "
            f"{tuple(shapes[first].tolist())}, and only the first axis may differ; "
            "pass the column to pad_batch"
        )
    return shapes[first, 1:].tolist()  # type: ignore[no-any-return]
