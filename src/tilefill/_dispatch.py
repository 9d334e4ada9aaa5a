"""From a rule and the layout of its operands to a function that writes, through the registry."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _registry as registry
from . import _tilefill_native as native
from ._layout import broadcast_strides, check_size, contiguous_strides, overlaps_itself
from ._lowering import Strides
from ._operands import Batch, Launch, Source, View
from ._plan import Plan, Shape

Rule = Callable[..., Plan]
PLAN_CACHE_SIZE = 1024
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
        counts = native.Counts(inputs["repeats"]) if "repeats" in inputs else None
        strides = _strides(call.plan, source, constant, out.strides)
        self.prepare(call.plan, strides)(out, source, constant, counts)


# The result's shape, the function, and whether that is one of ours. A plain tuple is quicker to
# make and to unpack.
Prepared = tuple[Shape, Launch, bool]


def prepare(
    rule: Rule,
    arguments: tuple[Any, ...],
    device: str,
    source: Source,
    constant: View | None = None,
    out: View | None = None,
    backend: str | None = None,
) -> Prepared:
    """Makes every check that depends on shapes and strides. Without `out`, the result is new."""
    backend = backend or registry.selected.get()
    key = (
        rule,
        arguments,
        source.shape,
        source.strides,
        source.dtype,
        device,
        backend,
        constant is not None and (constant.shape, constant.strides),
        out is not None and (out.shape, out.strides),
    )
    cache = registry.derived
    prepared: Prepared | None = cache.get(key)
    if prepared is None:
        plan = rule(source.shape, *arguments)
        prepared = _remember(cache, key, _prepare(plan, device, source, constant, out, backend))
    return prepared


def run_on_host(
    rule: Rule,
    arguments: tuple[Any, ...],
    source: NDArray[Any],
    counts: native.Counts | None = None,
    scalar: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """From a NumPy array to a new one, with the least that a small call can cost."""
    dtype, cache = source.dtype, registry.derived
    key = (rule, arguments, source.shape, source.strides, dtype, registry.selected.get())
    prepared = cache.get(key)
    if prepared is None:
        prepared = _remember(
            cache,
            key,
            _prepare(rule(source.shape, *arguments), "cpu", source, scalar, None, key[-1]),
        )
    result = native.empty(prepared[0], dtype)
    prepared[1](result, source, scalar, counts)
    return result


def _remember(cache: dict[Any, Any], key: Any, prepared: Prepared) -> Prepared:
    if len(cache) >= PLAN_CACHE_SIZE:
        cache.clear()  # planning again costs microseconds, and this needs no lock
    cache[key] = prepared
    return prepared


def backend_for(name: str | None, device: str, dtype: np.dtype[Any]) -> str | None:
    """The back end to ask for: `name`, unless these elements cannot go there."""
    if name is not None and registry.started(name).device != device and dtype.kind in "SU":
        name = None
    if dtype.hasobject:  # counted references and string cells cannot be copied as bytes
        name = "numpy"
    return name


def check_out_shape(out: Shape, shape: Shape) -> None:
    if out != shape:
        raise ValueError(
            f"out has shape {tuple(out)} but the result has {shape}; pass an out of that shape"
        )


def check_out_strides(out: View) -> None:
    if 0 not in out.shape and overlaps_itself(out.shape, out.strides, out.dtype.itemsize):
        raise ValueError(
            f"out overlaps itself (shape {out.shape}, strides {out.strides}), as a broadcast view "
            "does; pass an array whose elements are distinct"
        )


def _prepare(
    plan: Plan,
    device: str,
    source: Source,
    constant: View | None,
    out: View | None,
    name: str | None,
) -> Prepared:
    shape, itemsize = plan.result_shape, source.dtype.itemsize
    check_size(shape, itemsize)
    if out is None:
        out_strides = contiguous_strides(plan.shape if plan.flat else shape, itemsize)
    else:
        check_out_shape(out.shape, shape)
        if plan.kernel not in VALUE_KERNELS or math.prod(source.shape) != 1:
            check_out_strides(out)
        out_strides = contiguous_strides(plan.shape, out.strides[0]) if plan.flat else out.strides
    strides = _strides(plan, source, constant, out_strides)
    backend, kernel = registry.find(plan.kernel, backend_for(name, device, source.dtype), device)
    func = kernel.func
    if 0 in shape or itemsize == 0:
        return shape, write_nothing, True
    if isinstance(func, BuiltinKernel):
        return shape, func.prepare(plan, strides), True
    return shape, _through_call(func, plan, strides, backend.context), False


def _strides(plan: Plan, source: Source, constant: View | None, out: Shape) -> Strides:
    rank = len(plan.axes)
    zeros = (0,) * rank
    if constant is None or not constant.shape:
        constant_strides = (0, 0) if plan.sided else zeros
    else:
        target = (rank, 2) if plan.sided else plan.shape
        constant_strides = broadcast_strides(constant.shape, constant.strides, target)
    source_strides = (zeros + source.strides)[len(source.strides) :]
    return Strides(source.dtype.itemsize, out, source_strides, constant_strides)


def write_nothing(*operands: Any) -> None:
    pass


def _through_call(
    func: Callable[[Call], object], plan: Plan, strides: Strides, context: Any
) -> Launch:
    source_name = "value" if plan.kernel in VALUE_KERNELS else "input"
    shape, unflattened = plan.shape, plan._replace(flat=False)

    def launch(
        out: View, source: Source, constant: View | None, counts: native.Counts | None
    ) -> None:
        inputs: dict[str, Any] = {"items" if isinstance(source, Batch) else source_name: source}
        if constant is not None:
            inputs["constant_value"] = constant
        if counts is not None:
            inputs["repeats"] = counts.values
        if plan.flat:
            out = (
                out.reshape(shape)
                if isinstance(out, np.ndarray)
                else out._replace(shape=shape, strides=strides.out)
            )
        run_kernel_function(func, Call(plan.kernel, inputs, {}, out, unflattened, None, context))

    return launch


def run_kernel_function(func: Callable[[Call], object], call: Call) -> None:
    returned = func(call)
    # Ignoring a returned tensor would hand the caller uninitialised memory.
    if returned is not None and returned is not call.out:
        raise TypeError(
            f"the kernel {call.name!r} returned a value; it must write into call.out instead"
        )


def given_plan(source: Shape, plan: Plan) -> Plan:
    """The rule for a plan that was made earlier."""
    if math.prod(source) != math.prod(plan.source_shape):
        raise ValueError(f"the plan is for a source of shape {plan.source_shape}, not {source}")
    return plan
