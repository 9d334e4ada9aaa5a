"""The array functions that copy an array's elements into a larger one."""

from typing import Any

import numpy as np

from . import _rules as rules
from ._arguments import check_pad_mode, integers, pad_widths, unwrapped
from ._arrays.lookup import adapt
from ._arrays.values import NUMBERS, host_values, read_counts
from ._errors import ERRORS, name_operation
from ._plan import Shape
from ._routing import gather
from ._tracing import never_traced


def tile(x: Any, reps: Any, *, out: Any = None) -> Any:
    """Copies of all of `x`, side by side, as np.tile and torch's Tensor.repeat.

    >>> tilefill.tile([1, 2], (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    try:
        return gather(rules.tile, (integers(reps, "repetitions"),), x, out)
    except ERRORS as error:
        name_operation(error, "tile")
        raise


def expand(x: Any, shape: Any, *, out: Any = None) -> Any:
    """np.broadcast_to, written out.

    >>> tilefill.expand([[1], [2]], (2, 3)).tolist()
    [[1, 1, 1], [2, 2, 2]]
    """
    try:
        return gather(rules.expand, (integers(shape, "sizes"),), x, out)
    except ERRORS as error:
        name_operation(error, "expand")
        raise


def repeat(x: Any, repeats: Any, axis: Any = None, *, out: Any = None) -> Any:
    """Copies of each element, next to it, as np.repeat and torch's repeat_interleave.

    `repeats` is one count, or a count for each index. With several axes it is one count, or an
    entry for each axis.

    >>> tilefill.repeat([[1, 2]], 2, axis=(0, 1)).tolist()
    [[1, 1, 2, 2], [1, 1, 2, 2]]
    >>> tilefill.repeat([1, 2, 3], [2, 0, 1]).tolist()
    [1, 1, 3]
    """
    try:
        axes = None if axis is None else (axis,) if type(axis) is int else integers(axis, "axes")
        if type(repeats) is int:
            return gather(
                rules.repeat, ((repeats,) * (1 if axes is None else len(axes)), axes), x, out
            )
        if axes is None or len(axes) == 1:
            return _repeat_one_axis(x, repeats, axes, out)
        has_rows = len(getattr(repeats, "shape", ())) == 2 and repeats.shape[0] == len(axes)
        entries = list(host_values(repeats)) if has_rows else unwrapped(repeats, "repeats")
        if not isinstance(entries, (tuple, list)):
            entries = [entries] * len(axes)
        if len(entries) != len(axes):
            raise ValueError(
                f"got {len(entries)} repeats for axis={axes}; give one count, or an entry for each "
                "axis"
            )
        entries = [int(entry) if isinstance(entry, np.integer) else entry for entry in entries]
        for entry, one_axis in zip(entries, axes, strict=True):
            if type(entry) is not int:  # a plan has one table of counts at most
                x = _repeat_one_axis(x, entry, (one_axis,), None)
        copies = tuple([entry if type(entry) is int else 1 for entry in entries])
        return gather(rules.repeat, (copies, axes), x, out)
    except ERRORS as error:
        name_operation(error, "repeat")
        raise


@never_traced
def _repeat_one_axis(x: Any, repeats: Any, axes: Shape | None, out: Any) -> Any:
    counts = read_counts(repeats)
    if isinstance(counts, int):
        return gather(rules.repeat, ((counts,), axes), x, out)
    if axes is None:
        adapter, x = adapt(x)
        x = adapter.flatten(x)
    arguments = (axes[0] if axes else 0, len(counts.values), counts.total)
    return gather(rules.repeat_by_counts, arguments, x, out, counts)


def pad(
    x: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    value: Any = None,
    out: Any = None,
) -> Any:
    """`x` with borders, as np.pad in the modes constant, edge, reflect, symmetric and wrap.

    `constant_values` goes by axis and side, as in NumPy. `value` is instead a scalar or a colour
    that broadcasts over the result's trailing axes.

    >>> tilefill.pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    >>> tilefill.pad([[1, 2]], ((1, 0), (0, 0)), value=(8, 9)).tolist()
    [[8, 9], [1, 2]]
    """
    try:
        check_pad_mode(mode)
        if isinstance(pad_width, dict) and not hasattr(x, "shape"):
            x = host_values(x)
        widths = pad_widths(pad_width, len(x.shape) if isinstance(pad_width, dict) else 0)
        is_number = type(constant_values) in NUMBERS
        has_sides = not is_number or constant_values != 0
        if mode != "constant":
            if has_sides or value is not None:
                raise ValueError(
                    f"mode {mode!r} takes no constant; leave it away or use mode='constant'"
                )
            return gather(rules.pad, (widths, mode), x, out)
        if value is None:
            return gather(
                rules.pad,
                (widths, mode, not is_number),
                x,
                out,
                None,
                constant_values,
                not is_number,
            )
        if has_sides:
            raise ValueError("got both value and constant_values; pass one of them")
        return gather(rules.pad, (widths, mode), x, out, None, value)
    except ERRORS as error:
        name_operation(error, "pad")
        raise
