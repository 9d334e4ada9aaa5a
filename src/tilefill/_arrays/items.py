"""Reads the items of a padded batch into one table."""

import array
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _tilefill_native as native
from .._errors import at_item
from .._memory import making_room
from .._operands import DeviceArray, View
from .._reading import is_array
from .base import Adapter
from .item_dtypes import adapter_for_lists, is_bytes_for, result_adapter, with_dtype
from .lookup import adapt, is_library_array
from .values import converted


class Reading(NamedTuple):
    adapter: Adapter  # of the result
    items: native.Items
    on_host: bool
    # If autograd must see the call: each item, with its elements as the result stores them.
    recorded: tuple[tuple[Any, View], ...] = ()


def each_item(items: Any) -> tuple[Any, ...]:
    """Refuses the collections that yield something other than their rows."""
    kind = type(items)
    if kind is list or kind is tuple:
        return tuple(items)
    if hasattr(kind, "columns"):
        raise TypeError(f"items is a {kind.__name__}, which is a table; pass one of its columns")
    if hasattr(kind, "to_pylist"):
        raise TypeError(
            f"items is an Arrow {kind.__name__}, which is not supported; pass items.to_pylist()"
        )
    if isinstance(items, (str, bytes, Mapping)) or not isinstance(items, Iterable):
        if is_array(items):
            return tuple(adapt(items)[1])
        raise TypeError(f"items must be a sequence of arrays or lists, got a {kind.__name__}")
    return tuple(items)


@making_room
def read_items(
    items: tuple[Any, ...], dtype: Any, target: Adapter | None, rank: int | None = None
) -> Reading:
    """Lists take the dtype of `target`, the adapter of `out`. If all are empty, they get `rank`."""
    kinds = set(map(type, items))
    if range in kinds:
        items = tuple(list(item) if type(item) is range else item for item in items)
        kinds = kinds - {range} | {list}
    if kinds <= {list, tuple}:
        if (rank in (None, 1) or not items) and (lists := native.read_lists(items)):
            vector, lengths = lists
            adapter = adapter_for_lists(vector.dtype, dtype, target)
            try:
                table = native.Items.from_slices(adapter.cast(vector), lengths, True)
                return Reading(adapter, table, True)
            except (ValueError, TypeError, OverflowError):
                if not items:  # otherwise they are read again, one by one, to name the item
                    raise
    elif len(kinds) == 1 and (array.array in kinds or is_library_array(items[0])):
        reading = _read_alike(items, dtype, target, rank)
        if reading is not None:
            return reading
    return _read_one_by_one(items, dtype, target, rank)


def _read_alike(
    items: tuple[Any, ...], dtype: Any, target: Adapter | None, rank: int | None
) -> Reading | None:
    """Arrays of one type in one native call, if they all have the result's dtype and rank."""
    first, model = at_item(0, adapt, items[0])
    adapter = with_dtype(first, dtype)
    if not adapter.holds_same_elements(first) or rank not in (None, len(model.shape)):
        return None
    if target is not None and not target.holds_same_elements(first):
        return None  # which is no error if they are all empty
    if type(items[0]) is array.array:
        table = native.Items.from_buffers(items, first.dtype)
    else:
        table = first.read_items(items)
    return None if table is None else Reading(adapter, table, first.device_type == "cpu")


def _read_one_by_one(
    items: tuple[Any, ...], dtype: Any, target: Adapter | None, rank: int | None
) -> Reading:
    arrays = {
        i: at_item(i, _read_array, item, dtype)
        for i, item in enumerate(items)
        if is_library_array(item) or is_array(item)
    }
    # A scalar counts as a row with no axes.
    rows = {i: item for i, item in enumerate(items) if i not in arrays}
    adapter = result_adapter(arrays, rows, dtype, target)
    # An empty tensor may require a gradient in a batch that cannot carry one.
    can_record = adapter.library == "PyTorch" and not adapter.quantization
    is_recorded = can_record and any(own.defers(x) for own, x in arrays.values())
    views = _of_one_rank(
        [
            at_item(i, _stored_array, *arrays[i], adapter, is_recorded)
            if i in arrays
            else at_item(i, _stored_row, rows[i], adapter)
            for i in range(len(items))
        ],
        rank,
    )
    on_host = not any(isinstance(view, DeviceArray) for view in views)
    reading = Reading(adapter, _table(views, adapter, on_host), on_host)
    if not is_recorded:
        return reading
    given = [arrays[i][1] if i in arrays else None for i in range(len(items))]
    return reading._replace(recorded=tuple(zip(given, views, strict=True)))


def _read_array(item: Any, dtype: Any) -> tuple[Adapter, Any]:
    adapter, x = adapt(item)
    declared: Any = getattr(item, "dtype", None)
    says_objects = getattr(declared, "kind", None) == "O" and declared.type is not list
    if adapter.dtype.kind == "O" and dtype is None and not says_objects and x.size:
        raise TypeError(
            f"NumPy reads this {type(item).__name__} as objects, as it does nested or missing "
            "values; convert it, or pass dtype="
        )
    return adapter, x


def _stored_array(own: Adapter, x: Any, adapter: Adapter, is_recorded: bool) -> View:
    if own.holds_same_elements(adapter) and own.device == adapter.device:
        return own.view(x)
    if 0 in x.shape:
        return np.empty(x.shape, adapter.dtype)
    # With a gradient too, the cast and its checks are ours, so a device must be waited for.
    return adapter.cast(own.to_numpy(x)) if is_recorded else converted(own, x, adapter)


def _stored_row(row: Any, adapter: Adapter) -> View:
    if is_bytes_for(row, adapter):
        return np.frombuffer(row, np.uint8)
    return adapter.cast(list(row) if isinstance(row, tuple) else row)  # which is not one record


def _of_one_rank(views: list[View], rank: int | None) -> list[View]:
    """An empty item takes the rank of the others: `[]` is also an image with no boxes."""
    first = next((i for i, view in enumerate(views) if 0 not in view.shape), None)
    if first is not None:
        rank = len(views[first].shape)
    elif not rank:
        rank = max(len(view.shape) for view in views)
    for i, view in enumerate(views):
        if len(view.shape) == rank:
            continue
        if 0 not in view.shape or not rank:
            raise ValueError(
                f"item {i} has {len(view.shape)} axes but item {first} has {rank}; give items of "
                "one rank"
            )
        views[i] = np.empty((0,) * rank, view.dtype)
    return views


def _table(views: list[View], adapter: Adapter, on_host: bool) -> native.Items:
    if on_host:
        table = native.Items.from_arrays(tuple(views))
        assert table is not None
        return table
    uploaded = [view if isinstance(view, DeviceArray) else adapter.upload(view) for view in views]
    rows = np.array([(view.address, *view.shape, *view.strides) for view in uploaded], np.int64)
    return native.Items.from_device_table(rows, adapter.dtype, [view.owner for view in uploaded])
