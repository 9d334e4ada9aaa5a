"""Reads the items of a padded batch into one table."""

import array
import numbers
import reprlib
from typing import Any, NamedTuple

import numpy as np

from .. import _tilefill_native as native
from .._errors import ERRORS, name_operation
from .._operands import DeviceArray, View
from .base import Adapter
from .creation import adapter_for, is_torch_dtype
from .lookup import adapt, is_library_array
from .values import operand

_SEQUENCES = (list, tuple, range)
_KINDS = "bifc"  # of Python numbers: each holds those before it


class Reading(NamedTuple):
    adapter: Adapter  # of the result
    items: native.Items
    on_host: bool
    recorded: tuple[Any, ...] = ()  # the tensors, if autograd must see the call


def read_items(items: tuple[Any, ...], dtype: Any, target: Adapter | None) -> Reading:
    """`target` is the adapter of `out`, whose dtype lists take."""
    kinds = set(map(type, items))
    if range in kinds:
        return read_items(tuple(list(i) if type(i) is range else i for i in items), dtype, target)
    if kinds <= {list, tuple} and (lists := native.read_lists(items)):
        vector, lengths = lists
        adapter = _adapter_for_lists(vector.dtype, dtype, target)
        try:
            return Reading(
                adapter, native.Items.from_slices(adapter.cast(vector), lengths, True), True
            )
        except ERRORS:
            if not items:  # otherwise they are read again, one by one, to name the item
                raise
    elif len(kinds) == 1 and (array.array in kinds or is_library_array(items[0])):
        first = _at(0, lambda: adapt(items[0])[0])
        adapter = _with_dtype(first, dtype)
        if adapter.holds_same_elements(first):
            table = (
                native.Items.from_buffers(items, first.dtype)
                if array.array in kinds
                else first.read_items(items)
            )
            if table is not None:
                return Reading(adapter, table, first.device_type == "cpu")
    return _read_one_by_one(items, dtype, target)


def _at(index: int, read: Any, *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except ERRORS as error:
        name_operation(error, f"item {index}")
        raise


def _with_dtype(adapter: Adapter, dtype: Any) -> Adapter:
    if dtype is None:
        return adapter
    if adapter.library == "NumPy" and is_torch_dtype(dtype):
        return adapter_for(dtype, device="cpu")
    return adapter.variant(dtype)


def _adapter_for_lists(natural: np.dtype[Any], dtype: Any, target: Adapter | None) -> Adapter:
    if target is not None:
        return _with_dtype(target, dtype)
    return adapter_for(natural if dtype is None else dtype)


def _natural_dtype(values: Any) -> np.dtype[Any]:
    """NumPy's choice for a list of numbers, but int64 for any ints, so that huge ones raise."""
    try:
        natural = np.asarray(values)
    except ValueError:
        raise ValueError("its rows differ in length or depth; pad each row first") from None
    if natural.dtype.kind in "bi" or natural.size == 0:
        return natural.dtype if natural.size else np.dtype(bool)
    elements = np.array(values, object).reshape(-1).tolist()
    for element in elements:
        if not isinstance(element, (numbers.Number, np.bool_)) and natural.dtype.kind in "OSUT":
            raise TypeError(f"{reprlib.repr(element)} is not a number; lists must hold numbers")
    is_whole = all(isinstance(element, numbers.Integral) for element in elements)
    if is_whole and (natural.dtype.kind != "u" or _starts_with_python_int(values)):
        return np.dtype(np.int64)
    return np.dtype(np.float64) if natural.dtype.hasobject else natural.dtype


def _starts_with_python_int(values: Any) -> bool:
    return (
        _starts_with_python_int(values[0])
        if isinstance(values, _SEQUENCES)
        else isinstance(values, int)
    )


def _common_dtype(naturals: set[np.dtype[Any]]) -> np.dtype[Any]:
    common = np.result_type(*naturals)
    is_whole = all(natural.kind in "biu" for natural in naturals)
    return np.dtype(np.int64) if is_whole and common.kind == "f" else common


def _read_one_by_one(items: tuple[Any, ...], dtype: Any, target: Adapter | None) -> Reading:
    lists = {i: list(item) for i, item in enumerate(items) if isinstance(item, _SEQUENCES)}
    arrays = {i: _at(i, adapt, item) for i, item in enumerate(items) if i not in lists}
    adapter = _common_adapter(arrays, dtype) if arrays else None
    if adapter is None and (dtype is not None or target is not None):
        adapter = _adapter_for_lists(np.dtype(float), dtype, target)
    if adapter is None or adapter.dtype.kind not in "OSUT":
        naturals = {i: _at(i, _natural_dtype, values) for i, values in lists.items()}
        adapter = adapter or adapter_for(_common_dtype(set(naturals.values())))
        for i, natural in naturals.items() if arrays and dtype is None else ():
            if not adapter.quantization and _rank(natural) > _rank(adapter.element):
                raise TypeError(
                    f"item {i} holds {natural} but the arrays hold {adapter.describe()}; pass "
                    "dtype="
                )

    views: list[Any] = []
    recorded = any(own.library == "PyTorch" and own.defers(item) for own, item in arrays.values())
    if recorded:  # cast where autograd sees it
        wanted = getattr(adapter, "torch_dtype", None)
        arrays = {i: adapt(item.to(wanted)) for i, (_, item) in arrays.items()}
    for i in range(len(items)):
        own, item = arrays.get(i, (None, lists.get(i)))
        is_stored = own is not None and own.holds_same_elements(adapter)
        views.append(
            _at(i, own.view, item) if own and is_stored else _at(i, operand, item, adapter)
        )
        if len(views[i].shape) != len(views[0].shape):
            raise ValueError(
                f"item {i} has {len(views[i].shape)} axes but item 0 has {len(views[0].shape)}; "
                "give items of one rank"
            )
    tensors = (
        tuple(arrays[i][1] if i in arrays else view for i, view in enumerate(views))
        if recorded
        else ()
    )
    on_host = not any(isinstance(view, DeviceArray) for view in views)
    return Reading(adapter, _table(views, adapter, on_host), on_host, tensors)


def _rank(element: np.dtype[Any] | str) -> int:
    """Which Python numbers a dtype holds. Those that NumPy lacks are taken to be floats."""
    kind = "f" if isinstance(element, str) else element.kind.replace("u", "i")
    return _KINDS.index(kind if kind in _KINDS else "f")


def _common_adapter(arrays: dict[int, tuple[Adapter, Any]], dtype: Any) -> Adapter:
    first_index, (first, _) = next(iter(arrays.items()))
    for i, (adapter, _) in arrays.items():
        if adapter.device != first.device:
            raise ValueError(
                f"item {i} is on {adapter.device} but item {first_index} is on {first.device}; "
                "move it"
            )
        if adapter.library != first.library:
            raise TypeError(
                f"item {i} is a {adapter.library} array but item {first_index} is a "
                f"{first.library} one; convert it"
            )
        if dtype is None and not adapter.holds_same_elements(first):
            raise TypeError(
                f"item {i} holds {adapter.describe()} but item {first_index} holds "
                f"{first.describe()}; "
                "convert it or pass dtype="
            )
    return _with_dtype(first, dtype)


def _table(views: list[View], adapter: Adapter, on_host: bool) -> native.Items:
    if on_host:
        table = native.Items.from_arrays(tuple(views))
        assert table is not None
        return table
    uploaded = [view if isinstance(view, DeviceArray) else adapter.upload(view) for view in views]
    rows = np.array([(view.address, *view.shape, *view.strides) for view in uploaded], np.int64)
    return native.Items.from_device_table(rows, adapter.dtype, [view.owner for view in uploaded])
