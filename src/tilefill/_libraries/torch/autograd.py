"""Runs a job so that autograd sees it, and sends gradients back along its plan."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._plan.maps import CONSTANT, COUNTS, IDENTITY, REPEAT, WRAP, Axis, Plan
from ..._run.checks import check_out
from ..._run.execute import create
from ..._run.job import Job, Target
from ..._values.batch import Batch
from ..._values.conversion import Conversion
from ..._values.views import DeviceArray
from . import making_room_for_tensors


def record(job: Job, out: Target | None) -> Any:
    if out is None:
        return _result(job)
    target, array = out
    if not isinstance(array, Tensor):
        raise TypeError(
            "a gradient cannot flow into a NumPy out; pass a tensor, or detach the input"
        )
    plan = job.plan
    check_out(target.view(array), plan)
    if plan.kernel != "Fill":
        return array.copy_(_result(job if job.tracked else replace(job, result=target)))
    value = _as_tensor(job.source, target).reshape(plan.source_shape)
    return array.fill_(value.reshape(())) if value.numel() == 1 else array.copy_(value)


@making_room_for_tensors
def _as_tensor(view: Any, adapter: Any) -> Any:
    if isinstance(view, DeviceArray):
        return torch.as_tensor(view.owner)
    return adapter.from_numpy(np.array(view, order="C"))


@making_room_for_tensors
def _result(job: Job) -> Any:
    function: Any = _PaddedBatch if isinstance(job.source, Batch) else _Gather
    return function.apply(job, *job.tracked) if job.tracked else create(job)


class _Job(torch.autograd.Function):
    """In this form it can run inside torch.vmap and torch.func, on tensors from outside them."""

    generate_vmap_rule = True

    @staticmethod
    def forward(job: Any, *tracked: Tensor | None) -> Any:
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):  # only shapes count
            shape, home = job.plan.result_shape, job.result
            return torch.empty(shape, dtype=home.torch_dtype, device=home.torch_device)
        return create(job)


class _Gather(_Job):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        job, x = inputs
        ctx.plan, ctx.shape, ctx.counts = job.plan, x.shape, counts_of(job)
        ctx.conversion, ctx.is_complex = job.conversion, x.is_complex()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        gradient = scatter(_unconverted(gradients[0], ctx.conversion), ctx.plan, ctx.counts)
        return None, (gradient if ctx.is_complex else gradient.real).reshape(ctx.shape)


def _unconverted(gradient: Tensor, conversion: Conversion | None) -> Tensor:
    """Back through the arithmetic. Autograd itself casts the gradient to the input's dtype."""
    if conversion is None or conversion.factors is None:
        return gradient
    scale, _, std = torch.from_numpy(conversion.factors).to(gradient.device)
    gradient = gradient.to(scale.dtype)
    gradient = gradient / std if conversion.steps.divides else gradient
    return gradient * scale if conversion.steps.multiplies else gradient


def _uncropped(gradient: Tensor, i: int, axis: Axis) -> Tensor:
    """Along a CONSTANT axis: without the padding, and with zeros for what was cut off."""
    if axis.start <= 0 and axis.start + axis.size >= axis.length:
        return gradient.narrow(i, -axis.start, axis.length)
    first, end = axis.interior()
    before = min(max(axis.start, 0), axis.length)
    widths = [0, 0] * (gradient.ndim - 1 - i) + [before, axis.length - before - (end - first)]
    return torch.nn.functional.pad(gradient.narrow(i, first, end - first), widths)


def counts_of(job: Job) -> Tensor | None:
    """A copy, since the caller may change the counts before the backward pass."""
    return None if job.counts is None else torch.from_numpy(job.counts.values.copy())


def scatter(gradient: Tensor, plan: Plan, counts: Any) -> Tensor:
    """Each source element gets the sum over its copies, by operations that differentiate again."""
    dtype = gradient.dtype
    gradient = gradient.reshape(plan.shape)
    for i, axis in enumerate(plan.axes):
        is_whole = axis.size == axis.length and (axis.start == 0 or axis.size == 0)
        if axis.map is IDENTITY or (axis.map is not COUNTS and is_whole):
            continue
        if axis.map is CONSTANT:
            gradient = _uncropped(gradient, i, axis)
            continue
        # Sums over many copies would stall in half precision.
        gradient = gradient.float() if dtype.itemsize < 4 else gradient
        if axis.map is REPEAT:
            gradient = torch.unflatten(gradient, i, (axis.length, axis.copies)).sum(i + 1)
        elif axis.map is WRAP and axis.start == 0 and axis.size % axis.length == 0:
            gradient = torch.unflatten(gradient, i, (axis.size // axis.length, axis.length)).sum(i)
        else:
            if axis.map is COUNTS:
                indices = torch.repeat_interleave(counts.to(gradient.device), output_size=axis.size)
            else:
                indices = axis.source_index(torch.arange(axis.size, device=gradient.device))
            shape = (*gradient.shape[:i], axis.length, *gradient.shape[i + 1 :])
            gradient = gradient.new_zeros(shape).index_add(i, indices, gradient)
    return gradient.to(dtype)


class _PaddedBatch(_Job):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        job, *items = inputs
        table = job.source.items
        ctx.lengths, ctx.starts = table.lengths().tolist(), table.starts().tolist()
        ctx.conversion = job.conversion
        ctx.items = [None if x is None else (x.shape, x.device, x.is_complex()) for x in items]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        slots = _unconverted(gradients[0], ctx.conversion).unbind()
        rows = zip(slots, ctx.lengths, ctx.starts, ctx.items, strict=True)
        return None, *[_item_gradient(*row) for row in rows]


def _item_gradient(slot: Tensor, lengths: list[int], starts: list[int], item: Any) -> Tensor | None:
    if item is None:
        return None
    for i, (length, start) in enumerate(zip(lengths, starts, strict=True)):
        slot = _uncropped(slot, i, Axis(CONSTANT, slot.shape[i], length, start))
    shape, device, is_complex = item
    gradient = slot.reshape(shape).to(device)
    return gradient if is_complex else gradient.real
