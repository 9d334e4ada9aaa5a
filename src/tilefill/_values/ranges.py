"""Whether values fit a dtype, where a plain cast would wrap, saturate or store NaN."""

import datetime
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

_DAY = 86400.0
_SECONDS_IN = {
    **{"Y": 365.2425 * _DAY, "M": 365.2425 * _DAY / 12, "W": 7 * _DAY, "D": _DAY},
    **{"h": 3600.0, "m": 60.0, "s": 1.0},
    **{"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12, "fs": 1e-15, "as": 1e-18},
}


@functools.lru_cache(maxsize=64)
def integer_range(dtype: np.dtype[Any]) -> range | None:
    # By name, since np.iinfo does not know the integers of ml_dtypes.
    match = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if not match:
        return None
    values = 2 ** int(match[2])
    return range(values) if match[1] else range(-values // 2, values // 2)


def check_integers(numbers: Any, allowed: range) -> None:
    for number in map(int, numbers):
        if number not in allowed:
            raise OverflowError(f"{number} is outside {allowed[0]} to {allowed[-1]}")


def check_stored(value: Any, stored: NDArray[Any]) -> None:
    """`stored` is what NumPy made of `value`, a scalar or an array."""
    dtype = stored.dtype
    name = dtype.type.__name__  # dtype.name takes microseconds
    if dtype.kind in "mM":
        _check_times(value, stored)
    elif dtype.itemsize == 1 and name.startswith("float"):
        check_narrow_floats(
            np.asarray(value, np.float64),
            lambda reals: np.asarray(reals).astype(dtype).astype(np.float64),
            *_limits_of_one_byte(dtype),
        )
    elif name == "bfloat16":
        check_infinities(value, stored)


def report_overflow() -> None:
    """Warns, raises or keeps quiet, as np.errstate has it for a cast that overflows."""
    np.array(1e300).astype(np.float32)


def overflow_raises() -> bool:
    """Whether np.errstate makes an overflow an error, which must come before `out` is written."""
    return np.geterr()["over"] == "raise"


def check_infinities(values: Any, stored: NDArray[Any]) -> None:
    """For the floats whose libraries let a number overflow in silence."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        is_infinite = np.isinf(stored)
        overflows = (
            is_infinite.any() and np.isfinite(np.asarray(values, np.float64)[is_infinite]).any()
        )
    if overflows:
        report_overflow()


@functools.cache
def _limits_of_one_byte(dtype: np.dtype[Any]) -> tuple[float, float]:
    """By trying every byte, since np.finfo does not know the floats of ml_dtypes."""
    every_value = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float64)
    return float(np.nanmin(every_value)), float(np.nanmax(every_value))


def check_narrow_floats(
    reals: Reals, rounded: Callable[[Any], Reals], lowest: float, highest: float
) -> None:
    """For a float type that may lack infinity, NaN or a sign. `rounded` casts to it and back."""
    if np.isinf(rounded(np.inf)):
        return check_infinities(reals, rounded(reals))
    was_nan, is_nan = np.isnan(reals), np.isnan(rounded(reals))
    # Half of a value rounds as the value does, but is not hidden by saturation.
    is_too_large = abs(rounded(reals / 2)) > highest / 2
    if np.any((is_nan & ~was_nan) | is_too_large | ((reals < 0) & (lowest > 0))):
        raise OverflowError(f"it is outside {lowest:g} to {highest:g}")
    if np.any(was_nan & ~is_nan):
        raise ValueError("that dtype has no NaN")


def _tick(dtype: np.dtype[Any]) -> float:
    """One unit of a time dtype in seconds, or 0 if it has no unit."""
    unit, count = np.datetime_data(dtype)
    return count * _SECONDS_IN.get(unit, 0.0)


def _seconds(times: NDArray[Any]) -> Reals:
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) * _tick(times.dtype))


def _check_times(value: Any, stored: NDArray[Any]) -> None:
    """Compares rough numbers of seconds, which cannot wrap, before and after the cast."""
    given, tick = np.asarray(value), _tick(stored.dtype)
    if given.dtype.kind in "uf":  # counts of ticks, with NaN for NaT
        counts = given[given == given]
        check_integers([counts.min(initial=0), counts.max(initial=0)], range(-(2**63), 2**63))
        return
    if isinstance(value, datetime.timedelta):
        wanted, precision = np.asarray(value.total_seconds()), 1e-6
    else:
        if stored.dtype.kind == "M" and given.dtype.kind in "OSU":  # a date, or one as text
            given = given.astype("M8[s]" if tick < 1e-9 else "M8[Y]")
        if given.dtype.kind != stored.dtype.kind or not _tick(given.dtype):
            return
        wanted, precision = _seconds(given), _tick(given.dtype)
    # A wrap moves a time by 2**64 ticks, which may be less than the value's own precision.
    slack = np.minimum(2 * (tick + precision) + 1e-12 * abs(wanted), 2**62 * tick)
    if not np.all(np.isnan(wanted) | (abs(_seconds(stored) - wanted) <= slack)):
        raise OverflowError("it is out of range")
