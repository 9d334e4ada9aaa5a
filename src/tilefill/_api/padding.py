"""The array functions that put one array into a result, and may convert it on the way."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arguments.converting import Asked
from .._arguments.placement import named_axes, on_axes
from .._arguments.public import traceable
from .._arguments.sizes import axis_order, check_pad_mode, pad_widths
from .._libraries.creation import adapter_for
from .._libraries.lookup import adapt, adapt_target, is_library_array
from .._libraries.opaque import OpaqueAdapter
from .._libraries.operands import NUMBERS, operand, traced_with
from .._plan import Shape, rules
from .._plan.layout import check_size
from .._run.adapter import Adapter
from .._run.checks import check_target
from .._run.execute import execute
from .._run.job import Job, source_of
from .._tilefill_native import refuse_vast
from .._values.lists import cast_parts, shape_of
from .._values.reading import is_array, read, refuse_unread_collection
from .gather import NO_VALUE, gather


class _Padding(NamedTuple):
    """What a call makes of the shape of `x`."""

    recipe: rules.Recipe
    named: Shape = ()  # the axes that it says may be padded, even if they are not this time
    limits: dict[int, int] | None = None  # of the axes that may not be cut

    def is_kept(self, axis: int) -> bool:
        rule, arguments = self.recipe
        widths = arguments[0] if rule is rules.pad else ()  # one pair, or one for each axis
        return axis not in self.named and (not widths or widths[axis % len(widths)] == (0, 0))


_COPY = _Padding((rules.copy, ()))
PaddingFor = Callable[[Shape], _Padding]


def _converted(
    padding_for: PaddingFor, x: Any, out: Any, value: Any, asked: Asked, order: Any
) -> Any:
    values = None if value is NO_VALUE else value, asked.scale, asked.mean, asked.std
    if asked.dtype is None or asked.computes or is_library_array(x):
        source, x = adapt(x)
        source = traced_with(source, values)
        view, tracked = source_of(source, x)
    else:
        source, view = _read_for(asked.result_for(adapter_for(float), None), x, padding_for)
        source, tracked = traced_with(source, values), ()
    padding = padding_for(view.shape)
    if padding.limits and tracked and isinstance(source, OpaqueAdapter):
        tracked = (source.within(x, padding.limits),)
    target = None if out is None else adapt_target(out)
    result = asked.result_for(source, target and target[0])
    if target is not None and not source.is_lazy:  # which refuses any out
        check_target(target[0], result)
    job = Job(
        padding.recipe,
        result,
        view,
        None if value is NO_VALUE else operand(value, result),
        tracked=tracked,
        conversion=asked.conversion(source, result, view.shape, padding.is_kept),
        order=axis_order(order, result, len(view.shape), view),
    )
    array = execute(job, target)
    return array if out is None else out


def _read_for(result: Adapter, x: Any, padding_for: PaddingFor) -> tuple[Adapter, Any]:
    """A view of `x`, with its adapter. Rows go straight to the result's dtype, since the one that
    NumPy would infer for them may not hold every element."""
    x = read(x, result.dtype)
    if result.dtype.kind == "O" and is_array(x):
        x = result.cast(x)
    refuse_unread_collection(x)
    if isinstance(x, (np.ndarray, np.generic)):
        own, array = adapt(x)
        return own, own.view(array)
    if result.dtype.kind != "O":  # which holds anything, in rows of any lengths
        rule, arguments = padding_for(shape := shape_of(x, result.dtype)).recipe
        if rule is rules.pad and (plan := rule(shape, *arguments)).crops:
            return result, cast_parts(x, plan.boxes(), result.cast, result.dtype)
    return result, result.cast(x)


@traceable
def copy(
    x: Any,
    dtype: Any = None,
    *,
    scale: Any = None,
    mean: Any = None,
    std: Any = None,
    order: str = "C",
    out: Any = None,
) -> Any:
    """A gapless copy of `x`, cast or normalised in the same pass.

    To transpose, flip or swap channels on the way, pass such a view as `x`.

    Args:
        x, out: As in `tile`, with the same errors.
        dtype: That of the result. An element that does not fit it raises.
        scale, mean, std: Make the result `(x * scale - mean) / std`, computed in float32, or in
            float64 for that dtype. Each is None, a scalar, or an array that broadcasts against `x`.
            The dtype is then by default that of `out`, or of a float `x`, or else float32.
        order: "C", "F", or "K" for the order that the axes of `x` have in memory.

    Raises:
        ValueError: `std` has a zero, a factor does not broadcast, or the order is unknown.
        TypeError: There is arithmetic, and the dtype is no float.
        OverflowError: An element does not fit the dtype. NaN gives ValueError instead.

    >>> pixels = np.array([[10, 20, 30], [50, 60, 70]], np.uint8)
    >>> tilefill.copy(pixels.T, mean=[[10], [20], [30]], std=10).tolist()
    [[0.0, 4.0], [0.0, 4.0], [0.0, 4.0]]
    """
    if dtype is scale is mean is std is None and type(order) is str and order == "C":
        return gather((rules.copy, ()), x, out)
    return _converted(lambda _: _COPY, x, out, NO_VALUE, Asked(dtype, scale, mean, std), order)


@traceable
def pad(
    x: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    value: Any = None,
    dtype: Any = None,
    scale: Any = None,
    mean: Any = None,
    std: Any = None,
    order: str = "C",
    out: Any = None,
) -> Any:
    """`x` with borders, as np.pad.

    Args:
        x, out: As in `tile`, with the same errors.
        pad_width: One width, one (before, after) pair, a pair for each axis, or a dictionary from
            axis to width or pair. A negative width crops.
        mode: "constant", "edge", "reflect", "symmetric" or "wrap".
        constant_values: One value, one (before, after) pair, or a pair for each axis.
        value: Instead, a scalar or a colour that broadcasts over the result's trailing axes.
        dtype, scale, mean, std, order: As in `copy`, with the same errors. A pad value is in the
            result's units, and a factor cannot vary along an axis that is padded or cropped.

    Raises:
        ValueError: More is cropped than there is, the mode is unknown or takes no value, a value
            has the wrong shape, or a mode other than "constant" would extend an empty axis.
        OverflowError, TypeError: A value does not fit the result's dtype.

    >>> tilefill.pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    >>> tilefill.pad([[1, 2]], ((1, 0), (0, 0)), value=(8, 9)).tolist()
    [[8, 9], [1, 2]]
    """
    by_axis = isinstance(pad_width, dict)
    widths = () if by_axis else pad_widths(pad_width, 0)
    value, is_sided = _pad_value(mode, constant_values, value)
    is_in_c_order = type(order) is str and order == "C"
    if dtype is scale is mean is std is None and is_in_c_order and not by_axis:
        return gather((rules.pad, (widths, mode, is_sided)), x, out, value)

    def padding_for(shape: Shape) -> _Padding:
        own = pad_widths(pad_width, len(shape)) if by_axis else widths
        return _Padding((rules.pad, (own, mode, is_sided)))

    return _converted(padding_for, x, out, value, Asked(dtype, scale, mean, std), order)


def _pad_value(mode: str, constant_values: Any, value: Any) -> tuple[Any, bool]:
    """The value, and whether it is a table of sides."""
    check_pad_mode(mode)
    is_sided = type(constant_values) not in NUMBERS
    has_constant_values = is_sided or constant_values != 0
    if mode != "constant":
        if has_constant_values or value is not None:
            raise ValueError(
                f"mode {mode!r} takes no constant; leave it away or use mode='constant'"
            )
        return NO_VALUE, False
    if value is None and is_sided:
        refuse_vast(constant_values)
        return _as_lists(constant_values), True
    if value is not None and has_constant_values:
        raise ValueError("got both value and constant_values; pass one of them")
    return constant_values if value is None else value, False


def _as_lists(value: Any, depth: int = 2) -> Any:
    """The two levels of constant_values as lists, since a tuple could be taken for a record."""
    if not depth or not isinstance(value, (tuple, list)):
        return value
    return [_as_lists(entry, depth - 1) for entry in value]


@traceable
def pad_to(
    x: Any,
    shape: Any = None,
    mode: str = "constant",
    *,
    axis: Any = None,
    multiple_of: Any = 1,
    side: Any = "right",
    truncate: Any = False,
    value: Any = None,
    dtype: Any = None,
    scale: Any = None,
    mean: Any = None,
    std: Any = None,
    order: str = "C",
    out: Any = None,
) -> Any:
    """`x`, padded or cut to a size.

    Args:
        x, mode, value, dtype, scale, mean, std, order, out: As in `pad`, with the same errors.
        axis: The axes to pad, or None for all. The next four have an entry for each, or one.
        shape: The sizes. None stands for an axis's own length.
        multiple_of: Rounds up the sizes that `shape` leaves open.
        side: Where the padding goes: "right", "left" or "center".
        truncate: Where a long axis is cut: True or "right", "left" or "center". False raises.

    Raises:
        ValueError: `x` is too long, or an argument has the wrong number of entries.

    >>> tilefill.pad_to([1, 2], 5, side="center").tolist()
    [0, 1, 2, 0, 0]
    >>> tilefill.pad_to([1, 2, 3], 2, truncate="left").tolist()
    [2, 3]
    """
    value, _ = _pad_value(mode, 0, value)

    def padding_for(lengths: Shape) -> _Padding:
        rank = len(lengths)
        named = () if axis is None else named_axes(axis, rank)
        axes = tuple(range(rank)) if axis is None else named
        placement = on_axes(axes, rank, shape, multiple_of, side, truncate)
        slot = placement.slot(lengths)
        check_size(slot, 1)
        if not placement.fits(lengths):
            raise ValueError(
                f"x has shape {lengths}, which does not fit {slot}; "
                "pass a larger shape or truncate=True"
            )
        recipe = rules.pad, (placement.widths(lengths, slot), mode, False)
        return _Padding(recipe, named, placement.limits())

    return _converted(padding_for, x, out, value, Asked(dtype, scale, mean, std), order)
