"""Rows that lie in larger arrays, and the ways to choose some. Nothing here copies a value."""

from __future__ import annotations

import bisect
import itertools
import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.sizes import host_values
from .._libraries.lookup import adapt, ragged_parts
from .._libraries.numpy import NumpyAdapter
from .._plan import Shape
from .._run.adapter import Adapter
from .._tilefill_native import Batch, is_plain, pin


class Values:
    """One array of any library, or the chunks of a column, as if joined along their first axis."""

    __slots__ = ("_firsts", "_pin", "arrays", "whole")

    def __init__(self, *arrays: Any, offsets: NDArray[Any] | None = None) -> None:
        """`offsets` are a caller's, which the rows keep views of, and so must not be resized."""
        self.arrays, self._pin = arrays, None if offsets is None else pin(offsets)
        # What to cut rows from. A column's chunks are many and never move, so their table is made
        # once. A single array is opened for each batch, since its owner may resize it.
        self.whole, self._firsts = arrays[0], [0]
        if len(arrays) > 1:
            self.whole = Batch.of_views(arrays).packed()
            self._firsts += itertools.accumulate([len(array) for array in arrays[:-1]])

    @property
    def adapter(self) -> Adapter:
        return adapt(self.arrays[0])[0]

    @property
    def element_shape(self) -> Shape:
        return tuple(self.arrays[0].shape)[1:]

    def table(self) -> tuple[Adapter, Batch | None]:
        """The adapter, and the arrays as packed items unless they are opaque."""
        adapter, first = adapt(self.arrays[0])
        if isinstance(self.whole, Batch):
            return adapter, self.whole
        return adapter, None if adapter.is_opaque else Batch.of_views((adapter.view(first),))

    def part(self, start: int, end: int) -> Any:
        """A view, or None unless one array has all of it."""
        chunk = bisect.bisect_right(self._firsts, start) - 1
        array, first = self.arrays[chunk], self._firsts[chunk]
        if not first <= start <= end <= first + array.shape[0]:
            return None
        is_whole = end - start == array.shape[0]
        return array if is_whole else self.adapter.part(array, start - first, end - first)


class Rows(NamedTuple):
    """The bounds may be views of a caller's offsets, so whatever reads values checks them again."""

    values: Values
    starts: NDArray[np.integer[Any]]
    ends: NDArray[np.integer[Any]]

    def lengths(self) -> NDArray[np.int64]:
        return np.subtract(self.ends, self.starts, dtype=np.int64, casting="unsafe")  # type: ignore[no-any-return]

    def row(self, index: int) -> Any:
        if not -len(self.starts) <= index < len(self.starts):
            raise self._no_row(index)
        start, end = int(self.starts[index]), int(self.ends[index])
        row = self.values.part(start, end)
        if row is None:
            raise ValueError(
                f"row {index} now goes from {start} to {end}, which is not within the values; "
                "make a new Ragged after changing its offsets or values"
            )
        return row

    def chosen(self, index: slice | NDArray[Any]) -> Rows:
        try:
            return Rows(self.values, self.starts[index], self.ends[index])
        except IndexError:
            raise self._wrong_rows(np.asarray(index)) from None

    def _wrong_rows(self, index: NDArray[Any]) -> IndexError:
        count = len(self.starts)
        if index.dtype.kind == "b":
            problem = f"a mask of {len(index)} entries cannot choose among {count} rows"
            return IndexError(f"Ragged: {problem}; give it an entry for each row")
        return self._no_row(index[(index < -count) | (index >= count)][0])

    def _no_row(self, index: int) -> IndexError:
        return IndexError(f"Ragged: there is no row {index}, as there are {len(self.starts)} rows")

    def joined(self) -> Any:
        """A view of all the rows, or None unless they follow one another in one array."""
        if not len(self.starts):
            return self.values.part(0, 0)
        if (self.starts[1:] != self.ends[:-1]).any():
            return None
        return self.values.part(int(self.starts[0]), int(self.ends[-1]))


def rows_of(items: Any) -> Rows | None:
    """The rows of a Ragged, or of a library's own ragged array."""
    if type(rows := getattr(items, "_rows", None)) is Rows:
        return rows
    if (parts := ragged_parts(items)) is None:
        return None
    values, starts, ends = parts
    rows = Rows(Values(values), host_values(starts).copy(), host_values(ends).copy())
    check_bounds(rows.starts, rows.ends, values.shape[0])
    return rows


def read_offsets(given: Any, length: int) -> NDArray[np.integer[Any]]:
    """Checked offsets into `length` values. All but NumPy's are copied, as memory can move."""
    adapter, array = adapt(given)
    offsets = adapter.to_numpy(array)
    offsets = offsets if isinstance(adapter, NumpyAdapter) else offsets.copy()
    if offsets.ndim != 1 or not offsets.size:
        raise ValueError(
            f"offsets have shape {offsets.shape}; "
            "pass a vector with one entry more than there are rows, such as [0, 3, 5]"
        )
    if offsets.dtype.kind not in "iu":
        raise TypeError(
            f"offsets must be whole numbers of 64 bits at most, got {reprlib.repr(given)}"
        )
    starts, ends = (offsets[:-1], offsets[1:]) if len(offsets) > 1 else (offsets, offsets)
    check_bounds(starts, ends, length)
    return offsets


def check_bounds(starts: NDArray[Any], ends: NDArray[Any], length: int, first_row: int = 0) -> None:
    is_wrong = ends < starts
    is_wrong |= starts < 0
    is_wrong |= ends > length
    if not is_wrong.any():
        return
    row = int(is_wrong.argmax())
    start, end = int(starts[row]), int(ends[row])
    problem = "falls" if end < start else "is negative" if start < 0 else "passes the end"
    raise ValueError(
        f"row {first_row + row} goes from {start} to {end}, so an offset {problem}; "
        f"offsets must rise or stay, from 0 to at most {length}, the length of the values"
    )


def read_index(given: Any) -> int | NDArray[Any]:
    """One row's index, a vector of them, or a mask."""
    if type(given) is int:
        return given
    index = np.asarray(given) if is_plain(given) else host_values(given)
    if index.shape == (0,):
        return index if index.dtype.kind == "b" else np.zeros(0, np.int64)  # `[]` is a float
    kinds = "iub" if index.ndim else "iu"
    if index.ndim > 1 or index.dtype.kind not in kinds or isinstance(given, tuple):
        raise TypeError(
            f"cannot choose rows by {reprlib.repr(given)}; "
            "pass a whole number, a slice, or a list or vector of whole numbers or of bools"
        )
    if index.ndim == 0:
        return int(index)
    if index.dtype.kind == "u" and (last := int(index.max())) >= 2**63:
        return last  # which is no row, though NumPy would take it for a negative index
    return index
