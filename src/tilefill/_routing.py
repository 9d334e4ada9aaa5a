"""Sends a call to be run now, or to be recorded by autograd, torch.compile or Dask."""

from typing import Any

import numpy as np

from . import _rules as rules
from . import _tilefill_native as native
from ._arrays.base import Adapter
from ._arrays.lookup import adapt, adapt_target
from ._arrays.values import operand, side_values
from ._dispatch import Rule, check_out_shape, check_out_strides, prepare, run_on_host
from ._memory import making_room
from ._operands import View
from ._plan import Shape
from ._running import check_target, create, write
from ._tracing import is_traced, never_traced

NO_VALUE: Any = object()


def gather(
    rule: Rule,
    arguments: tuple[Any, ...],
    x: Any,
    out: Any,
    counts: native.Counts | None = None,
    value: Any = NO_VALUE,
    sided: bool = False,
) -> Any:
    if type(x) is np.ndarray and out is None:
        if value is NO_VALUE:
            return run_on_host(rule, arguments, x, counts)
        if (scalar := native.plain_scalar(value, x.dtype)) is not None:
            return run_on_host(rule, arguments, x, None, scalar)
    if is_traced(x) and (out is None or is_traced(out)):
        from ._deferred import constants
        from ._deferred import torch as recorded

        tensor = None if value is NO_VALUE else constants.traced_constant(value, x.dtype)
        return recorded.gather(rule(tuple(x.shape), *arguments), x, tensor, counts, out)
    return _gather_adapted(rule, arguments, x, out, counts, value, sided)


@never_traced
def _gather_adapted(
    rule: Rule,
    arguments: tuple[Any, ...],
    x: Any,
    out: Any,
    counts: native.Counts | None,
    value: Any,
    sided: bool,
) -> Any:
    adapter, x = adapt(x)
    constant = None
    if value is not NO_VALUE:
        constant = side_values(value, adapter, len(x.shape)) if sided else operand(value, adapter)
    if out is None:
        if adapter.defers(x):
            return _record(rule, arguments, adapter, x, constant, counts)
        return create(rule, arguments, adapter, adapter.view(x), constant, counts)

    if adapter.library == "Dask":
        raise TypeError("out= cannot take a lazy result; use dask.array.store(result, out)")
    target, array = adapt_target(out)
    check_target(target, adapter)
    if adapter.defers(x) or target.defers(array):
        return assign_recorded(target, out, gather(rule, arguments, x, None, counts, value, sided))
    write(rule, arguments, target, target.writable_view(array), adapter.view(x), constant, counts)
    target.mark_written(array)
    return out


@making_room
def _record(
    rule: Rule,
    arguments: tuple[Any, ...],
    adapter: Adapter,
    x: Any,
    constant: Any,
    counts: native.Counts | None,
) -> Any:
    plan = rule(tuple(x.shape), *arguments)
    if adapter.library == "Dask":
        from ._deferred import dask as lazy

        return lazy.gather(plan, x, constant, counts)
    from ._deferred import torch as recorded

    return recorded.gather(
        plan, x, None if constant is None else recorded.as_tensor(constant, adapter), counts
    )


def assign_recorded(target: Adapter, out: Any, result: Any) -> Any:
    """Copies a result into `out` so that autograd sees it."""
    from ._deferred import torch as recorded

    check_out_shape(tuple(out.shape), tuple(result.shape))
    if target.library != "PyTorch":
        raise TypeError(
            "a gradient cannot flow into a NumPy out; pass a tensor, or detach the input"
        )
    check_out_strides(target.writable_view(out))
    adapter, result = adapt(result)
    if adapter.library != "PyTorch":
        result = recorded.as_tensor(adapter.view(result), target)
    return out.copy_(result)


def create_filled(
    adapter: Adapter, shape: Shape, value: View, kernel: str = "Fill", model: Any = None
) -> Any:
    """`model` is the array whose chunks a lazy result follows."""
    if adapter.library == "Dask":
        from ._deferred import dask as lazy

        return lazy.filled(rules.fill(value.shape, shape, kernel), value, model)
    return create(rules.fill, (shape, kernel), adapter, value)


def create_zeros(adapter: Adapter, shape: Shape, kernel: str = "Fill", model: Any = None) -> Any:
    zero = adapter.zero()
    if adapter.device_type == "cpu" and adapter.library != "Dask" and not adapter.quantization:
        shape, _, is_builtin = prepare(rules.fill, (shape, kernel), "cpu", zero)
        if is_builtin:  # untouched pages are zeros already, and cost nothing until they are used
            return adapter.finish(adapter.allocate(shape, zeroed=True)[0])
    return create_filled(adapter, shape, zero, kernel, model)


def fill_in_place(target: Adapter, array: Any, value: View) -> None:
    arguments, view = (tuple(array.shape),), target.writable_view(array)
    if target.defers(array):
        from ._deferred import torch as recorded

        prepare(rules.fill, arguments, target.device_type, value, None, view)  # for its checks
        recorded.fill(array, recorded.as_tensor(value, target))
        return
    write(rules.fill, arguments, target, view, value)
    target.mark_written(array)
