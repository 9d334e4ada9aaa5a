"""Operators for autograd and torch.compile. They cost 15 µs a call, so nothing else uses them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import _rules as rules
from .._arrays.base import Adapter
from .._arrays.items import read_items
from .._arrays.lookup import adapt, adapt_target
from .._arrays.values import operand, side_values
from .._dispatch import check_out_shape, check_out_strides, given_plan
from .._layout import MAX_SIZE, check_size
from .._memory import making_room
from .._operands import Batch, DeviceArray, View
from .._plan import CONSTANT, COUNTS, IDENTITY, REPEAT, WRAP, Axis, Map, Plan, Shape
from .._running import check_target, create
from .._tilefill_native import Counts
from .._tracing import never_traced

_FIELDS = len(Axis._fields)


def _decode(kernel: str, fields: Sequence[int], sided: bool, flat: bool) -> Plan:
    rows = [fields[i : i + _FIELDS] for i in range(0, len(fields), _FIELDS)]
    return Plan(kernel, tuple(Axis(Map(int(row[0])), *row[1:]) for row in rows), sided, flat)


@torch.library.custom_op("tilefill::gather", mutates_args=())
def _gather(
    x: Tensor,
    constant: Tensor | None,
    counts: Tensor | None,
    kernel: str,
    axes: Sequence[int],
    sided: bool,
    flat: bool,
    out: Tensor | None = None,
) -> Tensor:
    """`out` is only checked, which needs its memory. The caller copies the result into it."""
    adapter, x = adapt(x)
    if out is not None:
        target, out = adapt_target(out)
        check_target(target, adapter)
        check_out_strides(target.writable_view(out))
    value = None
    if constant is not None:
        value = side_values(constant, adapter, x.ndim) if sided else operand(constant, adapter)
    table = None if counts is None else Counts(counts.contiguous().numpy())
    plan = _decode(kernel, axes, sided, flat)
    result: Tensor = create(given_plan, (plan,), adapter, adapter.view(x), value, table)
    return result


@_gather.register_fake
def _(
    x: Tensor,
    constant: Any,
    counts: Any,
    kernel: str,
    axes: Sequence[int],
    sided: bool,
    flat: bool,
    out: Any = None,
) -> Tensor:
    return x.new_empty(_decode(kernel, axes, sided, flat).result_shape)


def _remember_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, _, counts, *encoded, _ = inputs
    ctx.plan, ctx.shape = _decode(*encoded), x.shape
    ctx.save_for_backward(counts)


def _scatter(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """Each source element gets the sum over its copies, by operations that differentiate again."""
    dtype = gradient.dtype
    gradient = gradient.reshape(ctx.plan.shape)
    for i, axis in enumerate(ctx.plan.axes):
        if axis.map is IDENTITY or (axis.map is not COUNTS and axis.size == axis.length):
            continue
        if axis.map is CONSTANT:
            gradient = gradient.narrow(i, -axis.start, axis.length)
            continue
        # Sums over many copies would stall in half precision.
        gradient = gradient.float() if dtype.itemsize < 4 else gradient
        if axis.map is REPEAT:
            gradient = torch.unflatten(gradient, i, (axis.length, axis.copies)).sum(i + 1)
        elif axis.map is WRAP and axis.start == 0 and axis.size % axis.length == 0:
            gradient = torch.unflatten(gradient, i, (axis.size // axis.length, axis.length)).sum(i)
        else:
            if axis.map is COUNTS:
                indices = torch.repeat_interleave(
                    ctx.saved_tensors[0].to(gradient.device), output_size=axis.size
                )
            else:
                indices = axis.source_index(torch.arange(axis.size, device=gradient.device))
            shape = (*gradient.shape[:i], axis.length, *gradient.shape[i + 1 :])
            gradient = gradient.new_zeros(shape).index_add(i, indices, gradient)
    return gradient.to(dtype).reshape(ctx.shape), *[None] * (len(ctx.needs_input_grad) - 1)


_gather.register_autograd(_scatter, setup_context=_remember_gather)


def gather(
    plan: Plan, x: Tensor, constant: Tensor | None, counts: Counts | None, out: Tensor | None = None
) -> Tensor:
    # The counts are copied because the backward pass needs them as they are now.
    table = None if counts is None else torch.from_numpy(counts.values.copy())
    fields = [field for axis in plan.axes for field in (int(axis.map), *axis[1:])]
    # Asking outright would tie a graph with dynamic shapes to the answer.
    is_too_large = statically_known_true(math.prod(plan.shape) * x.element_size() > MAX_SIZE)
    if is_too_large or not torch.compiler.is_compiling():
        check_size(plan.result_shape, x.element_size())
    arguments = (x, constant, table, plan.kernel, fields, plan.sided, plan.flat)
    if out is None:
        result: Tensor = _gather(*arguments)
        return result
    _check_traced_out(out, plan.result_shape, x.dtype)
    return out.copy_(_gather(*arguments, out.detach()))


def _check_traced_out(out: Tensor, shape: Shape, dtype: torch.dtype) -> None:
    """The faults that would stop the trace, or that autograd's copy of `out` would hide."""
    check_out_shape(tuple(out.shape), shape)
    if out.dtype != dtype:
        raise TypeError(
            f"out holds {out.dtype} but the result is {dtype}; pass an out that matches"
        )
    if out.is_contiguous():
        return
    # The quick test of overlaps_itself, without sorting strides that may be symbols.
    axes = [(size, stride) for size, stride in zip(shape, out.stride(), strict=True) if size > 1]
    for size, stride in axes:
        reach = sum([(length - 1) * step for length, step in axes if step <= stride])
        if reach >= size * stride:  # this axis does not step over all the finer ones
            return _refuse_overlap(shape, out.stride())


@never_traced
def _refuse_overlap(shape: Shape, strides: Shape) -> None:
    check_out_strides(as_strided(np.empty(1, np.uint8), shape, strides))


@torch.library.custom_op("tilefill::pad_batch", mutates_args=())
def _pad_batch(
    items: Sequence[Tensor], constant: Tensor, shape: Sequence[int], left: bool
) -> Tensor:
    adapter, table, _, _ = read_items(tuple(item.detach() for item in items), None, None)
    longest, alike_from, strides = table.survey()
    batch = Batch(table, (len(items), *longest), (0, *strides), table.dtype)
    result: Tensor = create(
        rules.pad_batch,
        (tuple(shape), alike_from, left),
        adapter,
        batch,
        operand(constant, adapter),
    )
    return result


@_pad_batch.register_fake
def _(items: Sequence[Tensor], constant: Tensor, shape: Sequence[int], left: bool) -> Tensor:
    return items[0].new_empty(shape)


def _remember_batch(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shapes, ctx.left = [item.shape for item in inputs[0]], inputs[3]


def _unbatch(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    gradients = []
    for slot, shape in zip(gradient.unbind(), ctx.shapes, strict=True):
        # Negative widths crop the padding away; positive ones stand in for a truncated tail.
        widths: list[int] = []
        for size, length in zip(slot.shape, shape, strict=True):
            widths[:0] = (length - size, 0) if ctx.left and length < size else (0, length - size)
        gradients.append(torch.nn.functional.pad(slot, widths))
    return gradients, None, None, None


_pad_batch.register_autograd(_unbatch, setup_context=_remember_batch)


@making_room
def pad_batch(
    items: tuple[tuple[Any, View], ...], adapter: Any, constant: View, shape: Shape, left: bool
) -> Tensor:
    tensors = [_batch_item(item, stored, adapter) for item, stored in items]
    result: Tensor = _pad_batch(tensors, as_tensor(constant, adapter), shape, left)
    return result


def _batch_item(item: Any, stored: View, adapter: Any) -> Tensor:
    """A tensor with the history of `item`, and the elements that our own cast gave."""
    dtype, device = adapter.torch_dtype, adapter.torch_device
    if not isinstance(item, Tensor) or not (item.requires_grad or item.dtype == dtype):
        return as_tensor(stored, adapter).to(device)
    converted = item.to(device, dtype).reshape(stored.shape)
    if item.dtype != dtype:
        converted.detach().copy_(as_tensor(stored, adapter))
    return converted


@making_room
def as_tensor(view: View, adapter: Adapter) -> Tensor:
    """Stored values as a tensor of the adapter's dtype, where they are."""
    tensor: Tensor
    if isinstance(view, DeviceArray):
        tensor = torch.as_tensor(view.owner)
    else:
        tensor = adapter.from_numpy(np.array(view, order="C"))  # type: ignore[attr-defined]
    return tensor


def fill(out: Tensor, value: Tensor) -> None:
    if value.numel() == 1:
        out.fill_(value.reshape(()))
    else:
        out.copy_(value.reshape(value.shape[-out.ndim :]))
