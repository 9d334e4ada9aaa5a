"""NumPy's functions, with its signatures, casts, memory order and errors, on our kernels.

Each gives tilefill only the calls whose result is known to be NumPy's. The others, and any that
tilefill refuses, go to NumPy's own function.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import _api
from ._tilefill_native import functions, permute
from ._values.casting import holds_numbers

__all__ = ["full", "full_like", "ones", "ones_like", "pad", "repeat", "tile", "zeros", "zeros_like"]

Function = TypeVar("Function", bound=Callable[..., Any])

# Taken now, since a program may put our functions in their place.
_numpy: dict[str, Any] = {name: getattr(np, name) for name in __all__}
_quick_full, _quick_zeros, _quick_tile, _quick_repeat, _quick_pad = (
    functions[name] for name in ("full", "zeros", "numpy.tile", "numpy.repeat", "numpy.pad")
)
_REFUSALS = TypeError, ValueError, OverflowError
_FEW = 4096  # elements. NumPy fills fewer before the general route has begun.
_ZERO: Any = object()  # as a value: zero bytes, which in a string are not "0"
_NO_OPTIONS: dict[str, Any] = {}
_INTEGERS = {int, *[np.dtype(code).type for code in np.typecodes["AllInteger"]]}
_READ_AS_ARRAYS = {list, tuple, float, np.float32, np.float64, *_INTEGERS}
_PLAIN_SIZES = {tuple, list, np.ndarray, *_INTEGERS}
_COPYING_MODES = "edge", "reflect", "symmetric", "wrap"


def _gathered(function: Any, x: Any, *arguments: Any, **options: Any) -> Any:
    """Our result, or None."""
    if type(x) is not np.ndarray or x.dtype.hasobject or not x.size:
        return None
    try:
        return function(x, *arguments, **options)
    except _REFUSALS:
        return None


def _filled(shape: Any, value: Any, dtype: Any, order: Any, device: Any) -> Any:
    """Our result, or None. `order` is "C", "F", or a list of the axes from the outermost."""
    if device is not None and not (type(device) is str and device == "cpu"):
        return None
    if order == "C":
        if value is _ZERO:
            result = _quick_zeros((shape, dtype), _NO_OPTIONS)
        else:
            result = _quick_full((shape, value, dtype), _NO_OPTIONS)
        if type(result) is np.ndarray:  # another library's dtype gives that library's array
            return result
    if not _is_large(shape) or not (type(order) is list or order in ("C", "F")):
        return None
    try:
        shape = np.empty(shape, "V0").shape  # NumPy reads the sizes, and casts the value
        own = () if value is _ZERO else np.shape(value)
        if len(own) > len(shape) or 2 * math.prod(own) > math.prod(shape):
            return None
        cell = _numpy["zeros"]((), dtype) if value is _ZERO else _numpy["full"](own, value, dtype)
        if cell.shape != own or cell.dtype.hasobject:
            return None
        natural = list(range(len(shape)))
        axes = natural if order == "C" else natural[::-1] if order == "F" else order
        stored = [shape[axis] for axis in axes]
        if value is _ZERO:
            result = _api.zeros(stored, cell.dtype)
        else:
            result = _api.full(stored, np.array(cell, ndmin=len(shape)).transpose(axes), cell.dtype)
    except _REFUSALS:
        return None
    return permute(result, tuple(map(axes.index, natural)))


def _is_large(shape: Any) -> bool:
    try:
        is_row = isinstance(shape, (tuple, list)) or getattr(shape, "ndim", 0) > 0
        return (math.prod(map(int, shape)) if is_row else int(shape)) >= _FEW
    except _REFUSALS:
        return False


def _filled_like(
    a: Any, value: Any, dtype: Any, order: Any, subok: Any, shape: Any, device: Any
) -> Any:
    if type(a) is not np.ndarray or type(order) is not str or type(subok) is not bool:
        return None
    flags = a.flags
    if order == "K" and not flags.c_contiguous:
        if shape is not None:
            return None
        by_stride = sorted(range(a.ndim), key=lambda axis: -abs(a.strides[axis]))
        order = "F" if flags.f_contiguous else by_stride
    elif order in ("K", "A"):
        order = "F" if flags.fnc else "C"
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    return _filled(shape, value, dtype, order, device)


def _are_widths(widths: Any) -> bool:
    """Whether np.pad takes these widths. We would also take crops and uneven rows."""
    try:
        array = np.asarray(widths)
    except _REFUSALS:
        return False
    return bool(array.dtype.kind == "i" and array.size and array.min() >= 0)


def _pad_options(array: Any, mode: Any, given: dict[str, Any]) -> dict[str, Any] | None:
    """Ours for the same result, or None if there are none."""
    if type(mode) is not str or not array.ndim:
        return None
    if mode != "constant":
        is_even = mode in ("reflect", "symmetric") and given == {"reflect_type": "even"}
        return _NO_OPTIONS if mode in _COPYING_MODES and (not given or is_even) else None
    if not holds_numbers(array.dtype) or array.dtype.names:
        return None
    if not given:
        return given
    if given.keys() != {"constant_values"}:
        return None
    values = np.asarray(given["constant_values"])  # as NumPy does, which may round them
    return {"constant_values": values} if values.dtype.kind in "biufc" else None


def _as(model: Function) -> Callable[[Any], Function]:
    """Lends the types of NumPy's function, and its docstring, which numpy.ma reads on import."""

    def documented(function: Any) -> Any:
        function.__doc__ = model.__doc__
        return function

    return documented


@_as(np.full)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    is_plain = like is None and type(order) is str
    if is_plain and (result := _filled(shape, fill_value, dtype, order, device)) is not None:
        return result
    return _numpy["full"](shape, fill_value, dtype, order, device=device, like=like)


@_as(np.zeros)
def zeros(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    is_plain = _is_large(shape) and like is None and type(order) is str
    if is_plain and (result := _filled(shape, _ZERO, dtype, order, device)) is not None:
        return result
    return _numpy["zeros"](shape, dtype, order, device=device, like=like)


@_as(np.ones)
def ones(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    is_plain = like is None and type(order) is str
    wanted = float if dtype is None else dtype
    if is_plain and (result := _filled(shape, 1, wanted, order, device)) is not None:
        return result
    return _numpy["ones"](shape, dtype, order, device=device, like=like)


@_as(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    if (result := _filled_like(a, fill_value, dtype, order, subok, shape, device)) is not None:
        return result
    return _numpy["full_like"](a, fill_value, dtype, order, subok, shape, device=device)


@_as(np.zeros_like)
def zeros_like(
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    if (result := _filled_like(a, _ZERO, dtype, order, subok, shape, device)) is not None:
        return result
    return _numpy["zeros_like"](a, dtype, order, subok, shape, device=device)


@_as(np.ones_like)
def ones_like(
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    if (result := _filled_like(a, 1, dtype, order, subok, shape, device)) is not None:
        return result
    return _numpy["ones_like"](a, dtype, order, subok, shape, device=device)


@_as(np.tile)
def tile(A: Any, reps: Any) -> Any:
    if (result := _quick_tile((A, reps), _NO_OPTIONS)) is not None:
        return result
    x = np.asarray(A) if type(A) in _READ_AS_ARRAYS else A
    if type(x) is np.ndarray and type(reps) in _PLAIN_SIZES:
        # With no copies to make, NumPy keeps the order of the input.
        is_c = x.flags.c_contiguous or np.any(np.asarray(reps, object) != 1)
        if is_c and (result := _gathered(_api.tile, x, reps)) is not None:
            return result
    return _numpy["tile"](A, reps)


@_as(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if (result := _quick_repeat((a, repeats, axis), _NO_OPTIONS)) is not None:
        return result
    x = np.asarray(a) if type(a) in _READ_AS_ARRAYS else a
    is_plain = type(repeats) in _PLAIN_SIZES and np.can_cast(getattr(repeats, "dtype", int), int)
    is_one_axis = axis is None or type(axis) in _INTEGERS
    if (
        is_plain
        and is_one_axis
        and (result := _gathered(_api.repeat, x, repeats, axis)) is not None
    ):
        return result
    return _numpy["repeat"](a, repeats, axis)


@_as(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if (result := _quick_pad((array, pad_width, mode), kwargs)) is not None:
        return result
    x = np.asarray(array) if type(array) in _READ_AS_ARRAYS else array
    options = _pad_options(x, mode, kwargs) if type(x) is np.ndarray else None
    if options is not None and _are_widths(pad_width):
        order = "F" if x.flags.fnc else "C"
        if (result := _gathered(_api.pad, x, pad_width, mode, order=order, **options)) is not None:
            return result
    return _numpy["pad"](array, pad_width, mode, **kwargs)
