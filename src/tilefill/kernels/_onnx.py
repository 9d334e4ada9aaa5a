"""ONNX's rules, and onnxruntime's where the specification is silent."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._libraries.numpy import NumpyAdapter
from .._plan import Shape, rules
from .._run.adapter import Adapter
from ._definition import TENSOR, VECTOR, Definition, Draft, Inputs, Operand, data, kept, operand
from ._operations import padding, tile
from ._spec import TensorSpec
from ._window import Bounds

_MODES = ("constant", "reflect", "edge", "wrap")
_FLOAT32 = NumpyAdapter(np.dtype(np.float32))
_ZERO = kept(_FLOAT32, _FLOAT32.zero())


def _require_one_element(given: Operand) -> None:
    key, _, tensor = given
    if math.prod(tensor.shape) != 1:
        raise ValueError(f"{key} must have one element, got shape {tuple(tensor.shape)}")


def _mode(attrs: Inputs) -> str:
    given = attrs.get("mode")
    mode = "constant" if given is None else given.decode() if isinstance(given, bytes) else given
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}, got {given!r}")
    return mode


def _widths(inputs: Inputs, rank: int) -> rules.Widths:
    pads = inputs["pads"].tolist()
    count = len(inputs["axes"]) if "axes" in inputs else rank
    if len(pads) != 2 * count:
        raise ValueError(
            f"got {len(pads)} pads for {count} axes; "
            "give the start of each axis, then the end of each"
        )
    pairs = zip(pads[:count], pads[count:], strict=True)
    if "axes" not in inputs:
        return tuple(pairs)
    by_axis = dict(zip(rules.distinct_axes(inputs["axes"].tolist(), rank), pairs, strict=True))
    return tuple([by_axis.get(axis, (0, 0)) for axis in range(rank)])


def _cropping_first(shape: Shape, widths: rules.Widths) -> tuple[tuple[Bounds, ...], rules.Widths]:
    """The part of the source that negative pads leave, and the widths to put around that."""
    crop, around = [], []
    for axis, (length, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        size = before + length + after
        if size < 0:
            raise ValueError(
                f"the pads {before, after} leave axis {axis} of {length} a negative size; crop less"
            )
        start, end = max(-before, 0), length + min(after, 0)
        crop.append((start, end, 1) if start < end else (0, 0, 1))
        around.append((max(before, 0), max(after, 0)) if start < end else (0, size))
    return tuple(crop), tuple(around)


def _padding(inputs: Inputs, adapter: Adapter) -> Operand:
    if adapter.dtype.kind in "OSUT":  # to ONNX these are one type
        if "constant_value" not in inputs:
            return kept(adapter, adapter.cast(""))
        _, own, text = constant = operand(inputs, "constant_value")
        is_text = own.dtype.kind in "OSUT" and not isinstance(text, TensorSpec)
        if is_text and own.dtype != adapter.dtype:
            _require_one_element(constant)
            return kept(adapter, adapter.cast(text.item()))
    constant = padding(inputs, adapter)
    _require_one_element(constant)
    return constant


def _pad(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, x = source = data(inputs, "data")
    mode, crop, widths = _mode(attrs), None, _widths(inputs, len(x.shape))
    if 0 in [n + before + after for n, (before, after) in zip(x.shape, widths, strict=True)]:
        mode = "constant"  # with nothing to write, even an empty axis can be extended
    if widths and min(map(min, widths)) < 0:
        crop, widths = _cropping_first(x.shape, widths)
    constant = _padding(inputs, adapter) if mode == "constant" else None
    recipe = rules.pad, (widths, mode, False)
    return Draft(recipe, adapter, source, constant, crop=crop)


def _expand(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, x = source = data(inputs)
    lengths, sizes = x.shape, inputs["shape"].tolist()
    sizes[:0] = [1] * (len(lengths) - len(sizes))
    for axis in range(-len(lengths), 0):
        if sizes[axis] == 1:
            sizes[axis] = lengths[axis]
    return Draft((rules.expand, (tuple(sizes),)), adapter, source)


def _stored(value: Operand) -> tuple[Adapter, NDArray[Any]]:
    """A copy on the host of the one element."""
    _, adapter, tensor = value
    _require_one_element(value)
    if isinstance(tensor, TensorSpec) or adapter.dtype.kind == "O":
        given = type(tensor if isinstance(tensor, TensorSpec) else tensor.item()).__name__
        raise TypeError(f"value must be an array of one number, not of a {given}; convert it")
    view = adapter.view(tensor)
    is_on_host = isinstance(view, np.ndarray)
    return adapter, np.array(view if is_on_host else adapter.cast(adapter.to_numpy(tensor)))


def _constant_of_shape(inputs: Inputs, attrs: Inputs) -> Draft:
    recipe = rules.fill, (tuple(inputs["input"].tolist()),)
    if (value := attrs.get("value")) is None:
        return Draft(recipe, _FLOAT32, _ZERO)
    adapter, value = _stored(operand(attrs, "value"))
    return Draft(recipe, adapter, kept(adapter, value.squeeze()))


ONNX_OPERATIONS = {
    "onnx.Pad": Definition(
        _pad,
        {"data": TENSOR, "pads": VECTOR, "constant_value": TENSOR, "axes": VECTOR},
        ("mode",),
        optional=("constant_value", "axes", "mode"),
        none_omits=True,
    ),
    "onnx.Expand": Definition(_expand, {"input": TENSOR, "shape": VECTOR}),
    "onnx.Tile": Definition(
        functools.partial(tile, key="repeats"), {"input": TENSOR, "repeats": VECTOR}
    ),
    "onnx.ConstantOfShape": Definition(
        _constant_of_shape, {"input": VECTOR}, ("value",), optional=("value",)
    ),
}
