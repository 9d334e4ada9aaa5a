"""pad_batch."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .._arguments.converting import Asked
from .._arguments.public import traceable
from .._arguments.sizes import axis_order, flag
from .._libraries.creation import model_of, sent_to, with_dtype
from .._libraries.lookup import adapt_target
from .._libraries.opaque import OpaqueAdapter
from .._libraries.operands import NUMBERS, operand
from .._libraries.quantized import stored_adapter
from .._plan import Shape, rules
from .._plan.layout import check_size, memory_order
from .._run.adapter import Adapter
from .._run.checks import check_out_shape, check_target
from .._run.execute import copy_job, create, execute
from .._run.job import Job, Target
from .._tilefill_native import Batch
from .._values.casting import holds_numbers
from .._values.memory import making_room
from .items import read_like
from .loose import LooseBatch
from .readings import Reading, Wanted
from .slots import USUAL, Placing, Slots, placing_from

Layout = Slots | LooseBatch  # where each item lies
LIKE_INTEGERS = object()  # as a mask's dtype: that of a batch of integers, and otherwise bool
NO_PADDING = object()  # as the value, for items that fill their slots


@traceable
def pad_batch(
    items: Any,
    value: Any = 0,
    *,
    mode: str = "constant",
    dtype: Any = None,
    scale: Any = None,
    mean: Any = None,
    std: Any = None,
    axis: Any = None,
    side: Any = "right",
    multiple_of: Any = 1,
    shape: Any = None,
    truncate: Any = False,
    at: Any = None,
    return_mask: bool = False,
    mask_dtype: Any = bool,
    order: str = "C",
    like: Any = None,
    out: Any = None,
) -> Any:
    """Stacks items that differ in length, pads each to the same shape, and converts them.

    Args:
        items: Arrays of one library, or nested lists, of one rank; or a Ragged, an Arrow list
            column or a jagged nested tensor.
        value: The padding, in the result's units: a scalar, or a colour that broadcasts over the
            trailing axes.
        mode: As in `pad`. Any but "constant" pads each item with its own elements.
        dtype: Casts the items. Without it, arrays must agree, and lists follow them or `out`.
        scale, mean, std: As in `copy`. They broadcast against an item.
        axis: The axes of an item on which items may differ. `side`, `multiple_of`, `shape` and
            `truncate` then have an entry for each, or one for all. None allows any axis.
        side: Where the padding goes: "right", "left" or "center".
        multiple_of: Rounds sizes up. Without `axis`, one number is for the items' first axis.
        shape: Fixes sizes; None stands for the longest. Without `axis`, it has every axis.
        truncate: Where a long item is cut: True or "right", "left" or "center". False raises.
        at: Instead of `side` and `truncate`: for each item and named axis, the index in its slot
            of its first element. What falls outside the slot is cut. It needs `shape`.
        return_mask: Returns (batch, mask). The mask is True where an item lies, and has the batch
            axis and the named axes, or without `axis` the items' first. Padding on another raises.
        mask_dtype: That of the mask.
        order: As in `copy`. Under "K" the batch axis stays outermost.
        like: An array whose library and device the result gets, or `torch.Tensor` for the CPU.
        out: An array of the batch's shape and dtype, to write into and return.

    Raises:
        TypeError: The items mix dtypes or libraries, one is no array or list of numbers, or
            arithmetic is asked for with a dtype that is no float.
        ValueError: The items mix ranks or devices, differ on an axis that is not named, or one is
            too long, or empty in a mode that copies from it; `at` or `out` has the wrong shape; or
            a factor is wrong, as in `copy`.
        OverflowError: `value` or an element does not fit the dtype, or the batch is too large.

    >>> batch, mask = tilefill.pad_batch([[1, 2, 3], [4]], -1, side="left", return_mask=True)
    >>> batch.tolist(), mask.tolist()
    ([[1, 2, 3], [-1, -1, 4]], [[True, True, True], [False, False, True]])
    >>> tilefill.pad_batch([[2, 4, 6], [8]], std=2, shape=3, at=[-1, 1]).tolist()
    [[2.0, 3.0, 0.0], [0.0, 4.0, 0.0]]
    """
    return_mask, asked = flag(return_mask, "return_mask"), Asked(dtype, scale, mean, std)
    target = None if out is None else adapt_target(out)
    placing = placing_from(axis, shape, multiple_of, side, truncate, at, mode)
    check_value_suits(value, mode)
    model = None if like is None else model_of(like)
    reading, layout = laid_out(items, asked, placing, model, target)
    home = target[0] if target else reading.result
    # The mask comes first, so that its errors do too.
    mask = mask_of(layout, mask_dtype, home) if return_mask else None
    result = padded(reading, layout, value, asked, order, target)
    result = delivered(result, model) if out is None else out
    return (result, delivered(mask, model)) if return_mask else result


def check_value_suits(value: Any, mode: str) -> None:
    if mode != "constant" and (type(value) not in NUMBERS or value != 0):
        raise ValueError(f"mode {mode!r} takes no value; leave it away or use mode='constant'")


def delivered(result: Any, like: Adapter | None) -> Any:
    return result if like is None else sent_to(like, result)


def laid_out(
    items: Any, asked: Asked, placing: Placing, like: Adapter | None, out: Target | None = None
) -> tuple[Reading, Layout]:
    target = out and out[0]
    if placing is USUAL:
        wanted = Wanted(asked, target)
    else:
        wanted = Wanted(asked, target, placing.rank(), placing if placing.cuts else None)
    reading = read_like(items, wanted, like)
    return reading, layout_of(reading, placing, out)


def layout_of(reading: Reading, placing: Placing, out: Target | None = None) -> Layout:
    if reading.loose:
        loose = LooseBatch.of(reading, placing)
        if out is not None:
            check_target(out[0], reading.result, any_device=True)
        return loose
    out_shape = None if out is None else tuple(out[1].shape)
    slots = placing.slots(reading.batch, out_shape)
    size = (len(reading.batch), *slots.shape)
    check_size(size, reading.result.dtype.itemsize)
    if out is not None and out_shape is not None:
        check_target(out[0], reading.result, any_device=reading.batch.on_host)
        check_out_shape(out_shape, size)
    return slots


def padded(
    reading: Reading,
    layout: Layout,
    value: Any,
    asked: Asked,
    order: Any,
    out: Target | None = None,
) -> Any:
    adapter, source, _, tracked, origins, *_ = reading
    if isinstance(layout, LooseBatch):
        return cast(OpaqueAdapter, adapter).deliver(layout.padded(value, asked, order), out)
    batch, has_no_value = layout.batch, value is NO_PADDING or layout.mode != "constant"
    job = Job(
        (rules.pad_batch, ((batch.shape[0], *layout.shape), batch.ragged_axes, layout.mode)),
        adapter,
        batch,
        unused_constant(adapter) if has_no_value else operand(value, adapter),
        tracked=tracked,
        origins=origins,
        conversion=asked.conversion(source, adapter, batch.shape[1:], layout.is_kept),
        order=_axis_order(order, batch, adapter),
    )
    return written(job, out)


def unused_constant(result: Adapter) -> NDArray[Any]:
    """Every kernel for a batch takes a constant, even where there is nothing to pad with it."""
    return np.zeros((), result.dtype)


def _axis_order(order: Any, batch: Batch, result: Adapter) -> Shape | None:
    if not isinstance(order, str) or order != "K":
        return axis_order(order, result, len(batch.shape))
    if not result.has_strides or not batch.shape[0]:
        return None
    # The largest item has the fewest axes of length 1, whose strides say nothing.
    lengths, rank = batch.lengths(), len(batch.shape) - 1
    row = batch.table()[lengths.prod(axis=1).argmax()].tolist()
    own = memory_order(tuple(row[1 : 1 + rank]), tuple(row[1 + rank :]))
    return 0, *[axis + 1 for axis in own]


def written(job: Job, out: Target | None = None) -> Any:
    """Executes the job of a batch, whose `out` may be on another device than its items."""
    if out is not None and not (job.tracked or out[0].is_opaque):
        job = replace(job, result=out[0])
    return execute(_on_its_device(job), out)


def _on_its_device(job: Job) -> Job:
    """For host items, one pass on the host and one transfer beat a transfer for each item."""
    assert isinstance(job.source, Batch)
    is_host = job.result.device_type == "cpu" and not job.result.is_opaque
    if is_host or not job.source.on_host:
        return job
    has_opaque_factor = job.conversion is not None and isinstance(job.conversion.factors, list)
    if has_opaque_factor or not isinstance(job.constant, np.ndarray):
        raise ValueError(
            "the items are on the host but a value is on a device, or traced; pass a number"
        )
    staged = create(replace(job, result=Adapter(job.result.dtype), backend="cpu", order=None))
    return replace(copy_job(staged, job.result), order=job.order)


def mask_adapter(dtype: Any, home: Adapter) -> Adapter:
    if dtype is LIKE_INTEGERS:
        holds_integers = home.element is home.dtype and home.dtype.kind in "iu"
        dtype = None if holds_integers and not home.quantization else bool
    elif dtype is None:
        dtype = bool
    adapter = with_dtype(stored_adapter(home), dtype)
    if not holds_numbers(adapter.dtype):
        raise TypeError(
            f"mask_dtype must hold numbers, got {adapter.describe()}; try bool or int64"
        )
    return adapter


def mask_axes(layout: Layout) -> Shape:
    """The axes of an item that its mask has. They must show all the padding."""
    if not layout.shape:
        raise ValueError("scalar items have no axis to mask; leave return_mask away")
    axes = (0,) if layout.axes is None else tuple(sorted(layout.axes))
    if len(axes) < len(layout.shape):
        layout.check_mask(axes)
    return axes


@making_room
def mask_of(layout: Layout, dtype: Any, home: Adapter) -> Any:
    """The mask is itself a padded batch, whose items are all ones."""
    if isinstance(layout, LooseBatch):
        return layout.mask(mask_adapter(dtype, layout.reading.result), mask_axes(layout))
    adapter, axes = mask_adapter(dtype, home), mask_axes(layout)
    marks = layout.batch.marks(adapter.cast(1), axes)
    size = (marks.shape[0], *[layout.shape[axis] for axis in axes])
    job = Job((rules.pad_batch, (size, marks.ragged_axes)), adapter, marks, adapter.zero())
    return written(job)
