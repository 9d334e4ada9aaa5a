"""Reads items that no one native call can: they differ in kind, or need a cast or a gradient."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._arguments.converting import check_scalable
from .._errors import at_item
from .._libraries.lookup import adapt, is_library_array
from .._libraries.operands import check_convertible
from .._plan import Plan, Shape
from .._plan.maps import Box
from .._run.adapter import Adapter
from .._run.job import Placeholder
from .._tilefill_native import Batch
from .._values.conversion import working_dtype
from .._values.lists import cast_parts, shape_of
from .._values.reading import as_array, is_array, read
from .._values.views import DeviceArray, View
from .item_dtypes import Arrays, is_bytes_for, result_adapter
from .readings import Reading, Wanted, is_read_as_it_is, no_items
from .slots import Placing

Kept = dict[int, list[Box]]  # by the item's index


def read_one_by_one(items: tuple[Any, ...], wanted: Wanted) -> Reading:
    asked, out, rank, cutting = wanted
    native.refuse_vast(items)
    arrays, rows = _arrays_and_rows(items, asked.dtype_with(out), wanted.for_lists())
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
        return Reading(result, source, no_items(source), loose=loose, uncast=items)
    if (shared := _shared_elements(arrays, rows)) and is_read_as_it_is(shared, result):
        source, cutting = shared, None
    tracked = _needing_gradients(arrays, len(items), result)
    kept = _kept_parts(arrays, rows, source, cutting)
    views = _of_one_rank(_stored_items(arrays, rows, source, bool(tracked), kept), rank)
    # Autograd must see the items become the result in one job, so they cannot be staged.
    if any(isinstance(view, DeviceArray) for view in views) or (tracked and result.device != "cpu"):
        views = [view if isinstance(view, DeviceArray) else source.upload(view) for view in views]
    batch = Batch.of_views(tuple(views))
    return Reading(result, source, batch, tracked, uncast=() if source is shared else items)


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
    """The adapter of the items that have elements, if they are all arrays that agree."""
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
        view = own.view(x)  # two libraries may store the same elements in different dtypes
        return view if own.dtype == adapter.dtype else np.asarray(view).view(adapter.dtype)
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
