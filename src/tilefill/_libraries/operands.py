"""Fill values and pad values of any library, as operands for a back end."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._plan.layout import MAX_AXES
from .._run.adapter import Adapter
from .._tilefill_native import is_plain
from .._values.memory import making_room
from .._values.reading import as_value
from .._values.views import View
from .lookup import adapt, is_library_array, symbol_type
from .numpy import NumpyAdapter
from .opaque import OpaqueAdapter

NUMBERS = (int, float, bool)


def operand(value: Any, adapter: Adapter) -> View:
    """`value` as the elements that `adapter` stores, on the host or on its device."""
    return adapter.cast(value) if type(value) in NUMBERS else _array_operand(value, adapter)


@making_room
def _array_operand(value: Any, adapter: Adapter) -> View:
    if isinstance(adapter, OpaqueAdapter) and is_opaque_value(value):
        return _opaque_operand(value, adapter)  # type: ignore[no-any-return]
    if not is_library_array(value):
        return adapter.cast(value)
    own, array = _without_gradient(value)
    if own.is_opaque:
        own.view(array)  # refuses most of them
        own.check_readable(array)
    if own.holds_same_elements(adapter) and own.device in ("cpu", adapter.device):
        return own.view(array)
    check_convertible(own, array, adapter)
    return adapter.cast(own.to_numpy(array))


def _without_gradient(value: Any) -> tuple[Adapter, Any]:
    own, array = adapt(value)
    if own.needs_gradient(array):
        raise ValueError(
            "no gradient flows to a fill or pad value; detach it, or use expand(value, shape)"
        )
    return own, array


def _opaque_operand(value: Any, adapter: OpaqueAdapter) -> Any:
    if isinstance(value, (tuple, list)):
        entries = [adapter.array(operand(entry, adapter)) for entry in value]
        if any(entry.shape != entries[0].shape for entry in entries):
            raise ValueError("the value's entries differ in shape; pass rows of one length")
        return adapter.stack(entries)
    own: Adapter
    if is_library_array(value):
        own, array = _without_gradient(value)
    else:
        own = numbers = adapter.variant(symbol_type(value), inferred=True)
        array = numbers.array(value)
    if own.library != adapter.library:
        raise TypeError(
            f"the value is {own.library}'s but the result is {adapter.library}'s; convert it"
        )
    adapter.cast(own.values(np.empty(0, own.dtype)))  # refuses a complex value for a real dtype
    return adapter.array(adapter.cast_array(array, own, "value"))


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    """What in `value` may be another library's."""
    if is_plain(value) or isinstance(value, np.ndarray):
        return
    if not isinstance(value, (tuple, list)):
        yield value
    elif depth == MAX_AXES:
        raise ValueError("a value contains itself, or is nested too deep; pass rows of elements")
    else:
        for entry in value:
            yield from _leaves(entry, depth + 1)


def _opaque_adapters(value: Any) -> list[OpaqueAdapter]:
    adapters = [adapt(leaf)[0] for leaf in _leaves(value) if is_library_array(leaf)]
    return [own for own in adapters if isinstance(own, OpaqueAdapter)]


def is_opaque_value(value: Any) -> bool:
    """Whether it is or holds an opaque array or a symbol, which cannot be cast on the host."""
    return bool(_opaque_adapters(value)) or any(map(symbol_type, _leaves(value)))


def natural_adapter(value: Any) -> Adapter:
    """The adapter of a value to fill with, before any cast. A dictionary or a set is one object."""
    if is_library_array(value):
        return adapt(value)[0]
    if kind := symbol_type(value):
        return NumpyAdapter(np.dtype(kind))
    if not isinstance(value, (tuple, list)) or not is_opaque_value(value):
        return NumpyAdapter(as_value(value).dtype)
    entries = map(natural_adapter, value)
    dtype = np.result_type(*[own.values(np.empty(0, own.dtype)) for own in entries])
    return next(iter(_opaque_adapters(value)), NumpyAdapter(dtype)).variant(dtype, inferred=True)


def traced_with(adapter: Adapter, values: Any) -> Adapter:
    """`adapter`, unless one of `values` is traced, so that the result must be too."""
    if is_plain(values) or adapter.is_opaque or adapter.quantization:
        return adapter
    for own in _opaque_adapters(values):
        if own.is_traced and adapter.library in (own.library, NumpyAdapter.library):
            return own.variant(adapter.dtype)
    return adapter


def check_convertible(own: Adapter, array: Any, adapter: Adapter) -> None:
    """Whether an array of other elements than `adapter` stores can be cast to those on the host."""
    own.view(array)  # refuses a lazy array, which to_numpy would compute
    if own.device_type != "cpu":
        raise ValueError(
            f"the value is {own.describe()} on {own.device} "
            f"but the result is {adapter.describe()} on {adapter.device}; "
            "convert it first, or pass a Python number"
        )
    if own.quantization and adapter.quantization:
        raise ValueError(
            f"the value is {own.describe()} but the result is {adapter.describe()}; "
            "pass value.dequantize()"
        )
