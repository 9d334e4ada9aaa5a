"""Whether a caller's `out` can take a result."""

import math

from .._plan import Plan, Shape
from .._plan.layout import overlaps_itself
from .._values.views import View
from .adapter import Adapter
from .calls import VALUE_KERNELS
from .job import Placeholder


def check_target(target: Adapter, result: Adapter, *, any_device: bool = False) -> None:
    """`out` may be of another library than the input, but not of another dtype or device."""
    if not target.holds_same_elements(result):
        raise TypeError(
            f"out holds {target.describe()} but the result is {result.describe()}; "
            "pass an out that matches"
        )
    if target.device != result.device and not any_device:
        raise ValueError(
            f"out is on {target.device} but the input is on {result.device}; move one of them"
        )


def check_out(out: View, plan: Plan) -> None:
    """`out` may overlap itself only if one value is written everywhere."""
    check_out_shape(out.shape, plan.result_shape)
    if plan.kernel not in VALUE_KERNELS or math.prod(plan.source_shape) != 1:
        check_out_strides(out)


def check_out_shape(out: Shape, shape: Shape) -> None:
    if out != shape:
        raise ValueError(
            f"out has shape {out} but the result has {shape}; pass an out of that shape"
        )


def check_out_strides(out: View | Placeholder) -> None:
    if 0 not in out.shape and overlaps_itself(out.shape, out.strides, out.dtype.itemsize):
        raise ValueError(
            f"out overlaps itself (shape {out.shape}, strides {out.strides}), "
            "as a broadcast view does; pass an array whose elements are distinct"
        )
