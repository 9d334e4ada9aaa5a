"""pad_batch."""

import functools
import reprlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._libraries.creation import with_dtype
from .._libraries.lookup import adapt_target
from .._libraries.operands import operand
from .._libraries.quantized import stored_adapter
from .._plan import Shape, rules
from .._plan.layout import MAX_AXES, MAX_SIZE, check_size, memory_order
from .._run.adapter import Adapter
from .._run.checks import check_out_shape, check_target
from .._run.execute import copy_job, create, execute
from .._run.job import Job
from .._values.batch import Batch
from .._values.casting import cast
from .._values.memory import making_room
from .._values.views import View
from .arguments import axis_order, check_order, flag, host_values, integer, integers, unwrapped
from .converting import Asked
from .items import Wanted, each_item, read_items
from .placement import Placement, named_axes, on_axes, read_cut, read_side, read_size
from .public import public


@public
def pad_batch(
    items: Any,
    value: Any = 0,
    *,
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
    out: Any = None,
) -> Any:
    """Stacks items that differ in length, pads each to the same shape, and converts them.

    Args:
        items: Arrays of one library, or nested lists, of one rank.
        value: The padding, in the result's units: a scalar, or a colour that broadcasts over the
            trailing axes.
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
            axis and the named axes, or without `axis` the items' first.
        mask_dtype: That of the mask.
        order: As in `copy`. Under "K" the batch axis stays outermost.
        out: An array of the batch's shape and dtype, to write into and return.

    Raises:
        TypeError: The items mix dtypes or libraries, one is no array or list of numbers, or
            arithmetic is asked for with a dtype that is no float.
        ValueError: The items mix ranks or devices, differ on an axis that is not named, or one is
            too long; `at` or `out` has the wrong shape; or a factor is wrong, as in `copy`.
        OverflowError: `value` or an element does not fit the dtype, or the batch is too large.

    >>> batch, mask = tilefill.pad_batch([[1, 2, 3], [4]], -1, side="left", return_mask=True)
    >>> batch.tolist(), mask.tolist()
    ([[1, 2, 3], [-1, -1, 4]], [[True, True, True], [False, False, True]])
    >>> tilefill.pad_batch([[2, 4, 6], [8]], std=2, shape=3, at=[-1, 1]).tolist()
    [[2.0, 3.0, 0.0], [0.0, 4.0, 0.0]]
    """
    return_mask, asked = flag(return_mask, "return_mask"), Asked(dtype, scale, mean, std)
    check_order(order)
    target, _ = (None, None) if out is None else adapt_target(out)
    rank = _rank_given(shape, multiple_of) if axis is None else None
    reading = read_items(each_item(items), Wanted(asked, target, rank))
    adapter, batch = reading.result, Batch.of(reading.table)
    if not len(batch.items):
        batch = _without_items(batch, axis, shape)

    longest = batch.shape[1:]
    if axis is None:
        axes, placement = None, _on_every_axis(len(longest), shape, multiple_of, side, truncate)
    else:
        axes = named_axes(axis, len(longest))
        placement = on_axes(axes, len(longest), shape, multiple_of, side, truncate)
        _check_other_axes(batch, axes)
    slot = placement.slot(longest)
    size = (len(batch.items), *slot)
    check_size(size, adapter.dtype.itemsize)
    if at is None:
        batch = _aligned(batch, slot, placement)
    elif shape is None or placement.moves:
        raise ValueError("at needs shape, and takes the place of side and truncate; mend the call")
    else:
        batch = _moved_to(batch, at, tuple(range(len(slot))) if axes is None else axes)
    if return_mask and not slot:
        raise ValueError("scalar items have no axis to mask; leave return_mask away")
    if target is not None:
        check_target(target, adapter, any_device=batch.items.on_host)
        check_out_shape(tuple(out.shape), size)

    home, constant = target or adapter, operand(value, adapter)
    job = Job(
        (rules.pad_batch, (size, batch.ragged_axes)),
        adapter if reading.tracked else home,
        batch,
        constant,
        tracked=reading.tracked,
        conversion=asked.conversion(
            reading.source, adapter, longest, lambda i: _is_kept(batch, slot, i)
        ),
        order=None if order == "C" else _axis_order(order, batch, adapter),
    )
    mask = (
        _mask(batch, slot, (0,) if axes is None else axes, mask_dtype, home)
        if return_mask
        else None
    )
    result = execute(_on_its_device(job), None if out is None else (home, out))
    return (result, mask) if return_mask else result


def _rank_given(shape: Any, multiple_of: Any) -> int | None:
    if shape is not None:
        return len(_sizes(shape))
    multiples = unwrapped(multiple_of, "multiples")
    return len(multiples) if isinstance(multiples, (tuple, list)) else None


def _sizes(shape: Any) -> tuple[int | None, ...]:
    shape = unwrapped(shape, "sizes")
    return tuple(map(read_size, shape if isinstance(shape, (tuple, list)) else (shape,)))


def _without_items(batch: Batch, axis: Any, shape: Any) -> Batch:
    """Only the other arguments can tell the rank."""
    if axis is not None:
        rank = max([max(each + 1, -each) for each in integers(axis, "axes")], default=0)
    else:
        rank = len(batch.shape) - 1 if shape is None else len(_sizes(shape))
    return Batch.empty(min(rank, MAX_AXES), batch.dtype)


def _on_every_axis(rank: int, shape: Any, multiple_of: Any, side: Any, truncate: Any) -> Placement:
    if shape is None and type(multiple_of) is int:
        return _evenly(rank, multiple_of, read_side(side), read_cut(truncate))
    multiples = unwrapped(multiple_of, "multiples")
    if not isinstance(multiples, (tuple, list)):
        multiples = (integer(multiples, "multiples"), *[1] * rank)[:rank]
    sizes = (None,) * rank if shape is None else _sizes(shape)
    padding, cuts = (read_side(side),) * rank, (read_cut(truncate),) * rank
    return Placement(sizes, integers(multiples, "multiples"), padding, cuts)


@functools.lru_cache(maxsize=64)
def _evenly(rank: int, multiple_of: int, padding: int, cut: int | None) -> Placement:
    """The usual call, which is often small enough to notice the time that this takes."""
    multiples = (multiple_of, *[1] * rank)[:rank]
    return Placement((None,) * rank, multiples, (padding,) * rank, (cut,) * rank)


def _check_other_axes(batch: Batch, axes: Shape) -> None:
    others = [i for i in range(batch.ragged_axes) if i not in axes and batch.items.is_uneven(i)]
    if not others:
        return
    lengths = batch.items.lengths()
    counted = np.flatnonzero(lengths.any(axis=1))  # `[]` suits any shape
    differs = (lengths[counted][:, others] != lengths[counted[0], others]).any(axis=1)
    if differs.any():
        index, first = counted[differs.argmax()], counted[0]
        raise ValueError(
            f"item {index} has shape {tuple(lengths[index].tolist())} but item {first} has "
            f"{tuple(lengths[first].tolist())}, and only the axes {axes} may differ; "
            "name the other axis too, or make the items agree"
        )


def _aligned(batch: Batch, slot: Shape, placement: Placement) -> Batch:
    """Everything after this knows only where each item starts."""
    if slot != batch.shape[1:]:
        limits = placement.limits(slot)
        if any(length > limit for length, limit in zip(batch.shape[1:], limits, strict=True)):
            lengths = batch.items.lengths()
            index = int((lengths > limits).any(axis=1).argmax())
            raise ValueError(
                f"item {index} has shape {tuple(lengths[index].tolist())}, "
                f"which does not fit {slot}; pass a larger shape or truncate=True"
            )
    if not placement.moves:
        return batch
    cuts = tuple([cut or 0 for cut in placement.cuts])
    return Batch.of(batch.items.aligned(slot, placement.padding, cuts))


def _moved_to(batch: Batch, at: Any, axes: Shape) -> Batch:
    count, given = len(batch.items), host_values(at)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"at must be whole numbers of 64 bits at most, got {reprlib.repr(at)}")
    is_one_each = given.shape == (count,) and (len(axes) == 1 or not count)
    if given.shape != (count, len(axes)) and not is_one_each:
        raise ValueError(
            f"at has shape {given.shape}, but there are {count} items and {len(axes)} axes to "
            f"place them on; give it the shape {(count, len(axes))}, or name the axes with axis="
        )
    starts: NDArray[np.int64] = np.zeros((count, len(batch.shape) - 1), np.int64)
    positions = cast(given, starts.dtype).reshape(count, len(axes))
    starts[:, axes] = -np.maximum(positions, -MAX_SIZE)
    return batch.placed(starts)


def _is_kept(batch: Batch, slot: Shape, axis: int) -> bool:
    if slot[axis] != batch.shape[axis + 1]:
        return False
    if not batch.items.is_uneven(axis):
        return True
    lengths = batch.items.lengths()
    is_changed = (lengths[:, axis] != slot[axis]) | (batch.items.starts()[:, axis] != 0)
    return not lengths[is_changed].all(axis=1).any()  # an empty item has nothing to convert


def _axis_order(order: str, batch: Batch, result: Adapter) -> Shape | None:
    if order != "K" or not len(batch.items):
        return axis_order("C" if order == "K" else order, result, len(batch.shape))
    # The largest item has the fewest axes of length 1, whose strides say nothing.
    lengths, rank = batch.items.lengths(), len(batch.shape) - 1
    row = batch.items.table()[lengths.prod(axis=1).argmax()].tolist()
    own = memory_order(tuple(row[1 : 1 + rank]), tuple(row[1 + rank :]))
    return (0, *[axis + 1 for axis in own]) if result.has_strides else None


def _on_its_device(job: Job) -> Job:
    """For host items, one pass on the host and one transfer beat a transfer for each item."""
    assert isinstance(job.source, Batch)
    if job.result.device_type == "cpu" or not job.source.items.on_host:
        return job
    if not isinstance(job.constant, np.ndarray):
        raise ValueError("the items are on the host but the value is on a device; pass a number")
    staged = create(replace(job, result=Adapter(job.result.dtype), backend="cpu", order=None))
    return replace(copy_job(staged, job.result), order=job.order)


@making_room
def _mask(batch: Batch, slot: Shape, axes: Shape, dtype: Any, home: Adapter) -> Any:
    """The mask is itself a padded batch, whose items are all ones."""
    adapter = with_dtype(stored_adapter(home), bool if dtype is None else dtype)
    if adapter.dtype.kind in "OSUTmM" or adapter.dtype.type is np.void:
        raise TypeError(
            f"mask_dtype must hold numbers, got {adapter.describe()}; try bool or int64"
        )
    axes = tuple(sorted(axes))
    marks, size = batch.marks(adapter.one(), axes), (len(batch.items), *[slot[i] for i in axes])
    zero: View = adapter.zero()
    return create(
        _on_its_device(Job((rules.pad_batch, (size, marks.ragged_axes)), adapter, marks, zero))
    )
