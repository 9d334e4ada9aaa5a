"""The one casting rule: that of ndarray.fill, with no silent wrap-around and no cut string."""

import datetime
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .ranges import check_integers, check_stored, integer_range, report_overflow
from .reading import ROWS, read

_PLAIN_NUMBERS = {bool, int, float}
_TIMES = (datetime.datetime, datetime.timedelta)


def cast(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A scalar or an array-like as an array of `dtype`, which may be `value` itself."""
    scalar = native.plain_scalar(value, dtype)
    if scalar is not None:
        return scalar
    try:
        if dtype.shape:
            raise TypeError("that dtype has axes of its own")
        return _cast(read(value, dtype), dtype)
    except RecursionError:
        raise ValueError("the value is an array that contains itself; pass its elements") from None
    except (ValueError, TypeError, OverflowError) as error:
        kind = next(k for k in (OverflowError, TypeError, ValueError) if isinstance(error, k))
        raise kind(
            f"cannot store {reprlib.repr(value)} as {dtype} ({error}); "
            "choose a value that fits or another dtype"
        ) from None


def _cast(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Casts a value that has been through `read`."""
    if dtype.kind == "O":
        return np.asarray(value, dtype)
    if isinstance(value, (np.ndarray, np.generic)):
        return _cast_array(np.asarray(value), dtype)
    if dtype.names is not None and isinstance(value, tuple):
        return _cast_fields(value, (), dtype)
    if isinstance(value, ROWS):
        return _cast_sequence(value, dtype)
    if dtype.names is not None:
        return _cast_fields([value] * len(dtype.names), (), dtype)
    if dtype.kind in "SU":
        return _cast_text(value, dtype)
    if dtype.kind == "T" and type(value) is str:
        return np.array(value, dtype)
    if dtype.kind in "mM" and isinstance(value, _TIMES) and hasattr(value, "to_numpy"):
        return _cast(value.to_numpy(), dtype)  # pandas has nanoseconds, which NumPy would drop
    if dtype.type is np.void and isinstance(value, bytes) and len(value) > dtype.itemsize:
        raise ValueError(f"it has {len(value)} bytes")
    if dtype.kind not in "iu" and (allowed := integer_range(dtype)):
        value = int(value)
        check_integers([value], allowed)
    cell = np.zeros((), dtype)
    cell.fill(value)
    check_stored(value, cell)
    return cell


def _cast_sequence(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Each element is cast once. The dtype that NumPy would infer for a mix may not hold them."""
    kinds = set(map(type, values))
    if dtype.kind in "biufc" and dtype.isbuiltin != 2 and kinds <= _PLAIN_NUMBERS:
        return np.array(values, dtype)
    if len(values) == 0:
        return np.zeros(0, dtype)
    rows = native.array_of_rows(values, dtype)
    if rows is not None and casts_as_rows_do(rows.dtype, dtype):
        return _cast_array(rows, dtype)
    if kinds == {complex} or (kinds == {str} and dtype.kind in "mM"):
        return _cast_array(np.array(values), dtype)
    if dtype.kind in "biufc":
        # Left to itself, NumPy would take a mix of ints and floats through float64.
        natural = np.asarray(values)
        if natural.dtype.kind in "biu" or natural.dtype == dtype:
            return _cast_array(natural, dtype)
    return np.stack([_cast(value, dtype) for value in values], dtype=dtype)


def casts_as_rows_do(read: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """In a row, text is not parsed, and a tuple of numbers may be one record."""
    return read == wanted or (read.kind != "U" and wanted.names is None)


def _cast_array(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "biu" and dtype.kind in "iu" and np.can_cast(array.dtype, dtype):
        return array.astype(dtype)  # every value fits
    if dtype.names is not None:
        fields = [array[name] for name in array.dtype.names or ()] or [array] * len(dtype.names)
        return _cast_fields(fields, array.shape, dtype)
    if array.dtype.names is not None:
        raise TypeError("it is a record")
    if array.dtype.hasobject:
        result = np.zeros(array.shape, dtype)
        for index in np.ndindex(array.shape):
            result[index] = _cast(read(array[index], dtype), dtype)
        return result
    if dtype.kind in "SU":
        return _cast_text(array, dtype)
    if dtype.type is np.void:
        raw = np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)
        if raw[:, dtype.itemsize :].any():
            raise ValueError(f"it has {array.itemsize} bytes")
    if _is_complex(array.dtype) and not _is_complex(dtype) and dtype.kind not in "bT":
        raise TypeError("it is complex")
    if (allowed := integer_range(dtype)) and array.size:
        if array.dtype.kind in "SU":
            return _cast_array(array.astype(object), dtype)
        if array.dtype.kind not in "biuf" or array.dtype.itemsize == 1:  # dates and ml_dtypes
            array = array.astype(np.int64 if array.dtype.kind in "mM" else np.float64)
        check_integers([array.min(), array.max()], allowed)
    result = array.astype(dtype)
    if dtype.kind in "mM" and result.dtype != dtype:
        raise TypeError("that dtype has no unit, as 'M8[s]' and 'm8[ms]' do")
    check_stored(array, result)
    return result


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    """Bools count, and so do the types that NumPy itself does not have."""
    return dtype.kind not in "OSUTmM" and dtype.type is not np.void


def _is_complex(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or "complex" in dtype.type.__name__  # ml_dtypes has one of kind V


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
    # NumPy does not count the NULs that end a string.
    is_one = isinstance(value, (str, bytes))
    longest = len(value) if is_one else int(np.max(np.strings.str_len(text), initial=0))
    if longest * (4 if dtype.kind == "U" else 1) > dtype.itemsize:
        raise ValueError(f"it has {longest} characters and would be cut")
    return text.astype(dtype)


def bfloat16_bits(values: Any) -> NDArray[np.uint16]:
    """Rounded once, as by ml_dtypes. Other libraries round twice, and give a NaN other bits."""
    if isinstance(values, (np.ndarray, np.generic)) and values.dtype.name in ("int64", "uint64"):
        # float64 would round these. An odd last bit stands for those that are dropped.
        whole: NDArray[Any] = np.asarray(values)
        odd = whole >> 11 << 11 | ((whole & 0x7FF) != 0).astype(whole.dtype) << 11
        values = np.where(abs(whole.astype(np.float64)) > 2**53, odd, whole)
    exact = cast(values, np.dtype(np.float64))
    with np.errstate(all="ignore"):
        near = exact.astype(np.float32)
        bits = near.view(np.uint32) - (abs(near) > abs(exact)) | (near != exact)
        rounded = bits + 0x7FFF + (bits >> 16 & 1)
        stored = np.where(np.isnan(near), bits & 2**31 | 0x7FC00000, rounded) >> 16
    if np.any((stored & 0x7FFF == 0x7F80) & np.isfinite(exact)):
        report_overflow()
    return np.asarray(stored, np.uint16)
