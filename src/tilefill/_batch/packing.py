"""Writes items one after another, with no padding."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .._arguments.converting import Asked
from .._arguments.placement import least_rank, named_axes
from .._arguments.sizes import integers
from .._libraries.opaque import OpaqueAdapter
from .._plan import Shape, rules
from .._plan.layout import MAX_AXES
from .._run.checks import check_out_shape, check_target
from .._run.converting import check_elements
from .._run.job import Job, Target
from .._values.conversion import Conversion
from .loose import joined
from .padding import unused_constant, written
from .readings import AS_THEY_ARE, Reading, no_items
from .slots import check_other_axes

_AGREE = "make the items agree, name that axis too, or use pad_batch"


def pack_items(
    reading: Reading, axis: Any, asked: Asked, out: Target | None
) -> tuple[Any, NDArray[np.int64]]:
    """Checks the items, and returns their values and how many of those each has."""
    batch, loose = reading.batch, [tuple(x.shape) for _, x in reading.loose]
    rank = len(loose[0] if loose else batch.shape[1:])
    if rank == 0:
        raise ValueError("scalar items have no axis to pack along; pass rows, such as [[1], [2]]")
    named = () if axis is None else integers(axis, "axes")
    if not named:
        raise ValueError(f"axis={axis} names no axis to pack along; name one or more")
    if not loose and batch.shape[1:] == (0,):
        shape = _shape_of_nothing(named, out)
        nothing = Reading(reading.result, reading.source, no_items(reading.source, shape))
        reading = reading if shape == (0,) else nothing
        return packed(reading, named_axes(named, len(shape)), asked, out), batch.lengths()[:, 0]
    axes = named_axes(named, rank)
    check_other_axes(batch, axes, _AGREE)
    values = packed(reading, axes, asked, out)
    return values, (np.array(loose) if loose else batch.lengths())[:, axes].prod(axis=1)


def _shape_of_nothing(named: Shape, out: Target | None) -> Shape:
    """With no items, or only `[]`, just the other arguments can tell an item's shape."""
    others = list(out[1].shape[1:]) if out else []
    rank = min(max(len(named) + len(others), least_rank(named)), MAX_AXES)
    axes = named_axes(named, rank)
    return tuple([others.pop(0) if others and axis not in axes else 0 for axis in range(rank)])


def packed(
    reading: Reading,
    axes: Shape = (0,),
    asked: Asked = AS_THEY_ARE.asked,
    out: Target | None = None,
) -> Any:
    """The items one after another, each with its `axes` flattened into the first."""
    result, source, items, tracked, origins, loose, _ = reading
    if out is not None:
        check_target(out[0], result, any_device=items.on_host)
    if loose:
        return cast(OpaqueAdapter, result).deliver(joined(reading, axes, asked, _AGREE), out)
    longest = items.shape[1:]
    conversion = asked.conversion(source, result, longest, lambda axis: axis not in axes)
    rows, rows_conversion, agreeing = items, conversion, 0
    if axes != (0,):
        # The last of the axes stay loops of their own, if the items agree on them: to flatten an
        # axis may take a row of the table for each index of those before it.
        count = 1 + max([i for i, axis in enumerate(axes) if items.is_uneven(axis)], default=0)
        order = rules.with_first(axes, len(longest))
        rows, agreeing = items.flattened(order, count), len(axes) - count
        rows_conversion = conversion and _for_flattened(conversion, order, count)
    rows = rows.packed()
    job = Job(
        (rules.pack, (rows.packed_length(), rows.ragged_axes, agreeing)),
        result,
        rows,
        unused_constant(result),
        tracked=tracked,
        origins=origins,
        flattened=None if axes == (0,) else (items, axes),
        conversion=rows_conversion,
    )
    if out is not None:
        check_out_shape(tuple(out[1].shape), job.plan.result_shape)
    try:
        return written(job, out)
    except (ValueError, OverflowError):
        if job.flattened and conversion and conversion.may_fail:  # to name the item, and not a row
            check_elements(items, conversion, on_host=items.on_host)
        raise


def _for_flattened(conversion: Conversion, order: Shape, count: int) -> Conversion:
    """For items as `Batch.flattened` leaves them. No factor varies along the axes that it joins."""
    factors = conversion.factors
    if not isinstance(factors, np.ndarray):
        return conversion
    factors = np.expand_dims(factors, tuple(range(1, 2 + len(order) - factors.ndim)))
    factors = factors.transpose(0, *[1 + axis for axis in order])
    factors = np.ascontiguousarray(factors.squeeze(tuple(range(1, count))))
    return Conversion(conversion.source, conversion.result, conversion.steps, factors)
