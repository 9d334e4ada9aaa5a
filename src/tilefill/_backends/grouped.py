"""Batches on the host with a conversion that only NumPy knows. Short items go a group at a time:
the byte movers bring them together, and NumPy converts them all at once."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._errors import ERRORS
from .._plan import Plan, Shape, rules
from .._plan.lowering import Strides
from .._tilefill_native import Batch, check_in_place
from .._values.conversion import Conversion
from .._values.views import stretched
from . import Launch, numpy


def prepare(plan: Plan, strides: Strides) -> Launch:
    one_by_one = numpy.prepare(plan, strides, None)
    count, slot = plan.shape[0], plan.shape[1:]
    group = numpy.PART // math.prod(slot)
    if group < 4:  # then each item is long enough to hide the Python around it
        return one_by_one

    def copied(batch: Batch) -> NDArray[Any]:
        shape: Shape = (len(batch), *slot)
        own = rules.pad_batch(batch.shape, shape, batch.ragged_axes)
        out, zero = np.empty(shape, batch.dtype), np.zeros((), batch.dtype)
        native.launch(own, out, batch, zero, None, None)
        return out

    def write(out: NDArray[Any], batch: Batch, constant: Any, conversion: Conversion) -> None:
        check_in_place(out, constant)
        padding = stretched(constant, out.shape)
        for first in range(0, count, group):
            some = batch.part(first, group)
            is_real = copied(some.marks(np.array(True), tuple(range(len(slot)))))
            factors = numpy.stretched_factors(conversion, is_real.shape)
            converted = conversion.apply(copied(some)[is_real], [f[is_real] for f in factors])
            slots = numpy.as_bytes(out[first : first + group])
            slots[...] = numpy.as_bytes(padding[first : first + group])
            slots[is_real] = numpy.as_bytes(converted)

    def launch(out: Any, batch: Batch, constant: Any, counts: Any, conversion: Any) -> None:
        try:
            return write(out, batch, constant, conversion)
        except ERRORS:
            pass
        one_by_one(out, batch, constant, counts, conversion)  # which names the item in its error

    return launch
