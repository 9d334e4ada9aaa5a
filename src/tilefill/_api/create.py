"""The array functions that write one value, or one colour, everywhere."""

from typing import Any

import numpy as np

from .._arguments.public import traceable
from .._arguments.sizes import axis_order, integers
from .._libraries.creation import adapter_for
from .._libraries.lookup import adapt, adapt_target
from .._libraries.operands import natural_adapter, operand, traced_with
from .._plan import Shape, rules
from .._run.adapter import Adapter
from .._run.execute import execute
from .._run.job import Job, source_of
from .._values.quantization import Quantization
from .._values.reading import read

Order = Shape | None  # as in a Job


def _completed(adapter: Adapter, shape: Shape, value: Any = "") -> tuple[Adapter, Shape]:
    """Moves a subarray dtype's axes into the shape, and gives an unsized dtype the value's size."""
    dtype, shape = adapter.dtype, shape if adapter.is_opaque else tuple(map(int, shape))
    if dtype.shape:
        return adapter.variant(dtype.base), shape + dtype.shape
    is_unsized = dtype.kind in "SU" and dtype.itemsize == 0
    is_unitless = dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic"
    if is_unsized or is_unitless:
        values = read(value)
        values = values.tolist() if is_unsized and isinstance(values, np.ndarray) else values
        return adapter.variant(np.asarray(values, dtype).dtype), shape
    return adapter, shape


def _like(x: Any, dtype: Any, order: Any, shape: Any, device: Any) -> tuple[Adapter, Shape, Order]:
    own, x = adapt(x)
    shape = tuple(x.shape) if shape is None else integers(shape, "sizes")
    model = None
    if isinstance(order, str) and order == "K" and own.has_strides:
        model, order = source_of(own, x)[0], "K" if len(shape) == len(x.shape) else "C"
    result = own if dtype is device is None else own.variant(dtype, device)
    return result, shape, axis_order(order, own, len(shape), model)


def _filled(adapter: Adapter, shape: Shape, order: Order, value: Any) -> Any:
    adapter, shape = _completed(traced_with(adapter, value), shape, value)
    return execute(Job((rules.fill, (shape,)), adapter, operand(value, adapter), order=order))


def _zeros(adapter: Adapter, shape: Shape, order: Order, kernel: str = "Fill") -> Any:
    adapter, shape = _completed(adapter, shape)
    rule = rules.fill if adapter.quantization else rules.zeros
    return execute(Job((rule, (shape, kernel)), adapter, adapter.zero(), order=order))


def _ones(adapter: Adapter, shape: Shape, order: Order, kernel: str = "Fill") -> Any:
    adapter, shape = _completed(adapter, shape)
    return execute(Job((rules.fill, (shape, kernel)), adapter, adapter.one(), order=order))


@traceable
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
    order: str = "C",
) -> Any:
    """A new array of `fill_value`.

    Args:
        shape: One size or several.
        fill_value: A scalar, or a colour: an array that broadcasts over the trailing axes.
        dtype: By default that of the value. A PyTorch dtype gives a tensor.
        like: An array whose library and device the result gets, instead of NumPy's. The class
            `torch.Tensor` stands for a tensor on the CPU.
        device: Another device of that library.
        quantization: Makes the result quantized, with `dtype` for its storage. The value is real.
        order: "C" or "F".

    Raises:
        ValueError: A size is negative, the colour does not broadcast, or the device is unknown.
        TypeError: A size is not whole, or the library has no such dtype.
        OverflowError: The value does not fit `dtype`. NaN or long text gives ValueError instead.
        MemoryError: The result is too large.

    >>> tilefill.full((2, 3), (255, 128, 0), np.uint8).tolist()
    [[255, 128, 0], [255, 128, 0]]
    """
    shape = integers(shape, "sizes")
    if inferred := dtype is None:
        own = natural_adapter(fill_value)
        dtype = np.float32 if own.quantization and like is not None else own.element
        quantization = quantization or (own.quantization if like is None else None)
    adapter = adapter_for(dtype, like, device, quantization, inferred=inferred)
    adapter = traced_with(adapter, fill_value).inferred_from(fill_value) if inferred else adapter
    return _filled(adapter, shape, axis_order(order, adapter, len(shape)), fill_value)


@traceable
def zeros(
    shape: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
    order: str = "C",
) -> Any:
    """A new array of zeros. On the host its pages cost nothing until they are used.

    `shape`, `like`, `device`, `quantization`, `order` and the errors are those of `full`.
    `dtype` is float64 by default.

    >>> tilefill.zeros((1, 2), np.int8).tolist()
    [[0, 0]]
    """
    shape, wanted = integers(shape, "sizes"), float if dtype is None else dtype
    adapter = adapter_for(wanted, like, device, quantization, inferred=dtype is None)
    return _zeros(adapter, shape, axis_order(order, adapter, len(shape)))


@traceable
def ones(
    shape: Any,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
    order: str = "C",
) -> Any:
    """A new array of ones.

    `shape`, `like`, `device`, `quantization`, `order` and the errors are those of `full`.
    `dtype` is float64 by default.

    >>> tilefill.ones(2).tolist()
    [1.0, 1.0]
    """
    shape, wanted = integers(shape, "sizes"), float if dtype is None else dtype
    adapter = adapter_for(wanted, like, device, quantization, inferred=dtype is None)
    return _ones(adapter, shape, axis_order(order, adapter, len(shape)))


@traceable
def full_like(
    x: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: str = "C",
    shape: Any = None,
    device: Any = None,
) -> Any:
    """A new array of `fill_value`, like `x` unless `dtype`, `shape` or `device` says otherwise.

    The value and the errors are those of `full`. TypeError also means that `x` is no array.
    `order` is "C", "F", or "K" for the order that the axes of `x` have in memory. With a
    `shape` of another rank, "K" means "C".

    >>> tilefill.full_like([1, 2], 2.75).tolist()
    [2, 2]
    """
    return _filled(*_like(x, dtype, order, shape, device), fill_value)


@traceable
def zeros_like(
    x: Any, dtype: Any = None, *, order: str = "C", shape: Any = None, device: Any = None
) -> Any:
    """`full_like` with zeros, and so with its `x`, `dtype`, `order`, `shape`, `device` and errors.

    >>> tilefill.zeros_like([1, 2], bool).tolist()
    [False, False]
    """
    return _zeros(*_like(x, dtype, order, shape, device), "ZerosLike")


@traceable
def ones_like(
    x: Any, dtype: Any = None, *, order: str = "C", shape: Any = None, device: Any = None
) -> Any:
    """`full_like` with ones, and so with its `x`, `dtype`, `order`, `shape`, `device` and errors.

    >>> tilefill.ones_like([0.5, 2.5]).tolist()
    [1.0, 1.0]
    """
    return _ones(*_like(x, dtype, order, shape, device), "OnesLike")


@traceable
def fill(out: Any, value: Any) -> Any:
    """Writes `value` over `out`, and returns `out`.

    Args:
        out: A writable array of any library, with any strides.
        value: A scalar or a colour, as in `full`, with the same errors.

    Raises:
        TypeError: `out` is no array, or is immutable or lazy.
        ValueError: `out` is read-only, or overlaps itself and `value` is a colour.

    >>> image = np.zeros((2, 4), np.uint8)
    >>> _ = tilefill.fill(image[:, 1:3], 7)
    >>> image.tolist()
    [[0, 7, 7, 0], [0, 7, 7, 0]]
    """
    target, array = adapt_target(out)
    job = Job((rules.fill, (tuple(array.shape),)), target, operand(value, target))
    execute(job, (target, array))
    return out
