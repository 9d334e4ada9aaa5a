"""Launches for kernel functions that someone registered in place of built-in ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends import Launch
from .._plan import rules
from .._plan.lowering import Strides
from .._plan.maps import Plan
from .._tilefill_native import check_in_place
from .._values.counts import AnyCounts
from .._values.views import stretched
from .calls import VALUE_KERNELS, Call, call_kernel
from .converting import converted_source


def as_launch(func: Callable[[Call], object], plan: Plan, strides: Strides, context: Any) -> Launch:
    """A registered function only moves elements, so first convert the source and cut the items."""
    source_name = "items" if plan.is_batch else "value" if plan.kernel in VALUE_KERNELS else "input"
    shape, unflattened = plan.shape, plan._replace(flat=False)

    def launch(
        out: Any, source: Any, constant: Any, counts: AnyCounts | None, conversion: Any
    ) -> None:
        if conversion:
            source = converted_source(source, plan, conversion)
        shown = unflattened
        if plan.is_packed:
            shown = rules.pack(source.shape, shape[0], source.ragged_axes)
        elif plan.is_batch:
            source = source.cut(shape[1:])
            shown = rules.pad_batch(source.shape, shape, source.ragged_axes)
        check_in_place(out, source, constant, counts)
        inputs = {source_name: source}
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
