"""Reads the items of a batch into one table."""

import array
import numbers
from typing import Any

import numpy as np

from .. import _tilefill_native as native
from .._errors import at_item
from .._libraries.creation import adapter_for, elements_beside, is_beside, with_dtype
from .._libraries.lookup import adapt, is_library_array
from .._run.adapter import Adapter
from .._tilefill_native import Batch
from .._values import arrow
from .._values.casting import casts_as_rows_do, holds_numbers
from .._values.columns import is_in_arrow
from .._values.memory import making_room
from .arrow import UnevenColumnError, rows_of_column
from .columns import each_item, rows_of_other_elements
from .mixed_items import read_one_by_one
from .readings import Reading, Wanted, is_read_as_it_is, no_items
from .rows import Rows, rows_of

_MOST_SCALARS = 2**16  # more are surely one row, and would each be read in Python


def read_items(items: Any, wanted: Wanted) -> Reading:
    if type(items) is list or type(items) is tuple:
        return _read_each(tuple(items), wanted)
    if (rows := rows_of(items)) is not None:
        return read_rows(rows, wanted)
    if is_library_array(items) and (whole := _read_stacked(items, wanted)):
        return whole
    asked = wanted.for_lists()
    keeps_objects = asked is not None and asked.dtype.kind == "O"  # which can hold a null
    if is_in_arrow(items) and not keeps_objects and (whole := _read_arrow(items, wanted)):
        return whole
    return _read_each(each_item(items, keeps_objects), wanted)


def read_like(items: Any, wanted: Wanted, like: Adapter | None) -> Reading:
    """As `read_items`. If it can, the result is made where `like` is; if not, send it there."""
    if like is not None and wanted.out is not None and not is_beside(wanted.out, like):
        raise ValueError(
            f"like asks for {like.library} on {like.device}, but out is {wanted.out.library}'s, "
            f"on {wanted.out.device}; leave like away"
        )
    reading = read_items(items, wanted)
    if like is None or wanted.out is not None:
        return reading
    # Only lists have no dtype to keep.
    are_lists = isinstance(items, (list, tuple)) and not any(map(is_library_array, items))
    may_narrow = are_lists and wanted.asked.dtype is None
    home = elements_beside(like, reading.result, may_narrow=may_narrow)
    is_recorded = reading.loose or reading.tracked or home.is_opaque or home.is_lazy
    return reading if is_recorded or not reading.batch.on_host else reading._replace(result=home)


def read_rows(rows: Rows, wanted: Wanted) -> Reading:
    values, starts, ends = rows
    own, chunks = values.table()
    result = wanted.asked.result_for(own, wanted.out)
    if chunks is None:
        loose = tuple([(own, rows.row(i)) for i in range(len(starts))])
        shape = (0,) if loose else (0, *values.element_shape)
        return Reading(result, own, no_items(own, shape), loose=loose)
    tracked = values.arrays if own.needs_gradient(values.arrays[0]) else ()
    origins = starts.astype(np.int64) if tracked else None
    return Reading(result, own, chunks.slices(starts, ends), tracked, origins)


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
        return _read_each(rows_of_other_elements(column, bool(wanted.for_lists())), wanted)
    try:
        return read_rows(rows_of_column(column), wanted)
    except UnevenColumnError:
        elements, shapes = arrow.joined(arrow.chunk_blocks(column))
    shapes[shapes[:, 0] == 0] = 0  # as `[]` is
    own = adapter_for(elements.dtype)
    table = Batch.of_blocks(elements, shapes)
    return Reading(wanted.asked.result_for(own, wanted.out), own, table)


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
    return None if result is None else Reading(result, own, Batch.of_rows(own.view(stacked)))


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
    return Reading(result, own, no_items(own, shape), tracked, origins)


@making_room
def _read_each(items: tuple[Any, ...], wanted: Wanted) -> Reading:
    """Items of one type are read by one native call, if that can take them as they are."""
    kinds, reading = native.types_of(items), None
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
    return reading or read_one_by_one(items, wanted)


def _read_lists(items: tuple[Any, ...], wanted: Wanted) -> Reading | None:
    asked, out, rank, cutting = wanted
    result = wanted.for_lists()
    if not (lists := native.read_lists(items, result.dtype if result else None)):
        return None
    vector, shapes = lists
    if items and not vector.size and rank not in (None, 1):
        return None
    if asked.computes:
        vector = vector if vector.size else vector.astype(np.float32)  # `[]` is float64 by chance
        own = adapter_for(vector.dtype)
        return Reading(asked.result_for(own, out), own, Batch.of_blocks(vector, shapes))
    if result is None:
        result = adapter_for(vector.dtype)
    elif vector.size and not casts_as_rows_do(vector.dtype, result.dtype):
        return None
    elif vector.size and cutting and vector.dtype != result.element:
        # The job converts only what it writes.
        return Reading(result, adapter_for(vector.dtype), Batch.of_blocks(vector, shapes))
    try:
        stored = result.cast(vector)
    except (ValueError, TypeError, OverflowError):
        if not items:
            raise
        return None  # they are read again, one by one, to name the item
    uncast = (vector,) if stored is not vector and vector.size else ()
    return Reading(result, result, Batch.of_blocks(stored, shapes), uncast=uncast)


def _read_matching_arrays(items: tuple[Any, ...], wanted: Wanted) -> Reading | None:
    first, model = at_item(0, adapt, items[0])
    if plain := first.as_plain(items):
        return _read_each(plain, wanted)
    adapter = _result_if_direct(first, len(model.shape), wanted)
    if adapter is None:
        return None
    if type(items[0]) is array.array:
        table = Batch.of_buffers(items, first.dtype)
    else:
        table = first.read_items(items)
    return None if table is None else Reading(adapter, first, table)


def _result_if_direct(own: Adapter, rank: int, wanted: Wanted) -> Adapter | None:
    """The result's adapter, unless something is amiss that is no error if all items are empty."""
    asked, out, wanted_rank, _ = wanted
    result = asked.result_for(own, out)
    suits = wanted_rank in (None, rank) and (out is None or out.holds_same_elements(result))
    return result if suits and is_read_as_it_is(own, result) else None
