"""Between the two ways to write a kernel: a function of a Call, and a prepared launch."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._backends import Prepare
from .._plan.lowering import strides_of
from .._plan.maps import Plan
from .._tilefill_native import Counts

VALUE_KERNELS = ("Fill", "ZerosLike", "OnesLike")
BATCH_KERNELS = ("PadBatch", "ExtendBatch", "Pack")
KERNELS = (*VALUE_KERNELS, "Tile", "BroadcastTo", "Pad", "MirrorPad", "Repeat", *BATCH_KERNELS)
# These are rules that run on the kernels above, so no function can be registered for them.
ONNX_RULES = {
    "onnx.Pad": "'Pad' and 'MirrorPad'",
    "onnx.Expand": "'BroadcastTo'",
    "onnx.Tile": "'Tile'",
    "onnx.ConstantOfShape": "'Fill'",
}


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

    def __init__(self, prepare: Prepare) -> None:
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
        self.prepare(call.plan, strides, None)(out, source, constant, counts, None)


# By the name of their back end, whatever has been registered over them since.
BUILT_IN: dict[str, BuiltinKernel] = {}


def built_in_for(device: str, in_numpy: bool) -> BuiltinKernel:
    if device not in BUILT_IN:
        raise ValueError(
            f"this call converts elements, which no kernel on {device} is asked to do; "
            "make it on the host"
        )
    return BUILT_IN["numpy" if in_numpy else device]


def call_kernel(func: Callable[[Call], object], call: Call) -> None:
    returned = func(call)
    # Ignoring a returned tensor would hand the caller uninitialised memory.
    if returned is not None and returned is not call.out:
        raise TypeError(
            f"the kernel {call.name!r} returned a value; it must write into call.out instead"
        )
