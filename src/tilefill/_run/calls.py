"""Between the two ways to write a kernel: a function of a Call, and a prepared launch."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backends import Launch
from .._plan.lowering import Strides, strides_of
from .._plan.maps import RAGGED, Plan
from .._tilefill_native import Counts
from .._values.batch import Batch

VALUE_KERNELS = ("Fill", "ZerosLike", "OnesLike")
KERNELS = (*VALUE_KERNELS, "Tile", "BroadcastTo", "Pad", "MirrorPad", "Repeat", "PadBatch")


class Call(NamedTuple):
    """What a kernel function is given. Host tensors are NumPy views of the caller's memory."""

    name: str
    inputs: Mapping[str, Any]
    attrs: Mapping[str, Any]
    out: Any  # just the part to write
    plan: Plan | None  # for a built-in operation: the index maps of that part
    window: Any  # for a new operation: which part that is
    context: Any  # what the back end's start() returned


class BuiltinKernel:
    """A kernel function that can do its planning ahead of the call."""

    def __init__(self, prepare: Callable[[Plan, Strides], Launch]) -> None:
        self.prepare = prepare

    def __call__(self, call: Call) -> None:
        if call.plan is None:
            raise TypeError(
                f"a built-in kernel runs plans, and {call.name!r} has none; write a kernel function"
            )
        inputs, out = call.inputs, call.out
        source = next(inputs[name] for name in ("input", "value", "items") if name in inputs)
        constant = inputs.get("constant_value")
        counts = Counts(inputs["repeats"]) if "repeats" in inputs else None
        strides = strides_of(call.plan, source.dtype.itemsize, out.strides, source, constant)
        self.prepare(call.plan, strides)(out, source, constant, counts)


def as_launch(func: Callable[[Call], object], plan: Plan, strides: Strides, context: Any) -> Launch:
    """For a kernel function that someone registered in place of a built-in one."""
    source_name = "items" if plan.is_batch else "value" if plan.kernel in VALUE_KERNELS else "input"
    shape, unflattened = plan.shape, plan._replace(flat=False)

    def launch(out: Any, source: Any, constant: Any, counts: Counts | None) -> None:
        inputs = {source_name: source}
        if constant is not None:
            inputs["constant_value"] = constant
        if counts is not None:
            inputs["repeats"] = counts.values
        if plan.flat and isinstance(out, np.ndarray):
            out = out.reshape(shape)
        elif plan.flat:
            out = out._replace(shape=shape, strides=strides.out)
        shown = _showing_left_padding(plan, source) if plan.is_batch else unflattened
        call_kernel(func, Call(plan.kernel, inputs, {}, out, shown, None, context))

    return launch


def _showing_left_padding(plan: Plan, batch: Batch) -> Plan:
    """Kernel functions written for version 0.1 do not read the items' starts. They pad in front
    if a ragged axis starts at -1."""
    start = -1 if batch.items.starts().min(initial=0) < 0 else 0
    axes = [axis._replace(start=start) if axis.map is RAGGED else axis for axis in plan.axes]
    return plan._replace(axes=tuple(axes))


def call_kernel(func: Callable[[Call], object], call: Call) -> None:
    returned = func(call)
    # Ignoring a returned tensor would hand the caller uninitialised memory.
    if returned is not None and returned is not call.out:
        raise TypeError(
            f"the kernel {call.name!r} returned a value; it must write into call.out instead"
        )
