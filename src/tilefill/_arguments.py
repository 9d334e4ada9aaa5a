"""Sizes, axes and widths as users bring them, made into tuples of plain ints."""

import operator
import reprlib
from typing import Any

import numpy as np

from ._plan import Shape
from ._rules import PAD_MODES, Widths, normalize_axis


def integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(
            f"{name} must be whole numbers, got {reprlib.repr(value)} ({type(value).__name__}); "
            "convert with int()"
        ) from None


def unwrapped(value: Any) -> Any:
    """An array of any library as Python numbers, and any other collection as a tuple."""
    if isinstance(value, (int, tuple, list)):
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return tuple(value[:65])  # one more than any rank, so that a huge range is not written out
    return np.asarray(value).tolist() if hasattr(value, "__len__") else value


def integers(values: Any, name: str) -> Shape:
    """One integer or a sequence of them."""
    if type(values) is tuple:
        for value in values:
            if type(value) is not int:
                break
        else:
            return values
    values = unwrapped(values)
    if isinstance(values, (tuple, list)):
        return tuple([integer(value, name) for value in values])
    return (integer(values, name),)


def _pair(widths: Any) -> tuple[int, int]:
    pair = integers(widths, "pad widths")
    if len(pair) not in (1, 2):
        raise ValueError(
            f"pad widths come as (before, after), got {pair}; for several axes write "
            "((before, after), (before, after), ...)"
        )
    return pair[0], pair[-1]


def pad_widths(widths: Any, rank: int) -> Widths:
    """Every form of np.pad's pad_width, as one pair or one for each axis."""
    if type(widths) is int:
        return ((widths, widths),)
    if type(widths) is tuple and widths:  # already clean, as most are
        pairs = widths if type(widths[0]) is tuple else (widths,)
        for pair in pairs:
            if (
                type(pair) is not tuple
                or len(pair) != 2
                or not type(pair[0]) is type(pair[1]) is int
            ):
                break
        else:
            return pairs
    if isinstance(widths, dict):
        by_axis = {
            normalize_axis(integer(axis, "axes"), rank): _pair(w) for axis, w in widths.items()
        }
        return tuple([by_axis.get(axis, (0, 0)) for axis in range(rank)])
    widths = unwrapped(widths)
    if not isinstance(widths, (tuple, list)):
        return (_pair(widths),)
    rows = [unwrapped(row) for row in widths]
    nested = [isinstance(row, (tuple, list)) for row in rows]
    if all(nested):
        return tuple([_pair(row) for row in rows])
    if any(nested):
        raise ValueError(f"pad widths mix numbers and pairs in {rows}; give a pair for each axis")
    return (_pair(rows),)


def check_pad_mode(mode: Any) -> None:
    if not isinstance(mode, str) or mode not in PAD_MODES:
        raise ValueError(
            f"mode {mode!r} is not supported; use one of {', '.join(PAD_MODES)}, or np.pad for "
            "modes that compute values"
        )
