"""pad_batch."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._libraries.lookup import adapt_target
from .._libraries.operands import operand
from .._libraries.quantized import stored_adapter
from .._plan import Shape, rules
from .._plan.layout import check_size
from .._run.adapter import Adapter
from .._run.checks import check_out_shape, check_target
from .._run.execute import copy_job, create, execute
from .._run.job import Job
from .._tilefill_native import Items as Table
from .._values.batch import Batch
from .._values.memory import making_room
from .._values.views import View
from .arguments import flag, integer, integers, unwrapped
from .items import Wanted, each_item, read_items
from .public import public

_FALSE = np.array(False)


@public
def pad_batch(
    items: Any,
    value: Any = 0,
    *,
    dtype: Any = None,
    side: str = "right",
    multiple_of: Any = 1,
    shape: Any = None,
    truncate: Any = False,
    return_mask: bool = False,
    out: Any = None,
) -> Any:
    """Stacks items that differ in length, and pads each to the same shape.

    Args:
        items: Arrays of one library, or nested lists, of one rank. They may differ on any axes.
        value: The padding: a scalar, or a colour that broadcasts over the trailing axes.
        dtype: Casts the items. Without it, arrays must agree, and lists follow them or `out`.
        side: Where the padding goes, "right" or "left", on every axis.
        multiple_of: Rounds up the size of the items' first axis, or of each axis.
        shape: Fixes the size of each axis of an item. None stands for the longest.
        truncate: Keeps the leading part of an item that is longer than `shape`.
        return_mask: Returns (batch, mask). The mask is True along each item's first axis.
        out: An array of the batch's shape and dtype, to write into and return.

    Raises:
        TypeError: The items mix dtypes or libraries, or one is no array or list of numbers.
        ValueError: The items mix ranks or devices, one is too long, or `out` has another shape.
        OverflowError: `value` or an element does not fit the dtype, or the batch is too large.

    >>> batch, mask = tilefill.pad_batch([[1, 2, 3], [4]], -1, side="left", return_mask=True)
    >>> batch.tolist(), mask.tolist()
    ([[1, 2, 3], [-1, -1, 4]], [[True, True, True], [False, False, True]])
    """
    if not isinstance(side, str) or side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}")
    truncate = (isinstance(truncate, str) and truncate == "right") or flag(truncate, "truncate")
    return_mask = flag(return_mask, "return_mask")
    fixed, multiples = _fixed_sizes(shape), _multiples(multiple_of)
    per_axis = multiples if fixed is None else fixed
    rank = len(per_axis) if isinstance(per_axis, tuple) else None
    target, _ = (None, None) if out is None else adapt_target(out)
    adapter, table, tracked = read_items(each_item(items), Wanted(dtype, target, rank))

    batch = Batch.of(table)
    if fixed is not None and not len(table):  # only `shape` can tell the rank
        batch = batch._replace(shape=(0,) * (1 + len(fixed)), strides=(0,) * (1 + len(fixed)))
    shape = (len(table), *_slot_shape(batch, multiples, fixed, truncate))
    if return_mask and len(shape) == 1:
        raise ValueError("scalar items have no axis to mask; leave return_mask away")
    check_size(shape, adapter.dtype.itemsize)
    if target is not None:
        check_target(target, adapter, any_device=table.on_host)
        check_out_shape(tuple(out.shape), shape)

    home, constant = target or adapter, operand(value, adapter)
    mask = _mask(table, shape[:2], side, home) if return_mask else None
    job = _job(_placed(batch, shape, side), shape, constant, adapter if tracked else home)
    job = replace(job, tracked=tracked) if tracked else job
    result = execute(job, None if out is None else (home, out))
    return (result, mask) if return_mask else result


def _fixed_sizes(shape: Any) -> tuple[int | None, ...] | None:
    if shape is None:
        return None
    shape = unwrapped(shape, "sizes")
    sizes = shape if isinstance(shape, (tuple, list)) else (shape,)
    return tuple(None if size is None else integer(size, "sizes") for size in sizes)


def _multiples(multiple_of: Any) -> int | Shape:
    """One for the first axis, or one for each."""
    multiples = unwrapped(multiple_of, "multiples")
    return (integers if isinstance(multiples, (tuple, list)) else integer)(multiples, "multiples")


def _slot_shape(
    batch: Batch, multiple_of: int | Shape, fixed: tuple[int | None, ...] | None, truncate: bool
) -> Shape:
    longest = batch.shape[1:]
    if fixed is None and multiple_of == 1:
        return longest
    rank = len(longest)
    multiples = multiple_of if isinstance(multiple_of, tuple) else (multiple_of, *[1] * rank)[:rank]
    shape = rules.batch_item_shape(longest, multiples, (None,) * rank if fixed is None else fixed)
    if not truncate and any(length > size for length, size in zip(longest, shape, strict=True)):
        lengths = batch.items.lengths()
        index = int((lengths > shape).any(axis=1).argmax())
        raise ValueError(
            f"item {index} has shape {tuple(lengths[index].tolist())}, which does not fit {shape}; "
            "pass a larger shape or truncate=True"
        )
    return shape


def _placed(batch: Batch, shape: Shape, side: str) -> Batch:
    """Everything after this knows only where each item starts."""
    if side == "right" or 0 in shape:
        return batch
    return batch.placed(np.minimum(batch.items.lengths() - np.array(shape[1:], np.int64), 0))


def _job(batch: Batch, shape: Shape, constant: View, home: Adapter) -> Job:
    job = Job((rules.pad_batch, (shape, batch.ragged_axes)), home, batch, constant)
    if home.device_type == "cpu" or not batch.items.on_host:
        return job
    # Host items for a device: one pass on the host and one transfer beat a transfer for each item.
    if not isinstance(constant, np.ndarray):
        raise ValueError("the items are on the host but the value is on a device; pass a number")
    return copy_job(create(replace(job, result=Adapter(batch.dtype), backend="cpu")), home)


@making_room
def _mask(table: Table, shape: Shape, side: str, home: Adapter) -> Any:
    """The mask is itself a padded batch, of runs of True."""
    lengths = np.minimum(table.lengths()[:, 0], shape[1])
    runs = Batch.of(Table.from_slices(np.ones(shape[1], bool), lengths, False))
    adapter = stored_adapter(home).variant(bool)
    return create(_job(_placed(runs, shape, side), shape, _FALSE, adapter))
