"""The array functions that put one array into a result, and may convert it on the way."""

from typing import Any

from .._libraries.lookup import adapt, adapt_target
from .._libraries.operands import NUMBERS, operand, traced_with
from .._plan import rules
from .._plan.layout import check_size
from .._run.checks import check_target
from .._run.execute import execute
from .._run.job import Job, source_of
from .arguments import axis_order, check_pad_mode, host_values, pad_widths
from .converting import Asked
from .gather import NO_VALUE, gather
from .placement import named_axes, on_axes
from .public import traceable


def _converted(recipe: rules.Recipe, x: Any, out: Any, value: Any, asked: Asked, order: Any) -> Any:
    source, x = adapt(x)
    values = None if value is NO_VALUE else value, asked.scale, asked.mean, asked.std
    source = traced_with(source, values)
    target = None if out is None else adapt_target(out)
    result = asked.result_for(source, target and target[0])
    if target is not None and not source.is_lazy:  # which refuses any out
        check_target(target[0], result)
    constant = None if value is NO_VALUE else operand(value, result)
    view, tracked = source_of(source, x)
    rule, arguments = recipe
    widths = arguments[0] if rule is rules.pad else ()  # one pair, or one for each axis
    conversion = asked.conversion(
        source, result, view.shape, lambda axis: not widths or widths[axis % len(widths)] == (0, 0)
    )
    axes = axis_order(order, result, len(view.shape), view)
    job = Job(recipe, result, view, constant, tracked=tracked, conversion=conversion, order=axes)
    array = execute(job, target)
    return array if out is None else out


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
    return _converted((rules.copy, ()), x, out, NO_VALUE, Asked(dtype, scale, mean, std), order)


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
    if isinstance(pad_width, dict):
        x = x if hasattr(x, "shape") else host_values(x)
    widths = pad_widths(pad_width, len(x.shape) if isinstance(pad_width, dict) else 0)
    recipe, value = _recipe_and_value(widths, mode, constant_values, value)
    if dtype is scale is mean is std is None and type(order) is str and order == "C":
        return gather(recipe, x, out, value)
    return _converted(recipe, x, out, value, Asked(dtype, scale, mean, std), order)


def _recipe_and_value(
    widths: rules.Widths, mode: str, constant_values: Any, value: Any
) -> tuple[rules.Recipe, Any]:
    check_pad_mode(mode)
    is_sided = type(constant_values) not in NUMBERS
    has_constant_values = is_sided or constant_values != 0
    if mode != "constant":
        if has_constant_values or value is not None:
            raise ValueError(
                f"mode {mode!r} takes no constant; leave it away or use mode='constant'"
            )
        return (rules.pad, (widths, mode, False)), NO_VALUE
    if value is None:
        value = _as_lists(constant_values) if is_sided else constant_values
    elif has_constant_values:
        raise ValueError("got both value and constant_values; pass one of them")
    return (rules.pad, (widths, mode, is_sided)), value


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
    _, x = adapt(x)
    lengths = tuple(x.shape)
    axes = tuple(range(len(lengths))) if axis is None else named_axes(axis, len(lengths))
    placement = on_axes(axes, len(lengths), shape, multiple_of, side, truncate)
    slot = placement.slot(lengths)
    check_size(slot, 1)
    if not placement.fits(lengths, slot):
        raise ValueError(
            f"x has shape {lengths}, which does not fit {slot}; "
            "pass a larger shape or truncate=True"
        )
    recipe, value = _recipe_and_value(placement.widths(lengths, slot), mode, 0, value)
    return _converted(recipe, x, out, value, Asked(dtype, scale, mean, std), order)
