"""The runtimes' strict rules for the built-in kernels, checked before NumPy's looser ones."""

import numbers

import numpy as np

from .._arguments.sizes import integer, integers
from .._libraries.creation import adapter_for
from .._plan import rules
from .._run.adapter import Adapter
from .._tilefill_native import Counts
from ._definition import (
    COUNTS,
    PAIRS,
    TENSOR,
    VECTOR,
    Definition,
    Draft,
    Inputs,
    Operand,
    data,
    kept,
    operand,
)

_VALUES = str, np.generic, numbers.Number


def _require_scalar(given: Operand) -> None:
    key, _, tensor = given
    if len(tensor.shape):
        raise ValueError(f"{key} must be a scalar (0-D), got shape {tuple(tensor.shape)}")


def _fill(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, _ = value = operand(inputs, "value")
    _require_scalar(value)
    own = adapter.quantization
    declared = attrs.get("output_quantization") or own
    if declared != own:
        raise ValueError(
            f"the output's scale and zero point, {declared}, differ from the value's, {own}; "
            "Fill copies the stored value, so make them equal"
        )
    _check_int16(adapter)
    return Draft((rules.fill, (tuple(inputs["dims"].tolist()),)), adapter, value)


def _check_int16(adapter: Adapter) -> None:
    own = adapter.quantization
    if own and own.zero_point != 0 and (adapter.dtype.kind, adapter.dtype.itemsize) == ("i", 2):
        raise ValueError(f"int16 must have zero point 0, got {own.zero_point}")


def _fill_from_attrs(inputs: Inputs, attrs: Inputs) -> Draft:
    value, dtype = attrs["value"], attrs.get("dtype")
    if isinstance(value, bytes) or not isinstance(value, _VALUES):
        raise TypeError(f"value must be a number, a bool or a string, got {value!r}")
    if dtype is None:
        is_bool = isinstance(value, (bool, np.bool_))
        dtype = "string" if isinstance(value, str) else bool if is_bool else np.float32
    if dtype is str or (isinstance(dtype, str) and dtype == "string"):
        dtype = np.dtypes.StringDType()
    adapter = adapter_for(dtype, quantization=attrs.get("output_quantization"))
    if adapter.dtype.shape:
        raise TypeError(f"dtype {adapter.dtype} has axes of its own; put them in shape")
    _check_int16(adapter)
    shape = attrs["shape"]
    shape = integers(tuple(shape) if type(shape) is list else shape, "sizes")
    return Draft((rules.fill, (shape,)), adapter, kept(adapter, adapter.cast(value)))


def _zeros_like(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, model = data(inputs)
    recipe = rules.fill, (tuple(model.shape), "ZerosLike")
    return Draft(recipe, adapter, kept(adapter, adapter.zero()))


def _ones_like(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, model = data(inputs)
    if adapter.dtype.kind in "SUT":
        raise TypeError("strings have no one; use Fill with the string that you want")
    return Draft(
        (rules.fill, (tuple(model.shape), "OnesLike")), adapter, kept(adapter, adapter.one())
    )


def tile(inputs: Inputs, attrs: Inputs, key: str = "multiples") -> Draft:
    _, adapter, x = source = data(inputs)
    multiples = tuple(inputs[key].tolist())
    if len(multiples) != (rank := len(x.shape)):
        raise ValueError(f"got {len(multiples)} {key} for {rank} axes; give one for each axis")
    return Draft((rules.tile, (multiples,)), adapter, source)


def _broadcast_to(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, _ = source = data(inputs)
    return Draft((rules.expand, (tuple(inputs["shape"].tolist()),)), adapter, source)


def _paddings(inputs: Inputs, rank: int) -> rules.Widths:
    if (shape := inputs["paddings"].shape) != (rank, 2):
        advice = f"give one row for each of the {rank} axes: ({rank}, 2)"
        raise ValueError(f"paddings has shape {shape}; {advice}")
    rows = inputs["paddings"].tolist()
    for before, after in rows:
        if before < 0 or after < 0:
            raise ValueError(f"paddings cannot be negative, got {rows}; tilefill.pad crops")
    return tuple(map(tuple, rows))


def padding(inputs: Inputs, adapter: Adapter) -> Operand:
    """`constant_value`, whose shape is not looked at, for a source with that adapter."""
    if "constant_value" not in inputs:
        return kept(adapter, adapter.zero())
    if type(inputs["constant_value"]) in (bool, int, float, complex, str):  # a real value
        return kept(adapter, adapter.cast(inputs["constant_value"]))
    _, own, _ = constant = operand(inputs, "constant_value")
    if not own.holds_same_elements(adapter):
        raise (ValueError if own.element == adapter.element else TypeError)(
            f"constant_value holds {own.describe()} but the input holds {adapter.describe()}; "
            "give it the same dtype, scale and zero point"
        )
    return constant


def _pad(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, x = source = data(inputs)
    widths = _paddings(inputs, len(x.shape))
    constant = padding(inputs, adapter)
    _require_scalar(constant)
    return Draft((rules.pad, (widths, "constant", False)), adapter, source, constant)


def _mirror_pad(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, x = source = data(inputs)
    mode = str(attrs["mode"]).lower()
    if mode not in ("reflect", "symmetric"):
        raise ValueError(f"mode must be 'reflect' or 'symmetric', got {attrs['mode']!r}")
    widths = _paddings(inputs, len(x.shape))
    for axis, length in enumerate(x.shape):
        widest = max(length - (mode == "reflect"), 0)
        if max(widths[axis]) > widest:
            raise ValueError(
                f"the padding {widths[axis]} is wider than the mirrored axis {axis}, "
                f"which allows {widest}; tilefill.pad keeps reflecting"
            )
    return Draft((rules.pad, (widths, mode, False)), adapter, source)


def _repeat(inputs: Inputs, attrs: Inputs) -> Draft:
    _, adapter, x = source = data(inputs)
    repeats, axis = inputs["repeats"], attrs.get("axis")
    axis, flattens = (0, len(x.shape) > 1) if axis is None else (integer(axis, "axes"), False)
    recipe: rules.Recipe
    if repeats.size == 1:
        recipe, counts = (rules.repeat, ((repeats.item(),), (axis,))), None
    else:
        counts = Counts(repeats)
        recipe = rules.repeat_by_counts, (axis, len(repeats), counts.total)
    return Draft(recipe, adapter, source, None, counts, flattens)


FILL_FROM_ATTRS = Definition(
    _fill_from_attrs,
    {},
    ("shape", "value", "dtype", "output_quantization"),
    optional=("dtype", "output_quantization"),
)
OPERATIONS = {
    "Fill": Definition(
        _fill,
        {"dims": VECTOR, "value": TENSOR},
        ("output_quantization",),
        optional=("output_quantization",),
    ),
    "ZerosLike": Definition(_zeros_like, {"input": TENSOR}),
    "OnesLike": Definition(_ones_like, {"input": TENSOR}),
    "Tile": Definition(tile, {"input": TENSOR, "multiples": VECTOR}),
    "BroadcastTo": Definition(_broadcast_to, {"input": TENSOR, "shape": VECTOR}),
    "Pad": Definition(
        _pad,
        {"input": TENSOR, "paddings": PAIRS, "constant_value": TENSOR},
        optional=("constant_value",),
    ),
    "MirrorPad": Definition(_mirror_pad, {"input": TENSOR, "paddings": PAIRS}, ("mode",)),
    "Repeat": Definition(
        _repeat, {"input": TENSOR, "repeats": COUNTS}, ("axis",), optional=("axis",)
    ),
}
