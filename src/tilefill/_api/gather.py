"""The array functions that copy an array's elements into a larger one."""

from typing import Any

import numpy as np

from .. import _tilefill_native as native
from .._libraries import never_traced, tracer_of
from .._libraries.lookup import adapt, adapt_target
from .._libraries.numpy import run_plain
from .._libraries.operands import NUMBERS, operand
from .._plan import Shape, rules
from .._run.checks import check_target
from .._run.execute import execute
from .._run.job import gather_job
from .arguments import check_pad_mode, host_values, integers, pad_widths, read_counts, unwrapped
from .public import traceable

_NO_VALUE: Any = object()  # None is a value, in an array of objects


def _gather(
    recipe: rules.Recipe, x: Any, out: Any, value: Any = _NO_VALUE, counts: Any = None
) -> Any:
    has_value = value is not _NO_VALUE
    if type(x) is np.ndarray:
        scalar = native.plain_scalar(value, x.dtype) if has_value else None
        if scalar is not None or not has_value:
            result = run_plain(recipe, x, scalar, counts, out)
            if result is not None:
                return result
    elif (tracer := tracer_of(x, out)) is not None:
        job = gather_job(recipe, tracer, x, tracer.cast(value) if has_value else None, counts)
        return execute(job, None if out is None else (tracer, out))
    return _adapted(recipe, x, out, value, counts)


@never_traced
def _adapted(recipe: rules.Recipe, x: Any, out: Any, value: Any, counts: Any) -> Any:
    adapter, x = adapt(x)
    constant = None if value is _NO_VALUE else operand(value, adapter)
    target = None if out is None else adapt_target(out)
    if target is not None and not adapter.is_lazy:  # which refuses any out
        check_target(target[0], adapter)
    return execute(gather_job(recipe, adapter, x, constant, counts), target)


@traceable
def tile(x: Any, reps: Any, *, out: Any = None) -> Any:
    """Copies of all of `x`, side by side, as np.tile.

    Args:
        x: An array of any library, which the result is then in too, or a nested list.
        reps: The number of copies along each axis, counted from the last.
        out: An array of the result's shape, dtype and device, to write into and return.

    Raises:
        TypeError: `x` is no array, `reps` are not whole, or `out` has another dtype.
        ValueError: `reps` are negative, or `out` has another shape or cannot be written.
        OverflowError, MemoryError: The result is too large.

    >>> tilefill.tile([1, 2], (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return _gather((rules.tile, (integers(reps, "repetitions"),)), x, out)


@traceable
def expand(x: Any, shape: Any, *, out: Any = None) -> Any:
    """np.broadcast_to, written out.

    Args:
        x, out: As in `tile`, with the same errors.
        shape: That of the result. Each axis of `x` must be 1 or match it, counted from the last.

    Raises:
        ValueError: `x` does not broadcast to `shape`.

    >>> tilefill.expand([[1], [2]], (2, 3)).tolist()
    [[1, 1, 1], [2, 2, 2]]
    """
    return _gather((rules.expand, (integers(shape, "sizes"),)), x, out)


@traceable
def repeat(x: Any, repeats: Any, axis: Any = None, *, out: Any = None) -> Any:
    """Copies of each element, next to it, as np.repeat.

    Args:
        x, out: As in `tile`, with the same errors.
        repeats: One count, or a count for each index. With several axes, one count for all or
            such an entry for each.
        axis: One axis or several. None flattens `x` first.

    Raises:
        TypeError: A count is not whole.
        ValueError: A count is negative, their number is wrong, or an axis does not exist.

    >>> tilefill.repeat([[1, 2]], 2, axis=(0, 1)).tolist()
    [[1, 1, 2, 2], [1, 1, 2, 2]]
    >>> tilefill.repeat([1, 2, 3], [2, 0, 1]).tolist()
    [1, 1, 3]
    """
    axes = None if axis is None else (axis,) if type(axis) is int else integers(axis, "axes")
    if type(repeats) is int:
        copies = (repeats,) * (1 if axes is None else len(axes))
        return _gather((rules.repeat, (copies, axes)), x, out)
    if axes is None or len(axes) == 1:
        return _repeat_one_axis(x, repeats, axes, out)
    entries = _entry_for_each(axes, repeats)
    for entry, one_axis in zip(entries, axes, strict=True):
        if type(entry) is not int:  # a plan has one table of counts at most
            x = _repeat_one_axis(x, entry, (one_axis,), None)
    copies = tuple([entry if type(entry) is int else 1 for entry in entries])
    return _gather((rules.repeat, (copies, axes)), x, out)


def _entry_for_each(axes: Shape, repeats: Any) -> list[Any]:
    has_rows = len(getattr(repeats, "shape", ())) == 2 and repeats.shape[0] == len(axes)
    entries = list(host_values(repeats)) if has_rows else unwrapped(repeats, "repeats")
    if not isinstance(entries, (tuple, list)):
        entries = [entries] * len(axes)
    if len(entries) != len(axes):
        raise ValueError(
            f"got {len(entries)} repeats for axis={axes}; give one count, or an entry for each axis"
        )
    return [int(entry) if isinstance(entry, np.integer) else entry for entry in entries]


@never_traced
def _repeat_one_axis(x: Any, repeats: Any, axes: Shape | None, out: Any) -> Any:
    counts = read_counts(repeats)
    if isinstance(counts, int):
        return _gather((rules.repeat, ((counts,), axes)), x, out)
    if axes is None:
        adapter, x = adapt(x)
        x = adapter.flatten(x)
    arguments = (axes[0] if axes else 0, len(counts.values), counts.total)
    return _gather((rules.repeat_by_counts, arguments), x, out, counts=counts)


@traceable
def pad(
    x: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    value: Any = None,
    out: Any = None,
) -> Any:
    """`x` with borders, as np.pad.

    Args:
        x, out: As in `tile`, with the same errors.
        pad_width: One width, one (before, after) pair, a pair for each axis, or a dictionary from
            axis to width or pair.
        mode: "constant", "edge", "reflect", "symmetric" or "wrap".
        constant_values: One value, one (before, after) pair, or a pair for each axis.
        value: Instead, a scalar or a colour that broadcasts over the result's trailing axes.

    Raises:
        ValueError: A width is negative, the mode is unknown or takes no value, a value has the
            wrong shape, or a mode other than "constant" would extend an empty axis.
        OverflowError, TypeError: A value does not fit the dtype of `x`.

    >>> tilefill.pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    >>> tilefill.pad([[1, 2]], ((1, 0), (0, 0)), value=(8, 9)).tolist()
    [[8, 9], [1, 2]]
    """
    check_pad_mode(mode)
    if isinstance(pad_width, dict):
        x = x if hasattr(x, "shape") else host_values(x)
    widths = pad_widths(pad_width, len(x.shape) if isinstance(pad_width, dict) else 0)
    is_sided = type(constant_values) not in NUMBERS
    has_constant_values = is_sided or constant_values != 0
    if mode != "constant":
        if has_constant_values or value is not None:
            raise ValueError(
                f"mode {mode!r} takes no constant; leave it away or use mode='constant'"
            )
        return _gather((rules.pad, (widths, mode, False)), x, out)
    if value is None:
        value = _as_lists(constant_values) if is_sided else constant_values
    elif has_constant_values:
        raise ValueError("got both value and constant_values; pass one of them")
    return _gather((rules.pad, (widths, mode, is_sided)), x, out, value)


def _as_lists(value: Any, depth: int = 2) -> Any:
    """The two levels of constant_values as lists, since a tuple could be taken for a record."""
    if not depth or not isinstance(value, (tuple, list)):
        return value
    return [_as_lists(entry, depth - 1) for entry in value]
