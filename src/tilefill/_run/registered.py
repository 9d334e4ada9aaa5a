"""Launches for kernel functions that someone registered in place of built-in ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends import Launch
from .._plan import rules
from .._plan.lowering import Strides
from .._plan.maps import Plan
from .._tilefill_native import Batch, check_in_place
from .._values.counts import AnyCounts
from .._values.views import stretched
from .calls import VALUE_KERNELS, Call, call_kernel
from .converting import converted_source


def as_launch(func: Callable[[Call], object], plan: Plan, strides: Strides, context: Any) -> Launch:
    """A registered function only moves elements, so first convert the source and cut the items."""
    source_name = "items" if plan.is_batch else "value" if plan.kernel in VALUE_KERNELS else "input"
    shape, unjoined = plan.shape, plan._replace(joined=0)

    def launch(
        out: Any, source: Any, constant: Any, counts: AnyCounts | None, conversion: Any
    ) -> None:
        if conversion:
            source = converted_source(source, plan, conversion)
        shown = unjoined
        if plan.is_packed:
            shown = rules.pack(source.shape, shape[0], source.ragged_axes)
        elif plan.is_batch:
            source = source.cut(shape[1:], plan.extends_items)
            shown = _for_items(plan, source)
        check_in_place(out, source, constant, counts)
        inputs = {source_name: source}
        if constant is not None:
            inputs["constant_value"] = (
                stretched(constant, (len(shape), 2)) if plan.sided else constant
            )
        if counts is not None:
            inputs["repeats"] = counts.values
        if plan.joined and isinstance(out, np.ndarray):
            out = out.reshape(shape)
        elif plan.joined:
            out = out._replace(shape=shape, strides=strides.out)
        call_kernel(func, Call(plan.kernel, inputs, {}, out, shown, None, context))

    return launch


def _for_items(plan: Plan, items: Batch) -> Plan:
    """The plan of a padded batch, for its items as they are now."""
    modes = {kind: mode for mode, kind in rules.PAD_MODES.items()}
    mode = next((modes[axis.map] for axis in plan.axes if axis.map in modes), "constant")
    own = rules.pad_batch(items.shape, plan.shape, items.ragged_axes, mode)
    return own._replace(kernel=plan.kernel)
