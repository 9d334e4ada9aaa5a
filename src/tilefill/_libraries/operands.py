"""Fill values and pad values of any library, as operands for a back end."""

from typing import Any

from numpy.typing import NDArray

from .._run.adapter import Adapter
from .._values.memory import making_room
from .._values.views import View
from .lookup import adapt, is_library_array

NUMBERS = (int, float, bool)


def operand(value: Any, adapter: Adapter) -> View:
    """`value` as the elements that `adapter` stores, on the host or on its device."""
    return adapter.cast(value) if type(value) in NUMBERS else _array_operand(value, adapter)


@making_room
def _array_operand(value: Any, adapter: Adapter) -> View:
    if not is_library_array(value):
        return adapter.cast(value)
    own, array = adapt(value)
    if own.needs_gradient(array):
        raise ValueError(
            "no gradient flows to a fill or pad value; detach it, or use expand(value, shape)"
        )
    if own.holds_same_elements(adapter) and own.device in ("cpu", adapter.device):
        return own.view(array)
    return converted(own, array, adapter)


def converted(own: Adapter, array: Any, adapter: Adapter) -> NDArray[Any]:
    """An array of other elements than `adapter` stores, cast to those."""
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
    return adapter.cast(own.to_numpy(array))
