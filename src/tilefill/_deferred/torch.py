"""Operators for autograd and torch.compile. They cost 15 µs a call, so nothing else uses them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _rules as rules
from .._arrays.base import Adapter
from .._arrays.items import read_items
from .._arrays.lookup import adapt
from .._arrays.values import operand, side_values
from .._dispatch import check_out_shape, given_plan
from .._layout import check_size
from .._operands import Batch, DeviceArray, View
from .._plan import CONSTANT, COUNTS, IDENTITY, REPEAT, WRAP, Axis, Map, Plan, Shape
from .._running import create
from .._tilefill_native import Counts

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
) -> Tensor:
    adapter, x = adapt(x)
    value = None
    if constant is not None:
        value = side_values(constant, adapter, x.ndim) if sided else operand(constant, adapter)
    table = None if counts is None else Counts(counts.contiguous().numpy())
    plan = _decode(kernel, axes, sided, flat)
    result: Tensor = create(given_plan, (plan,), adapter, adapter.view(x), value, table)
    return result


@_gather.register_fake
def _(
    x: Tensor, constant: Any, counts: Any, kernel: str, axes: Sequence[int], sided: bool, flat: bool
) -> Tensor:
    return x.new_empty(_decode(kernel, axes, sided, flat).result_shape)


def _remember_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, _, counts, *encoded = inputs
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
    return gradient.to(dtype).reshape(ctx.shape), None, None, None, None, None, None


_gather.register_autograd(_scatter, setup_context=_remember_gather)


def gather(plan: Plan, x: Tensor, constant: Tensor | None, counts: Counts | None) -> Tensor:
    # The counts are copied because the backward pass needs them as they are now.
    table = None if counts is None else torch.from_numpy(counts.values.copy())
    fields = [field for axis in plan.axes for field in (int(axis.map), *axis[1:])]
    if not torch.compiler.is_compiling():
        check_size(plan.result_shape, x.element_size())
    result: Tensor = _gather(x, constant, table, plan.kernel, fields, plan.sided, plan.flat)
    return result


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


def pad_batch(
    items: tuple[Any, ...], adapter: Any, constant: View, shape: Shape, left: bool
) -> Tensor:
    tensors = [
        item if isinstance(item, Tensor) else as_tensor(item, adapter).to(adapter.torch_device)
        for item in items
    ]
    result: Tensor = _pad_batch(tensors, as_tensor(constant, adapter), shape, left)
    return result


def as_tensor(view: View, adapter: Adapter) -> Tensor:
    """Stored values as a tensor of the adapter's dtype, where they are."""
    tensor: Tensor
    if isinstance(view, DeviceArray):
        tensor = torch.as_tensor(view.owner)
    else:
        tensor = adapter.from_numpy(np.array(view, order="C"))  # type: ignore[attr-defined]
    return tensor


def traced_constant(value: Any, dtype: torch.dtype) -> Tensor:
    """Wide enough to keep the value exact; the operator then casts it by the usual rule."""
    if isinstance(value, Tensor):
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError("no gradient flows to a pad value; pass value.detach()")
        return value
    if dtype.is_floating_point or dtype.is_complex or dtype is torch.bool:
        wide, convert = (torch.complex128, complex) if dtype.is_complex else (torch.float64, float)
        return torch.tensor(_converted(value, convert), dtype=wide, device="cpu")
    wide = torch.uint64 if dtype is torch.uint64 else torch.int64
    return torch.tensor(_converted(value, int), dtype=wide, device="cpu")


def _converted(value: Any, convert: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return [_converted(entry, convert) for entry in value]
    return convert(value)


def assign(out: Tensor, result: Tensor) -> Tensor:
    check_out_shape(tuple(out.shape), tuple(result.shape))
    if out.dtype != result.dtype:
        raise TypeError(
            f"out holds {out.dtype} but the result is {result.dtype}; pass an out that matches"
        )
    if 0 in [stride for stride, size in zip(out.stride(), out.shape, strict=True) if size > 1]:
        raise ValueError("out overlaps itself, as an expanded view does; pass out.clone()")
    return out.copy_(result)


def fill(out: Tensor, value: Tensor) -> None:
    if value.numel() == 1:
        out.fill_(value.reshape(()))
    else:
        out.copy_(value.reshape(value.shape[-out.ndim :]))
