"""Fill values, pad values and counts of any library, as operands for a back end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._arguments import integer
from .._casting import cast
from .._memory import making_room
from .._operands import View
from .._reading import ROWS
from .._tracing import never_traced
from .base import Adapter
from .lookup import adapt, is_library_array

NUMBERS = (int, float, bool)


@making_room
def operand(value: Any, adapter: Adapter) -> View:
    """`value` as the elements that `adapter` stores, on the host or on its device."""
    if type(value) in NUMBERS or not is_library_array(value):
        return adapter.cast(value)
    own, array = adapt(value)
    if own.library == "PyTorch" and own.defers(array):
        raise ValueError(
            "no gradient flows to a fill or pad value; pass value.detach(), or use expand(value, "
            "shape)"
        )
    if own.holds_same_elements(adapter) and (
        own.device_type == "cpu" or own.device == adapter.device
    ):
        return own.view(array)
    return converted(own, array, adapter)


def converted(own: Adapter, array: Any, adapter: Adapter) -> NDArray[Any]:
    """An array of other elements than `adapter` stores, cast to those."""
    own.view(array)  # refuses a lazy array, which to_numpy would compute
    if own.device_type != "cpu":
        raise ValueError(
            f"the value is {own.describe()} on {own.device} but the result is {adapter.describe()} "
            f"on {adapter.device}; convert it first, or pass a Python number"
        )
    if own.quantization and adapter.quantization:
        raise ValueError(
            f"the value is {own.describe()} but the result is {adapter.describe()}; pass "
            "value.dequantize()"
        )
    return adapter.cast(own.to_numpy(array))


def _lists(value: Any, depth: int = 2) -> Any:
    """The two levels of constant_values as lists, since a tuple could be taken for a record."""
    if not depth or not isinstance(value, (tuple, list)):
        return value
    return [_lists(entry, depth - 1) for entry in value]


def side_values(values: Any, adapter: Adapter, rank: int) -> View:
    """np.pad's constant_values, as an array that broadcasts to (rank, 2)."""
    table = operand(_lists(values), adapter)
    shape = table.shape
    if (
        len(shape) > 2
        or shape[-1:] not in ((), (1,), (2,))
        or shape[:-1] not in ((), (1,), (rank,))
    ):
        raise ValueError(
            f"constant_values of shape {shape} is neither a scalar, a (before, after) pair nor a "
            "pair "
            f"for each of {rank} axes; for a colour, pass value= instead"
        )
    if isinstance(table, np.ndarray):
        return table if table.flags.c_contiguous else table.copy()
    if min(table.strides, default=0) < 0:
        raise ValueError("constant_values on a device cannot be a reversed view; pass a copy")
    return table


@never_traced
def host_values(array: Any) -> NDArray[Any]:
    """An array of any library. This waits for a device, and computes a lazy array."""
    adapter, array = adapt(array)
    return adapter.to_numpy(array)


@making_room
def read_counts(repeats: Any) -> int | native.Counts:
    """One count, or one for each index."""
    if isinstance(repeats, (int, float, np.generic)):
        return integer(repeats, "repeats")
    counts = host_values(repeats)
    is_row = not is_library_array(repeats) and counts.ndim == 1
    if is_row and counts.dtype.kind not in "biu":  # huge, fractional or none at all
        entries = repeats if isinstance(repeats, ROWS) else counts.tolist()
        counts = cast([integer(count, "repeats") for count in entries], np.dtype(np.int64))
    if counts.dtype.kind not in "biu":
        raise TypeError(
            f"repeats must be whole numbers, got {counts.dtype}; convert them to an integer dtype"
        )
    if counts.ndim > 1:
        raise ValueError(f"repeats must be a number or 1-D, got shape {counts.shape}; flatten it")
    if counts.size == 1:
        return int(counts.item())
    if not np.can_cast(counts.dtype, np.int64):
        counts = cast(counts, np.dtype(np.int64))
    return native.Counts(np.require(counts, np.int64, ("C", "A")))
