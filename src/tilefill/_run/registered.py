"""Launches for kernel functions that someone registered in place of built-in ones.

They are given only what version 0.1 could give them, since they would not notice anything else.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends import Launch
from .._plan import rules
from .._plan.lowering import Strides
from .._plan.maps import RAGGED, Plan
from .._values.batch import Batch
from .._values.counts import AnyCounts
from .._values.views import stretched
from .calls import BUILT_IN, VALUE_KERNELS, Call, built_in_for, call_kernel
from .converting import converted_source
from .job import Job


def as_launch(func: Callable[[Call], object], job: Job, strides: Strides, context: Any) -> Launch:
    """The source is converted first. A crop, a result in another order than C's, or a batch that is
    not simply padded on the right or on the left, goes to the built-in kernel. A device
    that has none is newer than that version, and its kernels do crop."""
    plan, (rule, _), device = job.plan, job.recipe, job.result.device_type
    source_name = "items" if plan.is_batch else "value" if plan.kernel in VALUE_KERNELS else "input"
    shape = plan.shape
    is_crop = rule is not rules.given and plan.kernel in ("Pad", "MirrorPad") and plan.crops
    is_known = not (plan.is_packed or (device in BUILT_IN and (is_crop or job.order)))
    unflattened = plan._replace(flat=False)

    def launch(
        out: Any, source: Any, constant: Any, counts: AnyCounts | None, conversion: Any
    ) -> None:
        shown = _showing_side(plan, source) if plan.is_batch else unflattened
        if shown is None or not is_known:
            kernel = built_in_for(device, out.dtype.hasobject or source.dtype.hasobject)
            return kernel.prepare(plan, strides, conversion)(
                out, source, constant, None, conversion
            )
        inputs = {source_name: converted_source(source, conversion) if conversion else source}
        if constant is not None:
            inputs["constant_value"] = (
                stretched(constant, (len(shape), 2)) if plan.sided else constant
            )
        if counts is not None:
            inputs["repeats"] = counts.values
        if plan.flat and isinstance(out, np.ndarray):
            out = out.reshape(shape)
        elif plan.flat:
            out = out._replace(shape=shape, strides=strides.out)
        call_kernel(func, Call(plan.kernel, inputs, {}, out, shown, None, context))

    return launch


def _showing_side(plan: Plan, batch: Batch) -> Plan | None:
    """A ragged axis that starts at -1 says that all padding is in front."""
    starts = batch.items.starts()
    if not starts.any():
        return plan
    if not np.array_equal(starts, np.minimum(batch.items.lengths() - plan.shape[1:], 0)):
        return None
    axes = [axis._replace(start=-1) if axis.map is RAGGED else axis for axis in plan.axes]
    return plan._replace(axes=tuple(axes))
