"""What counts as an array, a row or one element.

np.asarray takes anything: it drops masks and units, reads a mapping as its keys, and boxes what
it does not know as one object. So nothing that a caller passes reaches it before `read` has.
"""

import enum
import operator
from collections.abc import Callable, Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan.layout import MAX_AXES
from . import columns
from .arrow import offers_arrow
from .memory import making_room

ROWS = (list, tuple, range)  # every row is one of these once it is read

_NUMPY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_SIGNS_OF_A_COLLECTION = ("__iter__", "__len__", "__cuda_array_interface__")

# Each raises if NumPy's reading of another library's array would be wrong. `lookup` adds its own.
array_checks: list[Callable[[Any], None]] = []


@making_room
def as_array(x: Any, target: np.dtype[Any] | None = None) -> NDArray[Any]:
    """An array, a row or a lone element, as a plain array. `target` is as in `read`."""
    if not native.is_plain(x):
        x = read(x, target)
        refuse_unread_collection(x)
    return np.asarray(native.steady(x))


@making_room
def as_value(x: Any) -> NDArray[Any]:
    """As `as_array`, for a value to fill with, which may be any object at all."""
    return np.asarray(read(x))


def read(x: Any, target: np.dtype[Any] | None = None) -> Any:
    """An array as a plain one, a row with its entries read, and anything else as it is.

    `target` is the dtype that the elements are to get, if that is known. Only objects can hold a
    column's nulls. Objects are also kept as they came, wherever NumPy would read them rightly.
    """
    if native.is_plain(x):
        return x if target is not None and target.hasobject else native.steady(x)
    rows = _read(x, target, 0, {})
    native.refuse_vast(rows)
    return rows


def _read(
    x: Any, target: np.dtype[Any] | None, depth: int, seen: dict[int, tuple[Any, Any]]
) -> Any:
    """`seen` has each row that was read and what it became, as a row may be there many times."""
    if isinstance(x, (range, dict, MappingProxyType)) or (depth and native.is_plain(x)):
        return x
    as_objects = target is not None and target.kind == "O"
    if is_array(x):
        if as_objects and depth and getattr(x, "ndim", None) == 0:
            return x
        _refuse_lost_meaning(x)
        column = None if isinstance(x, np.ndarray) else columns.as_numpy(x, target)
        array = _plain_array(x) if column is None else column
        if as_objects and column is None and _numpy_can_read(x):
            return x
        # Reading a later entry may run code that moves this one's memory.
        return array.copy() if depth and not isinstance(x, np.ndarray) else array
    if isinstance(x, Mapping):
        raise _unread(x)
    if id(x) in seen:
        return seen[id(x)][1]
    given = row_entries(x)
    if given is None:
        return x
    if depth == MAX_AXES:
        raise ValueError(
            f"a {type(x).__name__} contains itself, or is nested more than {MAX_AXES} deep; "
            "pass rows that end in elements"
        )
    entries = [_read(entry, target, depth + 1, seen) for entry in given]
    if as_objects and isinstance(x, ROWS) and all(map(operator.is_, entries, given)):
        return x
    seen[id(x)] = x, tuple(entries) if isinstance(x, tuple) else entries  # a tuple may be a record
    return seen[id(x)][1]


def is_array(x: Any) -> bool:
    """Whether `x` hands over its elements by a protocol. Text is an element, not an array."""
    if isinstance(x, (*ROWS, str, bytes, type)):
        return False
    return _numpy_can_read(x) or hasattr(x, "__dlpack__")


def lent_memory(x: Any) -> NDArray[Any]:
    """The memory of a host object, to write into. `__array__` will not do: it may give a copy."""
    name = type(x).__name__
    has_buffer = _has_buffer(x) and not isinstance(x, np.generic)
    if isinstance(x, type) or not (has_buffer or hasattr(x, "__dlpack__")):
        raise TypeError(f"cannot write into a {name}; pass a writable array or tensor")
    refuse_units(x)
    try:
        array = np.asarray(memoryview(x)) if has_buffer else np.from_dlpack(x)
    except (RuntimeError, BufferError) as error:
        raise TypeError(
            f"cannot reach the memory of a {name} ({error}); pass a host array"
        ) from error
    if has_buffer or array.flags.writeable or _says_read_only(x):
        return array
    # Before version 1, DLPack could not say whether memory is writable, and NumPy assumes not.
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _says_read_only(x: Any) -> bool:
    """For an object whose DLPack export NumPy took as read-only. Arrow's arrays never change."""
    try:
        return offers_arrow(x) or native.has_dlpack_version(x.__dlpack__(max_version=(1, 0)))
    except TypeError:
        return False


def row_entries(x: Any) -> list[Any] | None:
    """The entries of `x` if it is a sequence, as NumPy understands that."""
    if isinstance(x, (str, bytes, Mapping, np.dtype)) or not hasattr(x, "__getitem__"):
        return None
    try:
        len(x)  # which a sparse matrix refuses
        return listed(x)
    except (TypeError, KeyError):
        return None


def listed(entries: Any) -> list[Any]:
    """As `list`. A collection that makes its entries as it goes may claim any length."""
    if isinstance(entries, range):  # whose length may not fit in 64 bits
        native.refuse_vast(entries)
    is_stored = isinstance(entries, (list, tuple))
    if not is_stored and operator.length_hint(entries) > native.MOST_UNSTORED:
        raise ValueError(f"a {type(entries).__name__} has more than 2**27 entries; pass an array")
    return list(entries)


def refuse_unread_collection(x: Any) -> None:
    """For what `read` returned: a set, a generator or a sparse matrix is not one element."""
    is_read = isinstance(x, (np.ndarray, np.generic, *ROWS, str, bytes, enum.Enum))
    if not is_read and (offers_arrow(x) or any(hasattr(x, s) for s in _SIGNS_OF_A_COLLECTION)):
        raise _unread(x)


def refuse_units(x: Any) -> None:
    # Plain getattr would not do: xarray and netCDF4 answer it with a label from their metadata.
    is_declared = hasattr(type(x), "units") or "units" in getattr(x, "__dict__", ())
    if is_declared and getattr(x, "units", None) is not None:
        raise TypeError(
            f"a {type(x).__name__} would lose its units; convert to one unit and pass the numbers"
        )


def _unread(x: Any) -> TypeError:
    advice = "pass one of its values" if isinstance(x, Mapping) else "convert it to one"
    return TypeError(f"a {type(x).__name__} is not an array or a list; {advice}")


def _numpy_can_read(x: Any) -> bool:
    return any(hasattr(x, protocol) for protocol in _NUMPY_PROTOCOLS) or _has_buffer(x)


def _has_buffer(x: Any) -> bool:
    try:
        memoryview(x)
    except TypeError:
        return False
    return True


def _refuse_lost_meaning(x: Any) -> None:
    refuse_units(x)
    if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
        masked = isinstance(x, np.ma.MaskedArray)
        advice = "call on .data and on .mask, or on .filled()" if masked else "pass np.asarray(x)"
        raise TypeError(f"a {type(x).__name__} would lose its meaning; {advice}")


def _plain_array(x: Any) -> NDArray[Any]:
    name = type(x).__name__
    if not isinstance(x, np.ndarray):
        for wrapped in ("data", "_meta"):  # a wrapper's __array__ may drop its mask or units
            _refuse_lost_meaning(getattr(x, wrapped, None))
        for check in array_checks:
            check(x)
    try:
        array = np.asanyarray(x) if _numpy_can_read(x) else np.from_dlpack(x)
    except (RuntimeError, BufferError) as error:
        raise TypeError(
            f"NumPy cannot read a {name} ({error}); "
            "pass a plain host array, or an array of a supported library by itself"
        ) from error
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise TypeError(f"a {name} would lose its mask; fill in the masked elements first")
    return np.asarray(array)
