"""The runtimes' strict rules for the built-in kernels, checked before NumPy's looser ones."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._api.arguments import integer, integers, refuse_many
from .._libraries.creation import adapter_for
from .._plan import Plan, rules
from .._run.adapter import Adapter
from .._tilefill_native import Counts
from .._values.reading import is_array, refuse_unread_collection
from ._spec import TensorSpec, adapt_input

Inputs = Mapping[str, Any]
# The inputs that decide the output's shape, and the ranks that each may have.
SIZE_RANKS = {"dims": (1,), "multiples": (1,), "shape": (1,), "paddings": (2,), "repeats": (0, 1)}


class Operation(NamedTuple):
    plan: Plan
    adapter: Adapter  # of the output
    value: Any = None  # the source, if the kernel keeps it and it is not an input
    constant: NDArray[Any] | None = None  # the same for the padding
    counts: Counts | None = None


def expect(
    given: Inputs, what: str, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> None:
    known = required + optional
    problems = [f"the {what} {name!r} is missing" for name in required if name not in given]
    problems += [f"there is no {what} {name!r}" for name in given if name not in known]
    if problems:
        raise ValueError(f"{problems[0]}; the {what}s are: {', '.join(known) or 'none'}")


def index_tensor(inputs: Inputs, name: str) -> NDArray[Any]:
    """An input that decides the output's shape, so its values are needed now."""
    given, ranks = inputs[name], SIZE_RANKS[name]
    if isinstance(given, TensorSpec):
        raise TypeError(f"{name} decides the output's shape; pass its values, not a TensorSpec")
    if name != "repeats":
        refuse_many(given, name)
    adapter, tensor = adapt_input(given)
    values = adapter.to_numpy(tensor)
    if isinstance(given, (list, tuple)) and values.size == 0:
        values = values.astype(np.int64).reshape((0, 2)[: ranks[-1]])
    if values.dtype.name not in ("int32", "int64"):
        raise TypeError(f"{name} must be an int32 or int64 tensor, got {adapter.describe()}")
    if values.ndim not in ranks:
        raise ValueError(
            f"{name} must be {' or '.join(f'{rank}-D' for rank in ranks)}, got shape {values.shape}"
        )
    return values


def _scalar(inputs: Inputs, name: str) -> Adapter:
    adapter, tensor = adapt_input(inputs[name])
    if len(tensor.shape):
        raise ValueError(f"{name} must be a scalar (0-D), got shape {tuple(tensor.shape)}")
    return adapter


def _input(inputs: Inputs) -> tuple[Adapter, tuple[int, ...]]:
    adapter, tensor = adapt_input(inputs["input"])
    if not tensor.shape and adapter.dtype.kind == "O" and not is_array(inputs["input"]):
        refuse_unread_collection(inputs["input"])
    return adapter, tuple(tensor.shape)


def _fill(inputs: Inputs, attrs: Inputs) -> Operation:
    if not inputs:
        return _fill_from_attrs(attrs)
    expect(inputs, "input", ("dims", "value"))
    expect(attrs, "attr", (), ("output_quantization",))
    dims = index_tensor(inputs, "dims")
    adapter = _scalar(inputs, "value")
    own = adapter.quantization
    declared = attrs.get("output_quantization") or own
    if declared != own:
        raise ValueError(
            f"the output's scale and zero point, {declared}, differ from the value's, {own}; "
            "Fill copies the stored value, so make them equal"
        )
    _check_int16(adapter)
    return Operation(rules.fill((), tuple(dims.tolist())), adapter)


def _check_int16(adapter: Adapter) -> None:
    own = adapter.quantization
    if own and adapter.dtype.name == "int16" and own.zero_point != 0:
        raise ValueError(f"int16 must have zero point 0, got {own.zero_point}")


def _fill_from_attrs(attrs: Inputs) -> Operation:
    expect(attrs, "attr", ("shape", "value"), ("dtype", "output_quantization"))
    value, dtype = attrs["value"], attrs.get("dtype")
    if isinstance(value, bytes) or not isinstance(value, (str, numbers.Number, np.generic)):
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
    shape = integers(attrs["shape"], "sizes")
    return Operation(rules.fill((), shape), adapter, adapter.cast(value))


def _zeros_like(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    return Operation(rules.fill((), shape, "ZerosLike"), adapter, adapter.zero())


def _ones_like(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    if adapter.dtype.kind in "SUT":
        raise TypeError("strings have no one; use Fill with the string that you want")
    return Operation(rules.fill((), shape, "OnesLike"), adapter, adapter.one())


def _tile(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    multiples = tuple(index_tensor(inputs, "multiples").tolist())
    if len(multiples) != len(shape):
        raise ValueError(
            f"got {len(multiples)} multiples for {len(shape)} axes; give one for each axis"
        )
    return Operation(rules.tile(shape, multiples), adapter)


def _broadcast_to(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    return Operation(rules.expand(shape, tuple(index_tensor(inputs, "shape").tolist())), adapter)


def _paddings(inputs: Inputs, rank: int) -> rules.Widths:
    paddings = index_tensor(inputs, "paddings")
    if paddings.shape != (rank, 2):
        advice = f"give one row for each of the {rank} axes: ({rank}, 2)"
        raise ValueError(f"paddings has shape {paddings.shape}; {advice}")
    if paddings.min(initial=0) < 0:
        raise ValueError(
            f"paddings cannot be negative, got {paddings.tolist()}; tilefill.pad crops"
        )
    return tuple((before, after) for before, after in paddings.tolist())


def _pad(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    plan = rules.pad(shape, _paddings(inputs, len(shape)), "constant")
    if "constant_value" not in inputs:
        return Operation(plan, adapter, constant=adapter.zero())
    constant = _scalar(inputs, "constant_value")
    if type(inputs["constant_value"]) in (bool, int, float, complex, str):  # a real value
        return Operation(plan, adapter, constant=adapter.cast(inputs["constant_value"]))
    if not constant.holds_same_elements(adapter):
        raise (ValueError if constant.element == adapter.element else TypeError)(
            f"constant_value holds {constant.describe()} but the input holds {adapter.describe()}; "
            "give it the same dtype, scale and zero point"
        )
    return Operation(plan, adapter)


def _mirror_pad(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    mode = str(attrs["mode"]).lower()
    if mode not in ("reflect", "symmetric"):
        raise ValueError(f"mode must be 'reflect' or 'symmetric', got {attrs['mode']!r}")
    widths = _paddings(inputs, len(shape))
    for axis, length in enumerate(shape):
        widest = max(length - (mode == "reflect"), 0)
        if max(widths[axis]) > widest:
            raise ValueError(
                f"the padding {widths[axis]} is wider than the mirrored axis {axis}, "
                f"which allows {widest}; tilefill.pad keeps reflecting"
            )
    return Operation(rules.pad(shape, widths, mode), adapter)


def _repeat(inputs: Inputs, attrs: Inputs) -> Operation:
    adapter, shape = _input(inputs)
    repeats, axis = index_tensor(inputs, "repeats"), attrs.get("axis")
    shape, axis = ((math.prod(shape),), 0) if axis is None else (shape, integer(axis, "axes"))
    if repeats.size == 1:
        return Operation(rules.repeat(shape, (repeats.item(),), (axis,)), adapter)
    counts = Counts(repeats.astype(np.int64))
    plan = rules.repeat_by_counts(shape, axis, len(repeats), counts.total)
    return Operation(plan, adapter, counts=counts)


def _with_names(
    rule: Callable[[Inputs, Inputs], Operation],
    inputs: tuple[str, ...],
    optional_inputs: tuple[str, ...] = (),
    attrs: tuple[str, ...] = (),
    optional_attrs: tuple[str, ...] = (),
) -> Callable[[Inputs, Inputs], Operation]:
    def checked(given_inputs: Inputs, given_attrs: Inputs) -> Operation:
        expect(given_inputs, "input", inputs, optional_inputs)
        expect(given_attrs, "attr", attrs, optional_attrs)
        return rule(given_inputs, given_attrs)

    return checked


OPERATIONS: dict[str, Callable[[Inputs, Inputs], Operation]] = {
    "Fill": _fill,
    "ZerosLike": _with_names(_zeros_like, ("input",)),
    "OnesLike": _with_names(_ones_like, ("input",)),
    "Tile": _with_names(_tile, ("input", "multiples")),
    "BroadcastTo": _with_names(_broadcast_to, ("input", "shape")),
    "Pad": _with_names(_pad, ("input", "paddings"), optional_inputs=("constant_value",)),
    "MirrorPad": _with_names(_mirror_pad, ("input", "paddings"), attrs=("mode",)),
    "Repeat": _with_names(_repeat, ("input", "repeats"), optional_attrs=("axis",)),
}
