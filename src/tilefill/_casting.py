"""The one casting rule: that of ndarray.fill, with no silent wrap-around and no cut string."""

import array as standard_array
import functools
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _tilefill_native as native

_PLAIN_NUMBERS = {bool, int, float}


def cast(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A scalar or an array-like as an array of `dtype`, which may be `value` itself."""
    scalar = native.plain_scalar(value, dtype)
    if scalar is not None:
        return scalar
    try:
        return _cast(value, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        kind = next(k for k in (OverflowError, TypeError, ValueError) if isinstance(error, k))
        raise kind(
            f"cannot store {reprlib.repr(value)} as {dtype} ({error}); choose a value that fits or "
            "another dtype"
        ) from None


def _cast(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "O":
        return np.asarray(value, dtype)
    if isinstance(value, (np.ndarray, np.generic, standard_array.array, memoryview)):
        if type(value).__module__.startswith("numpy.ma"):
            raise TypeError("its mask would be lost")
        return _cast_array(np.asarray(value), dtype)
    if dtype.names is not None and isinstance(value, tuple):
        return _cast_fields(value, (), dtype)
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return _cast_sequence(value, dtype)
    if hasattr(value, "__array__"):
        return _cast_array(np.asarray(value), dtype)
    if dtype.names is not None:
        return _cast_fields([value] * len(dtype.names), (), dtype)
    if dtype.kind in "SU":
        return _cast_text(value, dtype)
    if dtype.type is np.void and isinstance(value, bytes) and len(value) > dtype.itemsize:
        raise ValueError(f"it has {len(value)} bytes")
    if dtype.kind not in "iu" and _integer_range(dtype):
        value = _in_range(int(value), dtype)
    cell = np.zeros((), dtype)
    cell.fill(value)
    return _not_overflowed(cell, value)


def _cast_sequence(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "biuf" and set(map(type, values)) <= _PLAIN_NUMBERS:
        return np.array(values, dtype)
    if len(values) == 0:
        return np.zeros(0, dtype)
    if dtype.kind in "biufc":
        # Left to itself, NumPy would take a mix of ints and floats through float64.
        natural = np.asarray(values)
        if natural.dtype.kind in "biu":
            return _cast_array(natural, dtype)
    return np.stack([_cast(value, dtype) for value in values], dtype=dtype)


def _cast_array(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype == dtype:
        return array
    if dtype.names is not None:
        fields = [array[name] for name in array.dtype.names or ()] or [array] * len(dtype.names)
        return _cast_fields(fields, array.shape, dtype)
    if array.dtype.names is not None:
        raise TypeError("it is a record")
    if array.dtype.hasobject:
        result = np.zeros(array.shape, dtype)
        for index in np.ndindex(array.shape):
            result[index] = _cast(array[index], dtype)
        return result
    if dtype.kind in "SU":
        return _cast_text(array, dtype)
    if array.dtype.kind == "c" and dtype.kind not in "cbT":
        raise TypeError("it is complex")
    if _integer_range(dtype) and array.size:
        if array.dtype.kind in "SU":
            return _cast_array(array.astype(object), dtype)
        if array.dtype.kind not in "biuf" or array.dtype.itemsize == 1:  # dates and ml_dtypes
            array = array.astype(np.int64 if array.dtype.kind in "mM" else np.float64)
        _in_range(int(array.min()), dtype)
        _in_range(int(array.max()), dtype)
    return _not_overflowed(array.astype(dtype), array)


def _not_overflowed(result: NDArray[Any], value: Any) -> NDArray[Any]:
    """The float8 types that have no infinity turn a large number into NaN, with no warning."""
    is_number = isinstance(value, (int, float)) or np.asarray(value).dtype.kind in "iuf"
    if (
        result.dtype.type.__name__.startswith("float8")
        and is_number
        and np.any(np.isnan(result) & (value == value))
    ):
        raise OverflowError("it is out of range")
    return result


def _cast_fields(values: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    names = dtype.names or ()
    if len(values) != len(names):
        raise ValueError(f"it has {len(values)} fields")
    records = np.zeros(shape, dtype)
    for name, value in zip(names, values, strict=True):
        field = _cast(value, dtype[name].base)
        if field.shape == shape:
            field = field.reshape(shape + (1,) * dtype[name].ndim)
        records[name] = field
    return records


def _cast_text(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.itemsize == 0:
        raise TypeError("that dtype has no width, as 'U8' and StringDType do")
    text = np.asarray(value, dtype.kind)
    longest = int(np.strings.str_len(text).max(initial=0))
    if longest * (4 if dtype.kind == "U" else 1) > dtype.itemsize:
        raise ValueError(f"it has {longest} characters and would be cut")
    return text.astype(dtype)


@functools.lru_cache(maxsize=64)
def _integer_range(dtype: np.dtype[Any]) -> range | None:
    # By name, since np.iinfo does not know the integers of ml_dtypes.
    match = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if not match:
        return None
    values = 2 ** int(match[2])
    return range(values) if match[1] else range(-values // 2, values // 2)


def _in_range(value: int, dtype: np.dtype[Any]) -> int:
    allowed = _integer_range(dtype)
    if allowed and value not in allowed:
        raise OverflowError(f"{value} is outside {allowed[0]} to {allowed[-1]}")
    return value
