"""The C++ row kernels and thread pool."""

from functools import partial

from .. import _tilefill_native as native
from .._plan.lowering import Strides
from .._plan.maps import Plan
from .._values.conversion import Conversion
from . import Launch, grouped, numpy


def prepare(plan: Plan, strides: Strides, conversion: Conversion | None) -> Launch:
    if conversion is None or conversion.native_types:
        return partial(native.launch, plan)
    moves_bytes = not (conversion.source.dtype.hasobject or conversion.result.dtype.hasobject)
    if plan.is_batch and not (plan.is_packed or plan.extends_items) and moves_bytes:
        return grouped.prepare(plan, strides)
    return numpy.prepare(plan, strides, conversion)
