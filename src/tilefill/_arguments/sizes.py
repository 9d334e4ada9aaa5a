"""Sizes, axes, widths, counts and flags as users bring them, made into plain values."""

import math
import operator
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._libraries.lookup import adapt, is_library_array, symbol_type
from .._libraries.operands import is_opaque_value
from .._plan import Shape
from .._plan.layout import MAX_AXES, Layout, memory_order
from .._plan.rules import PAD_MODES, Widths, normalize_axis
from .._run.adapter import Adapter
from .._tilefill_native import Counts
from .._values.casting import cast
from .._values.counts import DeviceCounts
from .._values.memory import making_room
from .._values.reading import ROWS, as_array, is_array, refuse_units, row_entries

MOST_NUMBERS = 2 * MAX_AXES  # a pair of widths for each axis
_OTHER_NAMES = {"replicate": "edge", "circular": "wrap"}


def _is_opaque(value: Any) -> bool:
    is_foreign = not isinstance(value, np.ndarray) and is_library_array(value)
    return is_foreign and adapt(value)[0].is_opaque


def integer(value: Any, name: str) -> int:
    if type(value) is int or symbol_type(value) is int:
        return value  # type: ignore[no-any-return]
    number = host_values(value) if _is_opaque(value) else value
    try:
        return operator.index(number)
    except TypeError:
        given = f"{reprlib.repr(value)} ({type(value).__name__})"
        raise TypeError(f"{name} must be whole numbers, got {given}; convert with int()") from None


def flag(value: Any, name: str) -> bool:
    """Refuses all but a truth value, since bool() would take a misplaced side or size as True."""
    if type(value) is bool:
        return value
    if unwrapped(value, name) not in (None, False, True):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return bool(value)


def refuse_many(values: Any, name: str) -> None:
    """An image in place of its shape is refused before its elements are looked at."""
    shape = getattr(values, "shape", None)
    if not isinstance(shape, tuple):
        shape = (operator.length_hint(values),)
    if math.prod([length or 1 for length in shape]) > MOST_NUMBERS:
        raise (TypeError if len(shape) > 1 else ValueError)(
            f"got a {type(values).__name__} of shape {tuple(shape)} as {name}, "
            f"but arrays have {MAX_AXES} axes at most; "
            "pass its shape, or check the order of the arguments"
        )


def unwrapped(value: Any, name: str) -> Any:
    """A few numbers in an array of any library as Python's own, and any other row as a list."""
    if isinstance(value, int) or (isinstance(value, (tuple, list)) and len(value) <= MOST_NUMBERS):
        return value
    if symbol_type(value):
        return value
    refuse_many(value, name)
    if _is_opaque(value):
        return host_values(value).tolist()
    if not hasattr(value, "shape"):  # an array's entries keep their units, and are refused later
        refuse_units(value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if is_array(value):
        return unwrapped(as_array(value), name)
    entries = row_entries(value)
    return value if entries is None else entries


def integers(values: Any, name: str) -> Shape:
    """One integer or a sequence of them."""
    if type(values) is tuple and len(values) <= MOST_NUMBERS:
        for value in values:
            if type(value) is not int:
                break
        else:
            return values
    values = unwrapped(values, name)
    if isinstance(values, (tuple, list)):
        return tuple([integer(value, name) for value in values])
    return (integer(values, name),)


def _pair(widths: Any) -> tuple[int, int]:
    pair = integers(widths, "pad widths")
    if len(pair) not in (1, 2):
        raise ValueError(
            f"pad widths come as (before, after), got {pair}; "
            "for several axes write ((before, after), (before, after), ...)"
        )
    return pair[0], pair[-1]


def pad_widths(widths: Any, rank: int) -> Widths:
    """Every form of np.pad's pad_width, as one pair or one for each axis."""
    if type(widths) is int:
        return ((widths, widths),)
    if type(widths) is tuple and widths:  # already clean, as most are
        pairs = widths if type(widths[0]) is tuple else (widths,)
        for pair in pairs:
            if not (
                type(pair) is tuple and len(pair) == 2 and type(pair[0]) is type(pair[1]) is int
            ):
                break
        else:
            return pairs
    if isinstance(widths, dict):
        by_axis = {normalize_axis(integer(i, "axes"), rank): _pair(w) for i, w in widths.items()}
        return tuple([by_axis.get(axis, (0, 0)) for axis in range(rank)])
    widths = unwrapped(widths, "pad widths")
    if not isinstance(widths, (tuple, list)):
        return (_pair(widths),)
    rows = [unwrapped(row, "pad widths") for row in widths]
    nested = [isinstance(row, (tuple, list)) for row in rows]
    if all(nested):
        return tuple([_pair(row) for row in rows])
    if any(nested):
        raise ValueError(
            f"pad widths mix numbers and pairs in {reprlib.repr(rows)}; give a pair for each axis"
        )
    return (_pair(rows),)


def check_pad_mode(mode: Any) -> None:
    if isinstance(mode, str) and mode in _OTHER_NAMES:
        raise ValueError(
            f"mode {mode!r} is called {_OTHER_NAMES[mode]!r} here; use that name, "
            "and give the widths as (before, after) pairs from the first axis on"
        )
    if not isinstance(mode, str) or mode not in PAD_MODES:
        raise ValueError(
            f"mode {reprlib.repr(mode)} is not supported; "
            f"use one of {', '.join(PAD_MODES)}, or np.pad for modes that compute values"
        )


def axis_order(order: Any, result: Adapter, rank: int, model: Layout | None = None) -> Shape | None:
    """A job's order. "K" follows `model`."""
    if not isinstance(order, str) or order not in ("C", "F", "K"):
        raise ValueError(f"order must be 'C', 'F' or 'K', got {reprlib.repr(order)}")
    if order == "C" or not result.has_strides:
        return None
    natural = tuple(range(rank))
    if order == "F":
        axes = natural[::-1]
    elif model is None:
        raise ValueError(
            "order='K' needs an array to follow; pass 'C' or 'F', or use a _like function"
        )
    else:
        axes = memory_order(model.shape, model.strides)
    return None if axes == natural else axes


def host_values(array: Any) -> NDArray[Any]:
    """An array of any library. This waits for a device, and computes a lazy array."""
    adapter, array = adapt(array)
    return adapter.to_numpy(array)


@making_room
def read_counts(repeats: Any) -> int | Counts:
    """One count, or one for each index."""
    if isinstance(repeats, (int, float, np.generic)) or symbol_type(repeats):
        return integer(repeats, "repeats")
    if isinstance(repeats, ROWS) and is_opaque_value(repeats):
        repeats = [operator.index(integer(count, "repeats")) for count in repeats]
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
    return Counts(counts)


def counts_beside(x: Any, repeats: Any) -> DeviceCounts | None:
    """Good counts that are on the device of `x`. `read_counts` says what is wrong with others."""
    if isinstance(repeats, np.ndarray) or not (is_library_array(repeats) and is_library_array(x)):
        return None
    (adapter, _), (own, counts) = adapt(x), adapt(repeats)
    if (
        own.device_type not in ("cuda", "sycl")
        or own.device != adapter.device
        or own.is_opaque
        or adapter.is_opaque
    ):
        return None
    are_whole = own.element is own.dtype and own.dtype.kind in "iu" and not own.quantization
    if not are_whole or len(counts.shape) != 1 or counts.shape[0] < 2:
        return None
    with own.making_tables():
        counts = counts if own.dtype == np.int64 else own.astype(counts, "int64")
        ends = counts.cumsum(0)
        if int((counts | ends).min()) < 0:  # the first sum that overflows is negative too
            return None
        total = int(ends[-1])
    view: Any = adapt(ends)[0].view(ends)
    return DeviceCounts(view, total)
