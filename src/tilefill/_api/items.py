"""Reads the items of a batch into one table."""

import array
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._errors import at_item
from .._libraries.creation import adapter_for, with_dtype
from .._libraries.lookup import adapt, is_library_array
from .._libraries.operands import converted
from .._plan import Shape
from .._run.adapter import Adapter
from .._run.job import Placeholder
from .._values.batch import Batch, table_of, table_of_rows
from .._values.conversion import working_dtype
from .._values.memory import making_room
from .._values.reading import is_array, is_table
from .._values.views import DeviceArray, View
from . import arrow
from .converting import Asked, can_convert, check_scalable
from .item_dtypes import Arrays, is_bytes_for, result_adapter
from .rows import Rows, rows_of


class Wanted(NamedTuple):
    """What the other arguments of the call say about its items."""

    asked: Asked
    out: Adapter | None  # lists take its dtype
    rank: int | None  # for when all the items are empty


def cast_to(dtype: Any) -> Wanted:
    """For a call that has no other argument about its items."""
    return Wanted(Asked(dtype, None, None, None), None, None)


AS_THEY_ARE = cast_to(None)


class Reading(NamedTuple):
    result: Adapter
    source: Adapter  # of the elements in the table
    table: native.Items
    tracked: tuple[Any, ...] = ()  # as in a Job, like the next
    origins: NDArray[np.int64] | None = None
    element_shape: Shape = ()  # that of an item after its first axis, even if there are no items
    loose: tuple[tuple[Adapter, Any], ...] = ()  # the items, in place of `table`, if one is opaque

    def batch(self) -> Batch:
        batch = Batch.of(self.table)
        if self.element_shape and not batch.shape[0]:
            return batch._replace(shape=(0, 0, *self.element_shape))
        return batch


def read_items(items: Any, wanted: Wanted) -> Reading:
    if type(items) is list or type(items) is tuple:
        return _read_each(tuple(items), wanted)
    if (rows := rows_of(items)) is not None:
        return read_rows(rows, wanted)
    whole = _read_stacked(items, wanted) if is_library_array(items) else _read_column(items, wanted)
    return whole or _read_each(_each_item(items), wanted)


def read_rows(rows: Rows, wanted: Wanted) -> Reading:
    values, starts, ends = rows
    own, chunks = values.table()
    result = wanted.asked.result_for(own, wanted.out)
    if chunks is None:
        table = _no_table(own, len(values.element_shape) + 1)
        loose = tuple([(own, rows.row(i)) for i in range(len(starts))])
        return Reading(result, own, table, element_shape=values.element_shape, loose=loose)
    tracked = values.arrays if own.needs_gradient(values.arrays[0]) else ()
    origins = starts.astype(np.int64) if tracked else None
    table = chunks.slices(starts, ends)
    return Reading(result, own, table, tracked, origins, values.element_shape)


def _no_table(own: Adapter, rank: int = 1) -> native.Items:
    return table_of_rows(np.empty((0,) * (rank + 1), own.dtype))


def _read_column(items: Any, wanted: Wanted) -> Reading | None:
    """None for a series that Arrow cannot give: it yields good rows, to be read one by one."""
    if not arrow.is_column(items):
        return None
    if hasattr(type(items), "to_pylist") or not isinstance(items, Iterable):
        return read_rows(arrow.rows_of_column(items), wanted)
    if (result := _asked_of_lists(wanted)) and result.dtype.hasobject:  # which can hold a null
        return None
    try:
        reading = read_rows(arrow.rows_of_column(items), wanted)
    except (ImportError, TypeError):
        return None
    if not arrow.yields_lists(items):
        return reading
    # Its batch has the dtype that those lists would give.
    natural = adapter_for({"b": bool, "f": float}.get(reading.source.dtype.kind, int))
    return reading._replace(result=result or wanted.asked.result_for(natural, wanted.out))


def _asked_of_lists(wanted: Wanted) -> Adapter | None:
    """What lists are cast to, if the other arguments say so."""
    asked, out, _ = wanted
    if asked.computes or (out is None and asked.dtype is None):
        return None
    return with_dtype(out, asked.dtype) if out else adapter_for(asked.dtype)


def _read_stacked(items: Any, wanted: Wanted) -> Reading | None:
    """The rows of one array, with no object made for each."""
    try:
        own, stacked = adapt(items)
        if own.is_opaque:
            return None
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
    if is_table(items):
        raise TypeError(f"items is a {kind.__name__}, which is a table; pass one of its columns")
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
        reading = _read_lists(items, wanted)
    elif len(kinds) == 1 and (array.array in kinds or is_library_array(items[0])):
        reading = _read_matching_arrays(items, wanted)
    return reading or _read_one_by_one(items, wanted)


def _read_lists(items: tuple[Any, ...], wanted: Wanted) -> Reading | None:
    asked, out, rank = wanted
    result = _asked_of_lists(wanted)
    if not (lists := native.read_lists(items, result.dtype if result else None)):
        return None
    vector, shapes = lists
    if items and not vector.size and rank not in (None, 1):
        return None
    if asked.computes:
        vector = vector if vector.size else vector.astype(np.float32)  # `[]` is float64 by chance
        own = adapter_for(vector.dtype)
        return Reading(asked.result_for(own, out), own, native.Items.from_blocks(vector, shapes))
    if result is None:
        result = adapter_for(vector.dtype)
    elif vector.size and not _casts_as_rows_do(vector.dtype, result.dtype):
        return None
    try:
        return Reading(result, result, native.Items.from_blocks(result.cast(vector), shapes))
    except (ValueError, TypeError, OverflowError):
        if not items:
            raise
        return None  # they are read again, one by one, to name the item


def _casts_as_rows_do(read: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """In a row, text is not parsed, and a tuple of numbers may be one record."""
    return read == wanted or (read.kind != "U" and wanted.names is None)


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
    result = result_adapter(arrays, rows, asked.dtype_with(out), out)
    opaque = next((own for own, _ in arrays.values() if own.is_opaque), None)
    source = result = (
        opaque.variant(result.own_dtype) if opaque and not result.is_opaque else result
    )
    if asked.computes:
        for i, (own, x) in arrays.items():
            if 0 not in x.shape:
                at_item(i, check_scalable, own)
        result = asked.result_for(result, out)
        source = result.variant(working_dtype(result))
    if opaque is not None:
        loose = _loose_items(arrays, rows, source, rank)
        return Reading(result, source, _no_table(source), loose=loose)
    if (shared := _shared_elements(arrays, rows)) and _is_read_as_it_is(shared, result):
        source = shared
    tracked = _needing_gradients(arrays, len(items), result)
    views = _of_one_rank(_stored_items(arrays, rows, source, bool(tracked)), rank)
    # Autograd must see the items become the result in one job, so they cannot be staged.
    if any(isinstance(view, DeviceArray) for view in views) or (tracked and result.device != "cpu"):
        views = [view if isinstance(view, DeviceArray) else source.upload(view) for view in views]
    return Reading(result, source, table_of(views), tracked)


def _loose_items(
    arrays: Arrays, rows: dict[int, Any], adapter: Adapter, rank: int | None
) -> tuple[tuple[Adapter, Any], ...]:
    items = [
        arrays[i] if i in arrays else (adapter, at_item(i, _stored_row, rows[i], adapter))
        for i in range(len(arrays) + len(rows))
    ]
    outlines: Any = [Placeholder(tuple(x.shape), adapter.dtype) for _, x in items]
    ranked = zip(items, outlines, _of_one_rank(outlines.copy(), rank), strict=True)
    return tuple([item if new is old else (adapter, new) for item, old, new in ranked])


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
