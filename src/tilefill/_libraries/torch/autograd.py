"""Runs a job so that autograd sees it, and sends gradients back along its plan."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._plan.maps import CONSTANT, COUNTS, IDENTITY, REPEAT, WRAP, Plan
from ..._run.checks import check_out
from ..._run.execute import create
from ..._run.job import Job, Target
from ..._values.batch import Batch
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

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, scatter(gradients[0], ctx.plan, ctx.counts).reshape(ctx.shape)


def counts_of(job: Job) -> Tensor | None:
    """A copy, since the caller may change the counts before the backward pass."""
    return None if job.counts is None else torch.from_numpy(job.counts.values.copy())


def scatter(gradient: Tensor, plan: Plan, counts: Any) -> Tensor:
    """Each source element gets the sum over its copies, by operations that differentiate again."""
    dtype = gradient.dtype
    gradient = gradient.reshape(plan.shape)
    for i, axis in enumerate(plan.axes):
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
        ctx.items = [None if x is None else (x.shape, x.device, x.is_complex()) for x in items]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows = zip(gradients[0].unbind(), ctx.lengths, ctx.starts, ctx.items, strict=True)
        return None, *[_item_gradient(*row) for row in rows]


def _item_gradient(slot: Tensor, lengths: list[int], starts: list[int], item: Any) -> Tensor | None:
    if item is None:
        return None
    # Negative widths crop the padding away, and positive ones stand in for what was cut off.
    widths: list[int] = []
    for size, length, start in zip(slot.shape, lengths, starts, strict=True):
        widths[:0] = start, length - size - start
    shape, device, is_complex = item
    gradient = torch.nn.functional.pad(slot, widths).reshape(shape).to(device)
    return gradient if is_complex else gradient.real
