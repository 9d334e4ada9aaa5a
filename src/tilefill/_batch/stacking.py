"""The keys that Collate does not pad: each becomes an array if it can, and a list otherwise."""

import contextlib
from typing import Any

import numpy as np

from .._libraries.creation import beside, is_beside, model_of, moved
from .._libraries.lookup import adapt, is_library_array
from .._run.adapter import Adapter
from .._tilefill_native import array_of_rows
from .._values import arrow
from .._values.casting import holds_numbers
from .._values.columns import entries_of, is_in_arrow
from .._values.reading import ROWS, as_array, is_array
from .columns import plain_rows
from .items import read_items
from .padding import NO_PADDING, layout_of, padded
from .readings import AS_THEY_ARE
from .slots import USUAL, Slots

_NOT_NUMBERS = TypeError, ValueError, OverflowError  # as reading text, None or objects raises


def stacked(column: Any, model: Any) -> Any:
    """An array in the library of `model`, which is as a `like`, or else a list."""
    if (numbers := array_of_rows(column, None)) is not None and numbers.dtype.kind in "biufc":
        return numbers if type(model) is np.ndarray else moved(numbers, model_of(model))
    home, is_list = model_of(model), isinstance(column, ROWS)
    with contextlib.suppress(*_NOT_NUMBERS):
        if not is_list and (array := _stacked_whole(column, home)) is not None:
            return array
    entries = entries_of(column)
    with contextlib.suppress(*_NOT_NUMBERS):
        rows = entries if is_list else list(plain_rows(tuple(entries)))
        if rows and (array := _stacked_entries(rows, home)) is not None:
            return array
    return entries


def _stacked_whole(column: Any, home: Adapter) -> Any:
    """None unless the column's own type says that it holds numbers."""
    if is_library_array(column):
        own, array = adapt(column)
        if holds_numbers(own.dtype) and _stays(own, home, own.needs_gradient(array)):
            return array
        numbers = own.to_numpy(array) if holds_numbers(own.dtype) else None
    elif is_in_arrow(column):
        numbers = _arrow_numbers(column)
    else:
        numbers = as_array(column) if is_array(column) else None
    if numbers is None or not holds_numbers(numbers.dtype):
        return None
    return moved(numbers.copy(), home)  # a view would not outlive a move of the column's memory


def _arrow_numbers(column: Any) -> Any:
    try:
        column = arrow.imported(column)
    except ImportError:
        return as_array(column)
    has_numbers = arrow.number_dtype(arrow.element_type(column.type)) is not None
    return arrow.stacked(column) if has_numbers else None


def _stacked_entries(entries: list[Any], home: Adapter) -> Any:
    first = entries[0]
    if isinstance(first, (list, tuple)):
        if len(set(map(len, entries))) > 1:
            return None
    elif not isinstance(first, (int, float, complex, np.generic)):
        return _stacked_arrays(entries, home) if is_array(first) else None
    numbers = read_items([entries], AS_THEY_ARE).batch[0]
    return moved(numbers.copy(), home) if holds_numbers(numbers.dtype) else None


def _stacked_arrays(arrays: list[Any], home: Adapter) -> Any:
    reading = read_items(arrays, AS_THEY_ARE)
    if reading.loose:  # with no axis named, they must all agree
        layout = layout_of(reading, USUAL._replace(axis=()))
        return padded(reading, layout, 0, AS_THEY_ARE.asked, "C")
    own, batch = reading.result, reading.batch
    if any(map(batch.is_uneven, range(batch.ragged_axes))):
        return None
    if not _stays(own, home, bool(reading.tracked)):
        reading = reading._replace(result=beside(home, own.own_dtype))
    return padded(reading, Slots(batch, batch.shape[1:]), NO_PADDING, AS_THEY_ARE.asked, "C")


def _stays(own: Adapter, home: Adapter, has_gradient: bool) -> bool:
    """Moving an array to `home` must not drop a gradient or a scale, nor wait for a device."""
    is_there = is_beside(own, home)
    return is_there or has_gradient or own.device_type != "cpu" or own.quantization is not None
