"""The C++ row kernels and thread pool."""

from typing import Any

from .. import _tilefill_native as native
from .._plan.lowering import Loops, Strides, lower, with_factors
from .._plan.maps import Plan
from .._values.conversion import NATIVE_TYPES, Conversion
from .._values.ranges import report_overflow
from . import Launch, grouped, numpy

_CACHE_LINE = 64


def prepare(plan: Plan, strides: Strides, conversion: Conversion | None) -> Launch:
    if conversion is not None:
        return _prepare_converting(plan, strides, conversion)
    run = native.Program(*lower(plan, strides))
    if plan.is_batch:
        return lambda out, batch, constant, *_: run(out, batch.items, constant, None)
    return run


def prepare_objects(plan: Plan, strides: Strides) -> Launch:
    """For a batch of objects, whose items NumPy would take too long to start on."""
    run = native.Program(*lower(plan, strides)).run_on_objects
    return lambda out, batch, constant, *_: run(out, batch.items, constant)


def _prepare_converting(plan: Plan, strides: Strides, conversion: Conversion) -> Launch:
    types, factors, is_batch = conversion.native_types, conversion.factors, plan.is_batch
    moves_bytes = not (conversion.source.dtype.hasobject or conversion.result.dtype.hasobject)
    if types is None and is_batch and not plan.is_packed and moves_bytes:
        return grouped.prepare(plan, strides, prepare)
    if types is None:
        return numpy.prepare(plan, strides, conversion)
    lowered = lower(plan, with_factors(strides, plan, factors))
    plane = 0 if factors is None else factors.strides[0]
    fields = *map(NATIVE_TYPES.index, types), factors is not None, conversion.steps.divides, plane
    run = native.Program(*_for_tiling(plan, lowered, conversion.source.dtype.itemsize), fields)

    def launch(out: Any, source: Any, constant: Any, counts: Any, given: Conversion) -> None:
        if run(out, source.items if is_batch else source, constant, None, given.factors):
            report_overflow()

    return launch


def _for_tiling(plan: Plan, lowered: Loops, source_size: int) -> Loops:
    """Puts the loop that reads neighbours next to the one that writes them."""
    if len(lowered.loops) < 2 or plan.sided or plan.is_batch:
        return lowered
    *outer, last = lowered.loops
    if abs(last.source_stride) > _CACHE_LINE > source_size and last.size >= 8:
        outer.sort(key=lambda loop: loop.source_stride == source_size and loop.size >= 8)
    return lowered._replace(loops=(*outer, last))
