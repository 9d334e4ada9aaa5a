"""Ragged, pack and unpad."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._arguments.converting import Asked
from .._arguments.public import public, public_as
from .._arguments.sizes import host_values
from .._libraries.creation import beside, model_of, moved
from .._libraries.lookup import adapt, adapt_target
from .._libraries.opaque import OpaqueAdapter
from .._values.casting import holds_numbers
from .._values.columns import has_nulls
from .arrow import rows_of_column
from .items import read_like, read_rows
from .packing import pack_items, packed
from .padding import delivered
from .readings import AS_THEY_ARE, Reading, Wanted
from .rows import Rows, Values, read_index, read_offsets


class Ragged:
    """Rows of different lengths: row i is `values[offsets[i]:offsets[i + 1]]`. No value is copied.

    `r[i]` is a row. A slice, a list of indices or a mask gives a Ragged of those rows, which shares
    these values. `pad_batch` and `pack` take it as their items.

    Args:
        values: An array of any library that is in memory, or a memory map.
        offsets: Whole numbers that never fall, with one more entry than there are rows.

    Raises:
        TypeError: `values` is no array in memory, or `offsets` are not whole.
        ValueError: An offset falls, is negative or passes the end. The message gives the row.

    >>> r = tilefill.Ragged(np.array([5, 6, 7, 8]), [0, 3, 3, 4])
    >>> r[0].tolist(), r.lengths.tolist()
    ([5, 6, 7], [3, 0, 1])
    >>> tilefill.pad_batch(r[[2, 0]]).tolist()
    [[8, 0, 0], [5, 6, 7]]
    """

    __slots__ = ("__weakref__", "_known_rows", "_made", "_offsets", "_packed")
    _known_rows: Rows | None
    _made: tuple[Any, NDArray[np.int64]] | None  # the values and host offsets of pack or unpad
    _offsets: NDArray[Any] | None  # the caller's, on the host
    _packed: tuple[bool, Any] | None  # whether it has a gradient, and the copy that is `values`

    @public
    def __init__(self, values: Any, offsets: Any) -> None:
        if has_nulls(values):
            raise ValueError("values has nulls; fill them, or pass a list column to from_arrow")
        adapter, values = adapt(values)
        if not (values if adapter.is_opaque else adapter.view(values)).shape:
            raise ValueError("values has no axis to cut into rows; pass a vector")
        offsets = read_offsets(offsets, values.shape[0])
        self._known_rows = Rows(Values(values, offsets=offsets), offsets[:-1], offsets[1:])
        self._made, self._offsets, self._packed = None, offsets, None

    @property
    def _rows(self) -> Rows:
        if self._known_rows is None:  # most who pack want only the values and the offsets
            assert self._made is not None
            values, offsets = self._made
            self._known_rows = Rows(Values(values), offsets[:-1], offsets[1:])
        return self._known_rows

    @staticmethod
    @public
    def from_arrow(column: Any) -> Ragged:
        """The rows of a list column of pyarrow, Polars, pandas or another Arrow library.

        Its chunks stay apart and its values are not copied, except bools, which Arrow keeps as
        bits, and nested lists or tensors that it stores out of order. A null row is an empty row.

        Raises:
            ImportError: pyarrow is not installed.
            TypeError: It is no column of tensors, or of lists of numbers or bools.
            ValueError: A row has a null inside it, or its inner lists differ in length from each
                other or from another row's. The message gives the row.
        """
        return _ragged(rows_of_column(column))

    def __len__(self) -> int:
        return len(self._rows.starts)

    def __iter__(self) -> Iterator[Any]:
        return map(self._rows.row, range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, index: slice | range | list[Any] | NDArray[Any]) -> Ragged: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Any: ...
    @public
    def __getitem__(self, index: Any) -> Any:
        index = index if type(index) is slice else read_index(index)
        return self._rows.row(index) if type(index) is int else _ragged(self._rows.chosen(index))

    @property
    def values(self) -> Any:
        """All the rows, one after another. If they lie scattered, this is a copy, made once."""
        return self._made[0] if self._made else self._values_of_rows()

    @public_as("Ragged.values")
    def _values_of_rows(self) -> Any:
        rows = self._rows
        has_gradient = rows.values.adapter.needs_gradient(rows.values.arrays[0])
        if self._packed is None or self._packed[0] != has_gradient:
            if (view := self._joined()) is not None:
                return view
            self._packed = has_gradient, packed(read_rows(rows, AS_THEY_ARE))
        return self._packed[1]

    @property
    def offsets(self) -> Any:
        """Where each row begins in `values`, and then the total. Like `lengths` and `positions()`,
        it is int64, in the library and on the device of the values."""
        if self._made and type(self._made[0]) is np.ndarray:
            return self._made[1].copy()
        return self._offsets_of_rows()

    @public_as("Ragged.offsets")
    def _offsets_of_rows(self) -> Any:
        return moved(self._host_offsets(), self._rows.values.adapter)

    @property
    @public
    def lengths(self) -> Any:
        return moved(self._rows.lengths(), self._rows.values.adapter)

    @public
    def positions(self) -> Any:
        """0, 1, 2 and so on within each row, for every entry of `values`."""
        read_rows(self._rows, AS_THEY_ARE)  # checks their bounds
        lengths, result = self._rows.lengths(), beside(self._rows.values.adapter, np.int64)
        steps = Values(np.arange(lengths.max(initial=0), dtype=result.dtype))
        reading = read_rows(Rows(steps, np.zeros_like(lengths), lengths), AS_THEY_ARE)
        return packed(reading._replace(result=result))

    def _joined(self) -> Any:
        if self._offsets is None:
            return self._rows.joined()
        return self._rows.values.part(int(self._offsets[0]), int(self._offsets[-1]))

    def _host_offsets(self) -> NDArray[np.int64]:
        if self._offsets is None or self._offsets[0]:
            return _cumulative(self._rows.lengths())
        return self._offsets.astype(np.int64, copy=False)

    @public
    def __reduce__(self) -> tuple[Any, ...]:
        values = self._joined()
        if values is not self._rows.values.arrays[0]:  # a view may take all its memory along
            values = packed(read_rows(self._rows, AS_THEY_ARE))
        return Ragged, (values, self._host_offsets())

    def __repr__(self) -> str:
        values = self._rows.values
        shape = ", ".join(map(str, (len(self), "*", *values.element_shape)))
        return f"<Ragged ({shape}) of {values.adapter.describe()} in {values.adapter.library}>"


def _ragged(rows: Rows | None, made: tuple[Any, NDArray[np.int64]] | None = None) -> Ragged:
    ragged = object.__new__(Ragged)
    ragged._known_rows, ragged._made = rows, made
    ragged._offsets = ragged._packed = None
    return ragged


def _cumulative(lengths: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


@public
def pack(
    items: Any,
    *,
    axis: Any = 0,
    dtype: Any = None,
    scale: Any = None,
    mean: Any = None,
    std: Any = None,
    like: Any = None,
    out: Any = None,
) -> Ragged:
    """Copies items into one array, each after the one before, with no padding, and converts them.

    The offsets of the result are the cumulative lengths that variable-length attention takes.

    Args:
        items, dtype, scale, mean, std, like: As in `pad_batch`.
        axis: The axis, or the axes, on which items may differ. They are flattened, in the order
            given, into the first axis of the values, and the other axes follow.
        out: An array of the shape and dtype of the values, to write them into.

    Raises:
        TypeError: The items mix dtypes or libraries, or one is no array or list of numbers.
        ValueError: The items are scalars, mix ranks or devices, or differ on an axis that is not
            named; `out` has the wrong shape; or a factor is wrong, as in `copy`.
        OverflowError: An element does not fit the dtype, or the result is too large.

    >>> r = tilefill.pack([[5, 6, 7], [8]])
    >>> r.values.tolist(), r.offsets.tolist(), r.positions().tolist()
    ([5, 6, 7, 8], [0, 3, 4], [0, 1, 2, 0])
    >>> r = tilefill.pack([np.ones((3, 4, 5)), np.ones((3, 2, 2))], axis=(1, 2))
    >>> r.values.shape, r.offsets.tolist()
    ((24, 3), [0, 20, 24])
    """
    asked, target = Asked(dtype, scale, mean, std), None if out is None else adapt_target(out)
    model = None if like is None else model_of(like)
    reading = read_like(items, Wanted(asked, target and target[0]), model)
    values, lengths = pack_items(reading, axis, asked, target)
    values = delivered(values, model) if target is None else target[1]
    return _ragged(None, (values, _cumulative(lengths)))


@public
def unpad(batch: Any, mask: Any) -> Ragged:
    """Copies the positions of a padded batch where the mask is not zero, as `batch[mask != 0]`.

    Args:
        batch: An array of any library, of shape (items, length, ...).
        mask: Numbers or bools of shape (items, length), of any library. It may have holes.

    Raises:
        TypeError: `batch` is no array in memory, or `mask` does not hold numbers.
        ValueError: The shape of `mask` is not that of the first two axes of `batch`.

    >>> r = tilefill.unpad([[5, 6, 7], [0, 0, 8]], [[1, 1, 1], [0, 0, 1]])
    >>> r.values.tolist(), r.offsets.tolist()
    ([5, 6, 7, 8], [0, 3, 4])
    """
    own, batch = adapt(batch)
    view, marks = batch if own.is_opaque else own.view(batch), host_values(mask)
    if marks.ndim != 2 or marks.shape != view.shape[:2]:
        raise ValueError(
            f"the mask has shape {marks.shape} but the batch has {tuple(view.shape)}; "
            "pass a mask of shape (items, length) for a batch that begins with those axes"
        )
    if not holds_numbers(marks.dtype):
        raise TypeError(f"the mask must hold numbers or bools, got {marks.dtype}; convert it")
    if isinstance(own, OpaqueAdapter):
        kept = own.variant(int, inferred=True).array(np.flatnonzero(marks))
        values = own.take(batch.reshape(marks.size, *batch.shape[2:]), kept, 0)
        return _ragged(None, (values, _cumulative(np.count_nonzero(marks, axis=1))))
    marks = marks.astype(bool)
    runs, offsets = native.runs_of(view, marks)
    reading = Reading(own, own, runs)
    if own.needs_gradient(batch):
        origins = np.flatnonzero(marks)[-runs.starts()[:, 0]]
        reading = reading._replace(tracked=(batch,), origins=origins)
    return _ragged(None, (packed(reading), offsets))


native.connect(ragged_type=Ragged, make_ragged=_ragged)
