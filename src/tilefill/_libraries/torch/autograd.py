"""Runs a job so that autograd sees it, and sends gradients back along its plan."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._plan.maps import CONSTANT, COUNTS, IDENTITY, REPEAT, WRAP, Axis, Plan, Shape
from ..._plan.rules import with_first
from ..._run import registry
from ..._run.calls import BuiltinKernel
from ..._run.checks import check_out
from ..._run.execute import copy_job, create
from ..._run.job import Job, Target
from ..._tilefill_native import Batch
from ..._values.conversion import Steps
from ..._values.counts import DeviceCounts
from ..._values.views import DeviceArray
from . import making_room_for_tensors
from .adapter import plain_adapter

Factors = tuple[Steps, Tensor, Tensor]  # with the scales and the deviations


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
    if plan.kernel != "Fill" or not _fills_as_ever(target.device_type):
        return array.copy_(_result(job if job.tracked else replace(job, result=target)))
    value = _as_tensor(job.source, target).reshape(plan.source_shape)
    return array.fill_(value.reshape(())) if value.numel() == 1 else array.copy_(value)


def _fills_as_ever(device: str) -> bool:
    """Whether Fill is the built-in kernel. Then PyTorch may do it, which spares a temporary."""
    return isinstance(registry.find("Fill", registry.selected.get(), device)[1].func, BuiltinKernel)


@making_room_for_tensors
def _as_tensor(view: Any, adapter: Any) -> Any:
    if isinstance(view, DeviceArray):
        return torch.as_tensor(view.owner)
    return adapter.from_numpy(np.array(view, order="C"))


@making_room_for_tensors
def _result(job: Job) -> Any:
    function: Any = _Gather
    if isinstance(job.source, Batch):
        function = _Items if job.origins is None else _Rows
    return function.apply(job, *job.tracked) if job.tracked else create(job)


class _Job(torch.autograd.Function):
    @staticmethod
    def forward(job: Any, *tracked: Tensor | None) -> Any:
        return create(job)


class _Gather(_Job):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        job, x = inputs
        ctx.plan, ctx.shape, ctx.counts = job.plan, x.shape, _counts_of(job, output.device)
        ctx.factors, ctx.is_complex = _factors_of(job), x.is_complex()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        gradient = _unconverted(gradients[0], ctx.factors).reshape(ctx.plan.shape)
        gradient = _scatter(gradient, ctx.plan.axes, ctx.counts)
        return None, _own(gradient, ctx.shape, ctx.is_complex)


def _own(gradient: Tensor, shape: torch.Size, is_complex: bool) -> Tensor:
    """A copy. Autograd would keep a view as an input's `grad`, and add to memory that is shared."""
    gradient = gradient if is_complex else gradient.real
    return gradient.clone(memory_format=torch.contiguous_format).reshape(shape)


def _sent(table: NDArray[np.int64], device: torch.device) -> Tensor:
    """`Tensor.to` would wait for the device."""
    if device.type == "cpu":
        return torch.from_numpy(table)
    return plain_adapter(torch.int64, device).upload(table).owner  # type: ignore[no-any-return]


def _factors_of(job: Job) -> Factors | None:
    """The factors go to a device as in the forward pass, so a CUDA graph can hold both passes."""
    if job.conversion is None or (factors := job.conversion.factors) is None:
        return None
    if job.result.device_type == "cpu":
        scale, _, std = torch.from_numpy(factors)
    else:
        scale, _, std = create(copy_job(factors, job.result.variant(factors.dtype)))
    return job.conversion.steps, scale, std


def _unconverted(gradient: Tensor, factors: Factors | None) -> Tensor:
    """Back through the arithmetic. Autograd itself casts the gradient to the input's dtype."""
    if factors is None:
        return gradient
    steps, scale, std = factors
    gradient = gradient.to(scale.dtype)
    gradient = gradient / std if steps.divides else gradient
    return gradient * scale if steps.multiplies else gradient


def _uncropped(gradient: Tensor, i: int, axis: Axis) -> Tensor:
    """Along a CONSTANT axis: without the padding, and with zeros for what was cut off."""
    if axis.start <= 0 and axis.start + axis.size >= axis.length:
        return gradient.narrow(i, -axis.start, axis.length)
    first, end = axis.interior()
    before = min(max(axis.start, 0), axis.length)
    widths = [0, 0] * (gradient.ndim - 1 - i) + [before, axis.length - before - (end - first)]
    return torch.nn.functional.pad(gradient.narrow(i, first, end - first), widths)


def _counts_of(job: Job, device: torch.device) -> Tensor | None:
    """A copy, since the caller may change the counts before the backward pass."""
    if isinstance(job.counts, DeviceCounts):
        ends: Tensor = job.counts.ends.owner
        return ends.diff(prepend=ends.new_zeros(1))
    return None if job.counts is None else _sent(job.counts.values.copy(), device)


def _scatter(gradient: Tensor, axes: Iterable[Axis], counts: Any) -> Tensor:
    """Each source element gets the sum over its copies, by operations that differentiate again."""
    dtype = gradient.dtype
    for i, axis in enumerate(axes):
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
                indices = torch.repeat_interleave(counts, output_size=axis.size)
            else:
                indices = axis.source_index(torch.arange(axis.size, device=gradient.device))
            shape = (*gradient.shape[:i], axis.length, *gradient.shape[i + 1 :])
            gradient = gradient.new_zeros(shape).index_add(i, indices, gradient)
    return gradient if gradient.dtype is dtype else gradient.to(dtype)


class _Table(NamedTuple):
    """What the backward pass needs to know of a batch."""

    plan: Plan
    lengths: NDArray[np.int64]  # with a row for each item, like the next
    starts: NDArray[np.int64]
    packed_axes: Shape
    factors: Factors | None

    @staticmethod
    def of(job: Any) -> "_Table":
        items, axes = job.flattened or (job.source, (0,))
        return _Table(job.plan, items.lengths(), items.starts(), axes, _factors_of(job))

    def unconverted(self, gradient: Tensor) -> Tensor:
        if self.factors is None:
            return gradient
        unjoined = _unconverted(gradient.reshape(self.plan.shape), self.factors)
        return unjoined.reshape(gradient.shape)

    def item_gradients(self, gradient: Tensor) -> list[Tensor]:
        """For each item, the gradient of its elements."""
        lengths, axes = self.lengths.tolist(), self.packed_axes
        if not self.plan.is_packed:
            extends = self.plan.extends_items and gradient.numel()
            maps = [self.plan.axes[1].map if extends else CONSTANT] * (gradient.ndim - 1)
            rows = zip(gradient.unbind(), lengths, self.starts.tolist(), strict=True)
            return [_scatter(x, map(Axis, maps, x.shape, *row), None) for x, *row in rows]
        parts = gradient.split_with_sizes(self.lengths[:, axes].prod(axis=1).tolist())
        if axes == (0,):
            return list(parts)
        order = with_first(axes, self.lengths.shape[1])
        return [
            part.reshape([shape[axis] for axis in order]).movedim(tuple(range(len(order))), order)
            for part, shape in zip(parts, lengths, strict=True)
        ]


class _Items(_Job):
    """A batch of separate tensors."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        job, *items = inputs
        ctx.table = _Table.of(job)
        ctx.items = [None if x is None else (x.shape, x.is_complex(), x.device) for x in items]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        table: _Table = ctx.table
        parts = table.item_gradients(table.unconverted(gradients[0]))
        pairs = zip(parts, ctx.items, strict=True)
        return None, *[item and _own(part, *item[:2]).to(item[2]) for part, item in pairs]


class _Rows(_Job):
    """A batch of rows of one tensor. A row may be there twice, or overlap another."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        job, x = inputs
        ctx.table, ctx.origins = _Table.of(job), job.origins
        ctx.shape, ctx.is_complex = x.shape, x.is_complex()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        table: _Table = ctx.table
        gradient = table.unconverted(gradients[0])
        lengths, starts = table.lengths, table.starts
        gradient = gradient if ctx.is_complex else gradient.real
        if not gradient.numel() or not ctx.shape.numel():
            return None, gradient.new_zeros(ctx.shape)
        origins, counts = ctx.origins, lengths[:, 0]
        if table.plan.extends_items or table.packed_axes != (0,):
            gradient = torch.cat(table.item_gradients(gradient))
        elif not table.plan.is_packed:
            for axis in range(1, lengths.shape[1]):
                gradient = _unmoved(gradient, axis + 1, starts[:, axis], lengths[0, axis])
            size = gradient.shape[1]
            first = np.clip(-starts[:, 0], 0, size)
            counts = np.clip(counts - starts[:, 0], first, size) - first
            origins = origins + first + starts[:, 0]
            written = _ranges(np.arange(len(first)) * size + first, counts, gradient.device)
            gradient = gradient.flatten(0, 1).index_select(0, written)
        sums = gradient.new_zeros(ctx.shape).reshape(-1, *gradient.shape[1:])
        read = _ranges(origins, counts, gradient.device)
        return None, sums.index_add(0, read, gradient).reshape(ctx.shape)


def _ranges(firsts: NDArray[np.int64], counts: NDArray[np.int64], device: torch.device) -> Tensor:
    """`counts[i]` indices from each `firsts[i]`, in one vector."""
    shifts = np.repeat(firsts - (counts.cumsum() - counts), counts)
    return _sent(shifts + np.arange(len(shifts)), device)


def _unmoved(slots: Tensor, i: int, starts: NDArray[np.int64], length: int) -> Tensor:
    """As `_uncropped`, for items of one length that each have their own start."""
    size = slots.shape[i]
    if (starts == starts[0]).all():
        return _uncropped(slots, i, Axis(CONSTANT, size, int(length), int(starts[0])))
    framed = _uncropped(slots, i, Axis(CONSTANT, size, size + 2, 1))  # a zero at each end
    indices = np.clip(np.arange(length) - starts[:, None], -1, size) + 1
    shape = (len(starts), *[1] * (i - 1), length, *[1] * (slots.ndim - 1 - i))
    return framed.take_along_dim(_sent(indices.reshape(shape), slots.device), i)
