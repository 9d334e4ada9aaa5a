"""The array functions that copy an array's elements into a larger one."""

from typing import Any

import numpy as np

from .._arguments.public import traceable
from .._arguments.sizes import counts_beside, host_values, integers, read_counts, unwrapped
from .._libraries.lookup import adapt, adapt_target
from .._libraries.operands import operand, traced_with
from .._plan import Shape, rules
from .._run.checks import check_target
from .._run.execute import execute
from .._run.job import gather_job
from .._values.counts import AnyCounts, length_of

NO_VALUE: Any = object()  # None is a value, in an array of objects


def gather(
    recipe: rules.Recipe, x: Any, out: Any, value: Any = NO_VALUE, counts: Any = None
) -> Any:
    adapter, x = adapt(x)
    adapter = adapter if value is NO_VALUE else traced_with(adapter, value)
    constant = None if value is NO_VALUE else operand(value, adapter)
    target = None if out is None else adapt_target(out)
    if target is not None and not adapter.is_lazy:  # which refuses any out
        check_target(target[0], adapter)
    result = execute(gather_job(recipe, adapter, x, constant, counts), target)
    return result if out is None else out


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
    return gather((rules.tile, (integers(reps, "repetitions"),)), x, out)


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
    return gather((rules.expand, (integers(shape, "sizes"),)), x, out)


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
        return gather((rules.repeat, (copies, axes)), x, out)
    if axes is None or len(axes) == 1:
        has_entries = axes is not None and isinstance(unwrapped(axis, "axes"), (tuple, list))
        return _repeat_one_axis(x, _only_entry(repeats) if has_entries else repeats, axes, out)
    entries = _entry_for_each(axes, repeats)
    for entry, one_axis in zip(entries, axes, strict=True):
        if type(entry) is not int:  # a plan has one table of counts at most
            x = _repeat_one_axis(x, entry, (one_axis,), None)
    copies = tuple([entry if type(entry) is int else 1 for entry in entries])
    return gather((rules.repeat, (copies, axes)), x, out)


def _only_entry(repeats: Any) -> Any:
    """For a tuple of one axis. Its counts may come as the one entry, or by themselves."""
    if isinstance(repeats, (tuple, list)):
        return repeats[0] if len(repeats) == 1 else repeats
    shape: Shape = getattr(repeats, "shape", ())
    return repeats[0] if len(shape) == 2 and shape[0] == 1 else repeats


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


def _repeat_one_axis(x: Any, repeats: Any, axes: Shape | None, out: Any) -> Any:
    counts = counts_beside(x, repeats) or read_counts(repeats)
    if not isinstance(counts, AnyCounts):
        return gather((rules.repeat, ((counts,), axes)), x, out)
    if axes is None:
        adapter, x = adapt(x)
        x = adapter.flatten(x)
    arguments = (axes[0] if axes else 0, length_of(counts), counts.total)
    return gather((rules.repeat_by_counts, arguments), x, out, counts=counts)
