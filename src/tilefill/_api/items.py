"""Reads the items of a padded batch into one table."""

import array
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _tilefill_native as native
from .._errors import at_item
from .._libraries.creation import adapter_for, with_dtype
from .._libraries.lookup import adapt, is_library_array
from .._libraries.operands import converted
from .._run.adapter import Adapter
from .._values.batch import table_of_rows
from .._values.conversion import working_dtype
from .._values.memory import making_room
from .._values.reading import is_array
from .._values.views import DeviceArray, View
from .converting import Asked, can_convert, check_scalable
from .item_dtypes import Arrays, is_bytes_for, result_adapter


class Wanted(NamedTuple):
    """What the other arguments of the call say about its items."""

    asked: Asked
    out: Adapter | None  # lists take its dtype
    rank: int | None  # for when all the items are empty


class Reading(NamedTuple):
    result: Adapter
    source: Adapter  # of the elements in the table
    table: native.Items
    tracked: tuple[Any, ...] = ()  # as in a Job


def read_items(items: Any, wanted: Wanted) -> Reading:
    if type(items) is list or type(items) is tuple:
        return _read_each(tuple(items), wanted)
    stacked = _read_stacked(items, wanted) if is_library_array(items) else None
    return stacked or _read_each(_each_item(items), wanted)


def _read_stacked(items: Any, wanted: Wanted) -> Reading | None:
    """The rows of one array, with no object made for each."""
    try:
        own, stacked = adapt(items)
        view = own.view(stacked)
    except (TypeError, ValueError):
        return None  # its rows may still be good items, as those of a nested tensor are
    if len(view.shape) < 2 or 0 in view.shape or own.dtype.hasobject or own.needs_gradient(stacked):
        return None
    result = _result_if_direct(own, len(view.shape) - 1, wanted)
    return None if result is None else Reading(result, own, table_of_rows(view))


def _each_item(items: Any) -> tuple[Any, ...]:
    """Refuses the collections that yield something other than their rows."""
    kind = type(items)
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
def _read_each(items: tuple[Any, ...], wanted: Wanted) -> Reading:
    """Items of one type are read by one native call, if that can take them as they are."""
    kinds, reading = set(map(type, items)), None
    if range in kinds:
        items = tuple(list(item) if type(item) is range else item for item in items)
        kinds = kinds - {range} | {list}
    if kinds <= {list, tuple}:
        reading = _read_flat_lists(items, wanted)
    elif len(kinds) == 1 and (array.array in kinds or is_library_array(items[0])):
        reading = _read_matching_arrays(items, wanted)
    return reading or _read_one_by_one(items, wanted)


def _read_flat_lists(items: tuple[Any, ...], wanted: Wanted) -> Reading | None:
    if (items and wanted.rank not in (None, 1)) or not (lists := native.read_lists(items)):
        return None
    vector, lengths = lists
    asked, out, _ = wanted
    if asked.computes:
        vector = vector if vector.size else vector.astype(np.float32)  # `[]` is float64 by chance
        own = adapter_for(vector.dtype)
        return Reading(asked.result_for(own, out), own, native.Items.from_slices(vector, lengths))
    dtype = vector.dtype if asked.dtype is None else asked.dtype
    adapter = with_dtype(out, asked.dtype) if out else adapter_for(dtype)
    try:
        return Reading(adapter, adapter, native.Items.from_slices(adapter.cast(vector), lengths))
    except (ValueError, TypeError, OverflowError):
        if not items:
            raise
        return None  # they are read again, one by one, to name the item


def _read_matching_arrays(items: tuple[Any, ...], wanted: Wanted) -> Reading | None:
    first, model = at_item(0, adapt, items[0])
    adapter = _result_if_direct(first, len(model.shape), wanted)
    if adapter is None:
        return None
    if type(items[0]) is array.array:
        table = native.Items.from_buffers(items, first.dtype)
    else:
        table = first.read_items(items)
    return None if table is None else Reading(adapter, first, table)


def _result_if_direct(own: Adapter, rank: int, wanted: Wanted) -> Adapter | None:
    """The result's adapter, unless something is amiss that is no error if all items are empty."""
    asked, out, wanted_rank = wanted
    result = asked.result_for(own, out)
    suits = wanted_rank in (None, rank) and (out is None or out.holds_same_elements(result))
    return result if suits and _is_read_as_it_is(own, result) else None


def _is_read_as_it_is(own: Adapter, result: Adapter) -> bool:
    """Whether the job can take these elements, and convert them if need be."""
    return can_convert(own, result) or own.holds_same_elements(result)


def _read_one_by_one(items: tuple[Any, ...], wanted: Wanted) -> Reading:
    asked, out, rank = wanted
    arrays, rows = _arrays_and_rows(items, asked.dtype_with(out))
    result = source = result_adapter(arrays, rows, asked.dtype_with(out), out)
    if asked.computes:
        for i, (own, x) in arrays.items():
            if 0 not in x.shape:
                at_item(i, check_scalable, own)
        result = asked.result_for(result, out)
        source = result.variant(working_dtype(result))
    if (shared := _shared_elements(arrays, rows)) and _is_read_as_it_is(shared, result):
        source = shared
    tracked = _needing_gradients(arrays, len(items), result)
    views = _of_one_rank(_stored_items(arrays, rows, source, bool(tracked)), rank)
    # Autograd must see the items become the result in one job, so they cannot be staged.
    if any(isinstance(view, DeviceArray) for view in views) or (tracked and result.device != "cpu"):
        return Reading(result, source, _device_table(views, source), tracked)
    table = native.Items.from_arrays(tuple(views))
    assert table is not None  # they have one dtype and rank by now
    return Reading(result, source, table, tracked)


def _shared_elements(arrays: Arrays, rows: dict[int, Any]) -> Adapter | None:
    """Those of all the items that have any, if they are arrays that agree."""
    filled = [own for own, x in arrays.values() if 0 not in x.shape]
    if not filled or any(type(row) not in (list, tuple) or row for row in rows.values()):
        return None
    return filled[0] if all(map(filled[0].holds_same_elements, filled)) else None


def _arrays_and_rows(items: tuple[Any, ...], dtype: Any) -> tuple[Arrays, dict[int, Any]]:
    """A scalar counts as a row with no axes."""
    arrays = {
        i: at_item(i, _read_array, item, dtype)
        for i, item in enumerate(items)
        if is_library_array(item) or is_array(item)
    }
    return arrays, {i: item for i, item in enumerate(items) if i not in arrays}


def _needing_gradients(arrays: Arrays, count: int, result: Adapter) -> tuple[Any, ...]:
    """The result's library decides: an empty item of another one may ask for a gradient too."""
    needing = {i: x for i, (_, x) in arrays.items() if result.needs_gradient(x)}
    return tuple(map(needing.get, range(count))) if needing else ()


def _stored_items(
    arrays: Arrays, rows: dict[int, Any], adapter: Adapter, is_tracked: bool
) -> list[View]:
    return [
        at_item(i, _stored_array, *arrays[i], adapter, is_tracked)
        if i in arrays
        else at_item(i, _stored_row, rows[i], adapter)
        for i in range(len(arrays) + len(rows))
    ]


def _read_array(item: Any, dtype: Any) -> tuple[Adapter, Any]:
    adapter, x = adapt(item)
    declared: Any = getattr(item, "dtype", None)
    says_objects = getattr(declared, "kind", None) == "O" and declared.type is not list
    if adapter.dtype.kind == "O" and dtype is None and not says_objects and x.size:
        raise TypeError(
            f"NumPy reads this {type(item).__name__} as objects, "
            "as it does nested or missing values; convert it, or pass dtype="
        )
    return adapter, x


def _stored_array(own: Adapter, x: Any, adapter: Adapter, is_tracked: bool) -> View:
    if own.holds_same_elements(adapter) and own.device == adapter.device:
        return own.view(x)
    if 0 in x.shape:
        return np.empty(x.shape, adapter.dtype)
    # `converted` refuses to wait for a device. With a gradient we do, to keep the casting rule.
    return adapter.cast(own.to_numpy(x)) if is_tracked else converted(own, x, adapter)


def _stored_row(row: Any, adapter: Adapter) -> View:
    if is_bytes_for(row, adapter):
        return np.frombuffer(row, np.uint8)
    return adapter.cast(list(row) if isinstance(row, tuple) else row)  # a tuple is a row here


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
            problem = f"item {i} has {len(view.shape)} axes but item {first} has {rank}"
            raise ValueError(f"{problem}; give items of one rank")
        views[i] = np.empty((0,) * rank, view.dtype)
    return views


def _device_table(views: list[View], adapter: Adapter) -> native.Items:
    uploaded = [view if isinstance(view, DeviceArray) else adapter.upload(view) for view in views]
    rows = np.array([(view.address, *view.shape, *view.strides) for view in uploaded], np.int64)
    return native.Items.from_table(rows, adapter.dtype, [view.owner for view in uploaded], False)
