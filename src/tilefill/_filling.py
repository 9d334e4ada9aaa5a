"""The array functions that write one value, or one colour, everywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _rules as rules
from . import _tilefill_native as native
from ._arguments import integers
from ._arrays.base import Adapter
from ._arrays.creation import adapter_for
from ._arrays.lookup import adapt, adapt_target, adapt_value
from ._arrays.values import operand
from ._dispatch import prepare, run_on_host
from ._errors import ERRORS, name_operation
from ._plan import Shape
from ._quantization import Quantization
from ._reading import read
from ._routing import create_filled, create_zeros, fill_in_place
from ._tracing import never_traced

_NUMBER_DTYPES: dict[Any, np.dtype[Any]] = {
    **{name: dtype for dtype in map(np.dtype, "?bBhHiIlLfd") for name in (dtype.type, dtype.name)},
    **{kind: np.dtype(kind) for kind in (bool, int, float)},
}


def _plain_scalar(value: Any, dtype: Any) -> NDArray[Any] | None:
    """A Python number for a NumPy array needs no adapter, which a small call would notice."""
    is_name = type(dtype) is type or type(dtype) is str
    return native.plain_scalar(value, _NUMBER_DTYPES.get(dtype) if is_name else dtype)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
) -> Any:
    """A new array of `fill_value`, which may be a colour that broadcasts over trailing axes.

    >>> tilefill.full((2, 3), (255, 128, 0), np.uint8).tolist()
    [[255, 128, 0], [255, 128, 0]]
    """
    try:
        shape = integers(shape, "sizes")
        if like is None and device is None and quantization is None:
            scalar = _plain_scalar(fill_value, type(fill_value) if dtype is None else dtype)
            if scalar is not None:
                return run_on_host(rules.fill, (shape,), scalar)
        return _full(shape, fill_value, dtype, like, device, quantization)
    except ERRORS as error:
        name_operation(error, "full")
        raise


@never_traced
def _full(
    shape: Shape, value: Any, dtype: Any, like: Any, device: Any, quantization: Quantization | None
) -> Any:
    if dtype is None:
        own = adapt_value(value)[0]
        if like is None:
            adapter = adapter_for(own.element, None, device, quantization or own.quantization)
        else:
            natural = np.float32 if own.quantization else own.element
            adapter = adapter_for(natural, like, device, quantization, inferred=True)
    else:
        adapter = adapter_for(dtype, like, device, quantization)
    adapter, shape = _completed(adapter, shape, value)
    return create_filled(adapter, shape, operand(value, adapter))


def _completed(adapter: Adapter, shape: Shape, value: Any) -> tuple[Adapter, Shape]:
    """Moves a subarray dtype's axes into the shape, and gives an unsized dtype the value's size."""
    dtype = adapter.dtype
    if dtype.shape:
        return adapter.variant(dtype.base), shape + dtype.shape
    is_unsized = dtype.kind in "SU" and dtype.itemsize == 0
    is_unitless = dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic"
    if is_unsized or is_unitless:
        values = read(value)
        values = values.tolist() if is_unsized and isinstance(values, np.ndarray) else values
        return adapter.variant(np.asarray(values, dtype).dtype), shape
    return adapter, shape


def _plain(
    shape: Any, dtype: Any, like: Any, device: Any, quantization: Quantization | None
) -> tuple[Adapter, Shape]:
    adapter = adapter_for(
        np.float64 if dtype is None else dtype, like, device, quantization, inferred=dtype is None
    )
    return _completed(adapter, integers(shape, "sizes"), "")


def _like(x: Any, dtype: Any, value: Any = "") -> tuple[Adapter, Shape]:
    adapter, x = adapt(x)
    return _completed(adapter if dtype is None else adapter.variant(dtype), tuple(x.shape), value)


@never_traced
def zeros(
    shape: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
) -> Any:
    """A new array of zeros. On the host its pages cost nothing until they are used."""
    try:
        if like is None and device is None and quantization is None:
            zero = _plain_scalar(0, float if dtype is None else dtype)
            if zero is not None:
                shape, _, is_builtin = prepare(rules.fill, (integers(shape, "sizes"),), "cpu", zero)
                if is_builtin:
                    return native.zeros(shape, zero.dtype)
        return create_zeros(*_plain(shape, dtype, like, device, quantization))
    except ERRORS as error:
        name_operation(error, "zeros")
        raise


@never_traced
def ones(
    shape: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
) -> Any:
    """A new array of ones."""
    try:
        adapter, shape = _plain(shape, dtype, like, device, quantization)
        return create_filled(adapter, shape, adapter.one())
    except ERRORS as error:
        name_operation(error, "ones")
        raise


@never_traced
def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    """`full` with the shape, dtype, library and device of `x`."""
    try:
        adapter, shape = _like(x, dtype, fill_value)
        return create_filled(adapter, shape, operand(fill_value, adapter), "Fill", x)
    except ERRORS as error:
        name_operation(error, "full_like")
        raise


@never_traced
def zeros_like(x: Any, dtype: Any = None) -> Any:
    """`zeros` with the shape, dtype, library and device of `x`."""
    try:
        return create_zeros(*_like(x, dtype), "ZerosLike", x)
    except ERRORS as error:
        name_operation(error, "zeros_like")
        raise


@never_traced
def ones_like(x: Any, dtype: Any = None) -> Any:
    """`ones` with the shape, dtype, library and device of `x`."""
    try:
        adapter, shape = _like(x, dtype)
        return create_filled(adapter, shape, adapter.one(), "OnesLike", x)
    except ERRORS as error:
        name_operation(error, "ones_like")
        raise


@never_traced
def fill(out: Any, value: Any) -> Any:
    """Writes `value`, a scalar or a colour, over `out`, which may have any strides. Returns `out`.

    >>> image = np.zeros((2, 4), np.uint8)
    >>> _ = tilefill.fill(image[:, 1:3], 7)
    >>> image.tolist()
    [[0, 7, 7, 0], [0, 7, 7, 0]]
    """
    try:
        if type(out) is np.ndarray and out.flags.writeable:
            scalar = _plain_scalar(value, out.dtype)
            if scalar is not None:
                _, launch, _ = prepare(rules.fill, (out.shape,), "cpu", scalar, None, out)
                launch(out, scalar, None, None)
                return out
        target, array = adapt_target(out)
        fill_in_place(target, array, operand(value, target))
        return out
    except ERRORS as error:
        name_operation(error, "fill")
        raise
