"""The operators that compiled and exported programs name. Saved ones rely on their arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._plan import Axis, Map, Plan, rules
from ..._run.checks import check_out_strides, check_target
from ..._run.execute import create
from ..._run.job import Job
from ..._tilefill_native import Counts
from ..lookup import adapt, adapt_target
from ..operands import operand
from .autograd import scatter

_FIELDS = 6  # integers for each axis


def encode(plan: Plan) -> tuple[str, list[int], bool, bool]:
    axes = [n for a in plan.axes for n in (int(a.map), a.size, a.length, a.start, a.step, a.copies)]
    return plan.kernel, axes, plan.sided, plan.flat


def _decode(kernel: str, axes: Sequence[int], sided: bool, flat: bool) -> Plan:
    rows = [axes[i : i + _FIELDS] for i in range(0, len(axes), _FIELDS)]
    return Plan(kernel, tuple(Axis(Map(int(kind)), *rest) for kind, *rest in rows), sided, flat)


@torch.library.custom_op("tilefill::gather", mutates_args=())
def gather(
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
        target, _ = adapt_target(out)
        check_target(target, adapter)
        check_out_strides(target.view(out))
    recipe = rules.traced, (_decode(kernel, axes, sided, flat),)
    value = None if constant is None else operand(constant, adapter)
    table = None if counts is None else Counts(counts.contiguous().numpy())
    result: Tensor = create(Job(recipe, adapter, adapter.view(x), value, table))
    return result


@gather.register_fake
def _(x: Tensor, constant: Any, counts: Any, *arguments: Any) -> Tensor:
    kernel, axes, sided, flat, *_ = arguments
    return x.new_empty(_decode(kernel, axes, sided, flat).result_shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, _, counts, *encoded, _ = inputs
    ctx.plan, ctx.shape = _decode(*encoded), x.shape
    ctx.save_for_backward(counts)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    gradient = scatter(gradient, ctx.plan, *ctx.saved_tensors).reshape(ctx.shape)
    return gradient, *[None] * (len(ctx.needs_input_grad) - 1)


gather.register_autograd(_backward, setup_context=_remember)
torch.library.define(
    "tilefill::pad_batch", "(Tensor[] items, Tensor constant, SymInt[] shape, bool left) -> Tensor"
)


@torch.library.impl("tilefill::pad_batch", "CompositeImplicitAutograd")
def _pad_batch(items: list[Tensor], constant: Tensor, shape: list[int], left: bool) -> Tensor:
    """Only programs saved with version 0.1 name this one."""
    batch, sizes = items[0].new_empty(shape), shape[1:]
    batch[...] = constant
    for i, item in enumerate(items):
        kept = item[tuple(slice(size) for size in sizes)]
        pairs = zip(sizes, kept.shape, strict=True)
        batch[i, *[slice(size - n, size) if left else slice(n) for size, n in pairs]] = kept
    return batch
