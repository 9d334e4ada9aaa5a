"""Reads the items of a batch into one table."""

import array
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._errors import at_item
from .._libraries.creation import adapter_for, with_dtype
from .._libraries.lookup import adapt, is_library_array
from .._libraries.operands import check_convertible
from .._plan import Plan, Shape
from .._plan.maps import Box
from .._run.adapter import Adapter
from .._run.job import Placeholder
from .._values import arrow
from .._values.batch import Batch, table_of, table_of_rows
from .._values.casting import casts_as_rows_do, holds_numbers
from .._values.columns import is_in_arrow
from .._values.conversion import working_dtype
from .._values.lists import cast_parts, shape_of
from .._values.memory import making_room
from .._values.reading import as_array, is_array, read
from .._values.views import DeviceArray, View
from .arrow import UnevenColumnError, rows_of_column
from .columns import each_item, rows_of_other_elements
from .converting import Asked, can_convert, check_scalable
from .item_dtypes import Arrays, is_bytes_for, result_adapter
from .rows import Rows, rows_of
from .slots import Placing

Kept = dict[int, list[Box]]  # by the item's index
_MOST_SCALARS = 2**16  # more are surely one row, and would each be read in Python


class Wanted(NamedTuple):
    """What the other arguments of the call say about its items."""

    asked: Asked
    out: Adapter | None = None  # lists take its dtype
    rank: int | None = None  # for when all the items are empty
    cutting: Placing | None = None  # if it may cut items, so that not every element must fit


def cast_to(dtype: Any) -> Wanted:
    """For a call that has no other argument about its items."""
    return Wanted(Asked(dtype, None, None, None))


AS_THEY_ARE = cast_to(None)


class Reading(NamedTuple):
    result: Adapter
    source: Adapter  # of the elements in the table
    table: native.Items
    tracked: tuple[Any, ...] = ()  # as in a Job, like the next
    origins: NDArray[np.int64] | None = None
    empty_shape: Shape = ()  # that of an item, for when there are none
    loose: tuple[tuple[Adapter, Any], ...] = ()  # the items, in place of `table`, if one is opaque
    uncast: tuple[Any, ...] = ()  # arrays or rows with the elements that were cast to `source`

    def batch(self) -> Batch:
        batch = Batch.of(self.table)
        if self.empty_shape and not batch.shape[0]:
            return batch._replace(shape=(0, *self.empty_shape))
        return batch


def read_items(items: Any, wanted: Wanted) -> Reading:
    if type(items) is list or type(items) is tuple:
        return _read_each(tuple(items), wanted)
    if (rows := rows_of(items)) is not None:
        return read_rows(rows, wanted)
    if is_library_array(items) and (whole := _read_stacked(items, wanted)):
        return whole
    asked = _asked_of_lists(wanted)
    keeps_objects = asked is not None and asked.dtype.kind == "O"  # which can hold a null
    if is_in_arrow(items) and not keeps_objects and (whole := _read_arrow(items, wanted)):
        return whole
    return _read_each(each_item(items, keeps_objects), wanted)


def read_rows(rows: Rows, wanted: Wanted) -> Reading:
    values, starts, ends = rows
    own, chunks = values.table()
    result, empty_shape = wanted.asked.result_for(own, wanted.out), (0, *values.element_shape)
    if chunks is None:
        loose = tuple([(own, rows.row(i)) for i in range(len(starts))])
        table = _no_table(own, len(empty_shape))
        return Reading(result, own, table, empty_shape=empty_shape, loose=loose)
    tracked = values.arrays if own.needs_gradient(values.arrays[0]) else ()
    origins = starts.astype(np.int64) if tracked else None
    return Reading(result, own, chunks.slices(starts, ends), tracked, origins, empty_shape)


def _no_table(own: Adapter, rank: int = 1) -> native.Items:
    return table_of_rows(np.empty((0,) * (rank + 1), own.dtype))


def _read_arrow(given: Any, wanted: Wanted) -> Reading | None:
    """None for a series that pyarrow cannot give, but that yields good rows by itself."""
    try:
        column = arrow.imported(given)
    except (ImportError, TypeError):
        if not hasattr(given, "to_list"):
            raise
        return None
    if arrow.entry_type(column.type) is None:
        return read_items(arrow.stacked(column), wanted)
    if arrow.number_dtype(arrow.element_type(column.type)) is None:
        return _read_each(rows_of_other_elements(column, bool(_asked_of_lists(wanted))), wanted)
    try:
        return read_rows(rows_of_column(column), wanted)
    except UnevenColumnError:
        elements, shapes = arrow.joined(arrow.chunk_blocks(column))
    shapes[shapes[:, 0] == 0] = 0  # as `[]` is
    own = adapter_for(elements.dtype)
    table = native.Items.from_blocks(elements, shapes)
    return Reading(wanted.asked.result_for(own, wanted.out), own, table)


def _asked_of_lists(wanted: Wanted) -> Adapter | None:
    """What lists are cast to, if the other arguments say so."""
    asked, out = wanted.asked, wanted.out
    if asked.computes or (out is None and asked.dtype is None):
        return None
    return with_dtype(out, asked.dtype) if out else adapter_for(asked.dtype)


def _read_stacked(items: Any, wanted: Wanted) -> Reading | None:
    """The rows of one array, with no object made for each."""
    try:
        own, stacked = adapt(items)
    except TypeError:
        return None  # its rows may still be good items, as those of a nested tensor are
    shape = tuple(stacked.shape)
    if len(shape) == 1 and not own.dtype.hasobject:
        _refuse_flat(shape[0])
    if shape and not own.is_lazy and shape[0] == 0:
        return _read_no_rows(own, stacked, wanted)
    if own.is_opaque or own.is_lazy or own.dtype.hasobject or own.needs_gradient(stacked):
        return None
    if not shape or 0 in shape or (len(shape) == 1 and not holds_numbers(own.dtype)):
        return None
    result = _result_if_direct(own, len(shape) - 1, wanted)
    return None if result is None else Reading(result, own, table_of_rows(own.view(stacked)))


def _refuse_flat(count: int) -> None:
    if count > _MOST_SCALARS:
        raise ValueError(
            f"items is a flat vector of {count} entries, and a batch takes {_MOST_SCALARS} scalars "
            "at most; pass [items] for one row, or Ragged(items, offsets) for several"
        )


def _read_no_rows(own: Adapter, stacked: Any, wanted: Wanted) -> Reading:
    """The array still gives the library and an item's shape, and unless `out` does, the dtype."""
    asked, shape = wanted.asked, tuple(stacked.shape)[1:] or (0,)
    result = asked.result_for(own, wanted.out)
    if wanted.out is not None and not asked.computes:
        own = result = with_dtype(wanted.out, asked.dtype)
    tracked = (stacked,) if result.needs_gradient(stacked) and not result.is_opaque else ()
    origins = np.zeros(0, np.int64) if tracked else None
    return Reading(result, own, _no_table(own, len(shape)), tracked, origins, shape)


@making_room
def _read_each(items: tuple[Any, ...], wanted: Wanted) -> Reading:
    """Items of one type are read by one native call, if that can take them as they are."""
    kinds, reading = set(map(type, items)), None
    if range in kinds:
        native.refuse_vast(items)
        items = tuple(list(item) if type(item) is range else item for item in items)
        kinds = kinds - {range} | {list}
    if kinds <= {list, tuple}:
        reading = _read_lists(items, wanted)
    elif len(kinds) == 1 and (array.array in kinds or is_library_array(items[0])):
        reading = _read_matching_arrays(items, wanted)
    elif all(issubclass(kind, (numbers.Number, np.bool)) for kind in kinds):
        _refuse_flat(len(items))
    return reading or _read_one_by_one(items, wanted)


def _read_lists(items: tuple[Any, ...], wanted: Wanted) -> Reading | None:
    asked, out, rank, cutting = wanted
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
    elif vector.size and not casts_as_rows_do(vector.dtype, result.dtype):
        return None
    elif vector.size and cutting and vector.dtype != result.element:
        # The job converts only what it writes.
        return Reading(result, adapter_for(vector.dtype), native.Items.from_blocks(vector, shapes))
    try:
        stored = result.cast(vector)
    except (ValueError, TypeError, OverflowError):
        if not items:
            raise
        return None  # they are read again, one by one, to name the item
    uncast = (vector,) if stored is not vector and vector.size else ()
    return Reading(result, result, native.Items.from_blocks(stored, shapes), uncast=uncast)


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
    asked, out, wanted_rank, _ = wanted
    result = asked.result_for(own, out)
    suits = wanted_rank in (None, rank) and (out is None or out.holds_same_elements(result))
    return result if suits and _is_read_as_it_is(own, result) else None


def _is_read_as_it_is(own: Adapter, result: Adapter) -> bool:
    """Whether the job can take these elements, and convert them if need be."""
    return can_convert(own, result) or own.holds_same_elements(result)


def _read_one_by_one(items: tuple[Any, ...], wanted: Wanted) -> Reading:
    asked, out, rank, cutting = wanted
    native.refuse_vast(items)
    arrays, rows = _arrays_and_rows(items, asked.dtype_with(out), _asked_of_lists(wanted))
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
        kept = _kept_parts(arrays, rows, source, cutting if rows else None)
        loose = _loose_items(arrays, rows, source, rank, kept)
        return Reading(result, source, _no_table(source), loose=loose, uncast=items)
    if (shared := _shared_elements(arrays, rows)) and _is_read_as_it_is(shared, result):
        source, cutting = shared, None
    tracked = _needing_gradients(arrays, len(items), result)
    kept = _kept_parts(arrays, rows, source, cutting)
    views = _of_one_rank(_stored_items(arrays, rows, source, bool(tracked), kept), rank)
    # Autograd must see the items become the result in one job, so they cannot be staged.
    if any(isinstance(view, DeviceArray) for view in views) or (tracked and result.device != "cpu"):
        views = [view if isinstance(view, DeviceArray) else source.upload(view) for view in views]
    return Reading(
        result, source, table_of(views), tracked, uncast=() if source is shared else items
    )


def _kept_parts(
    arrays: Arrays, rows: dict[int, Any], adapter: Adapter, cutting: Placing | None
) -> Kept:
    """For each item that will be cut, the part that is left, if any."""
    if cutting is None:
        return {}
    shapes = [
        tuple(arrays[i][1].shape) if i in arrays else at_item(i, _row_shape, rows[i], adapter)
        for i in range(len(arrays) + len(rows))
    ]
    outlines: Any = [Placeholder(shape, adapter.dtype) for shape in shapes]
    shapes = [outline.shape for outline in _of_one_rank(outlines, cutting.rank())]
    if not all(type(length) is int for shape in shapes for length in shape) or not any(
        map(all, shapes)
    ):
        return {}
    plans = [Plan("Pad", axes) for axes in cutting.axes_for(shapes)[1]]
    return {i: plan.boxes() for i, plan in enumerate(plans) if plan.crops and all(shapes[i])}


def _row_shape(row: Any, adapter: Adapter) -> Shape:
    if is_bytes_for(row, adapter):
        return (len(row),)
    rows = read(list(row) if isinstance(row, tuple) else row, adapter.dtype)
    return (
        np.shape(adapter.cast(rows)) if adapter.dtype.kind == "O" else shape_of(rows, adapter.dtype)
    )


def _loose_items(
    arrays: Arrays, rows: dict[int, Any], adapter: Adapter, rank: int | None, kept: Kept
) -> tuple[tuple[Adapter, Any], ...]:
    items = [
        arrays[i]
        if i in arrays
        else (adapter, at_item(i, _stored_row, rows[i], adapter, kept.get(i)))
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


def _arrays_and_rows(
    items: tuple[Any, ...], dtype: Any, asked: Adapter | None
) -> tuple[Arrays, dict[int, Any]]:
    """A scalar counts as a row with no axes."""
    target = np.dtype(float) if asked is None else asked.dtype  # unless asked, nothing holds a null
    arrays = {
        i: at_item(i, _read_array, item, dtype, target)
        for i, item in enumerate(items)
        if is_library_array(item) or is_array(item)
    }
    return arrays, {i: item for i, item in enumerate(items) if i not in arrays}


def _needing_gradients(arrays: Arrays, count: int, result: Adapter) -> tuple[Any, ...]:
    """The result's library decides: an empty item of another one may ask for a gradient too."""
    needing = {i: x for i, (_, x) in arrays.items() if result.needs_gradient(x)}
    return tuple(map(needing.get, range(count))) if needing else ()


def _stored_items(
    arrays: Arrays, rows: dict[int, Any], adapter: Adapter, is_tracked: bool, kept: Kept
) -> list[View]:
    return [
        at_item(i, _stored_array, *arrays[i], adapter, is_tracked, kept.get(i))
        if i in arrays
        else at_item(i, _stored_row, rows[i], adapter, kept.get(i))
        for i in range(len(arrays) + len(rows))
    ]


def _read_array(item: Any, dtype: Any, target: np.dtype[Any]) -> tuple[Adapter, Any]:
    adapter, x = adapt(item if is_library_array(item) else as_array(item, target))
    declared: Any = getattr(item, "dtype", None)
    says_objects = getattr(declared, "kind", None) == "O" and declared.type is not list
    if adapter.dtype.kind == "O" and dtype is None and not says_objects and x.size:
        raise TypeError(
            f"NumPy reads this {type(item).__name__} as objects, "
            "as it does nested or missing values; convert it, or pass dtype="
        )
    return adapter, x


def _stored_array(
    own: Adapter, x: Any, adapter: Adapter, is_tracked: bool, kept: list[Box] | None
) -> View:
    if own.holds_same_elements(adapter) and own.device == adapter.device:
        return own.view(x)
    if 0 in x.shape:
        return np.empty(x.shape, adapter.dtype)
    if not is_tracked:  # with a gradient we do wait for a device, to keep the casting rule
        check_convertible(own, x, adapter)
    return _cast(own.to_numpy(x), adapter, kept)


def _stored_row(row: Any, adapter: Adapter, kept: list[Box] | None) -> View:
    if is_bytes_for(row, adapter):
        return np.frombuffer(row, np.uint8)
    return _cast(list(row) if isinstance(row, tuple) else row, adapter, kept)  # a tuple is a row


def _cast(item: Any, adapter: Adapter, kept: list[Box] | None) -> NDArray[Any]:
    if kept is None or adapter.dtype.kind == "O":
        return adapter.cast(item)
    return cast_parts(read(item, adapter.dtype), kept, adapter.cast, adapter.dtype)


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
