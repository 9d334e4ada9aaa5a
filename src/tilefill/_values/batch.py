"""The items of a batch, as one table of addresses, lengths, strides and starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan import Shape
from .views import View, address_of, anchor_of


def table_of(views: Sequence[View]) -> native.Items:
    """For views of one dtype and rank, all on the host or all on one device."""
    if isinstance(views[0], np.ndarray):
        table = native.Items.from_arrays(tuple(views))
        assert table is not None
        return table
    rows = np.array([(address_of(view), *view.shape, *view.strides) for view in views], np.int64)
    return native.Items.from_table(rows, views[0].dtype, _owners(views), False)


def table_of_rows(stacked: View, lengths: Any = None) -> native.Items:
    """Each index of the first axis is an item: all that lies there, or its first `lengths`."""
    count, rank = stacked.shape[0], len(stacked.shape) - 1
    table = np.empty((count, 1 + 2 * rank), np.int64)
    table[:, 0] = address_of(stacked) + stacked.strides[0] * np.arange(count)
    table[:, 1 : 1 + rank] = stacked.shape[1:] if lengths is None else lengths
    table[:, 1 + rank :] = stacked.strides[1:]
    on_host = isinstance(stacked, np.ndarray)
    return native.Items.from_table(table, stacked.dtype, _owners([stacked]), on_host)


def _owners(views: Sequence[View]) -> list[Any]:
    """These keep the memory alive, and show the table if it moves."""
    return [*views, *[anchor_of(view) for view in views if not isinstance(view, np.ndarray)]]


def check_in_place(*operands: Any) -> None:
    """For code that is about to use these views, batches or counts, and is not a native Program.
    Raises ValueError if the memory of one has been freed or moved since it was looked at."""
    native.check_in_place(*[x.items if isinstance(x, Batch) else anchor_of(x) for x in operands])


class Batch(NamedTuple):
    """The table, described as if it were one array whose first axis counts the items."""

    items: native.Items
    shape: Shape  # with the longest length on each axis
    strides: Shape  # meaningful only after the ragged axes
    dtype: np.dtype[Any]
    ragged_axes: int  # on the axes after these, every item has the same length, stride and start

    @staticmethod
    def of(items: native.Items) -> Batch:
        longest, ragged_axes, strides = items.survey()
        return Batch(items, (len(items), *longest), (0, *strides), items.dtype, ragged_axes)

    def placed(self, starts: NDArray[np.int64]) -> Batch:
        """Index 0 of item i's slot shows the item's index `starts[i, axis]`. So a negative start
        pads in front, and a positive one cuts the item's beginning away."""
        return Batch.of(self.items.placed(starts))

    def cut(self, slot: Shape) -> Batch:
        """Of each item, just the part that lies in a slot of that shape."""
        return Batch.of(self.items.cut(slot))

    def marks(self, one: NDArray[Any], axes: Shape) -> Batch:
        """Host items of nothing but `one`, with the lengths and starts of these on `axes`."""
        return Batch.of(self.items.marks(one, axes))

    def groups(self, count: int) -> Iterator[Batch]:
        """Batches of `count` items in turn. The last may have fewer."""
        items = self.items
        table, starts = items.table(), items.starts()
        for first in range(0, len(items), count):
            some = native.Items.from_table(
                table[first : first + count], self.dtype, items, items.on_host
            )
            yield Batch.of(some.placed(starts[first : first + count]))
