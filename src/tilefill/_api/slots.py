"""Gives the items of a batch their slots: one size for all, and a start for each."""

import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._plan.layout import MAX_AXES, MAX_SIZE, check_size
from .._tilefill_native import Items
from .._values.batch import Batch
from .._values.casting import cast
from .arguments import host_values, integer, integers, unwrapped
from .placement import Placement, named_axes, on_axes, read_cut, read_side, read_size


class Slots(NamedTuple):
    batch: Batch  # everything after this knows only where each item starts
    shape: Shape  # of one slot
    axes: Shape | None = None  # those that the caller named

    def is_kept(self, axis: int) -> bool:
        """Whether every item fills its slot along `axis`, from the start."""
        items, size = self.batch.items, self.shape[axis]
        if size != self.batch.shape[axis + 1]:
            return False
        if not items.is_uneven(axis):
            return True
        lengths = items.lengths()
        is_changed = (lengths[:, axis] != size) | (items.starts()[:, axis] != 0)
        return not lengths[is_changed].all(axis=1).any()  # an empty item has nothing to convert


class Placing(NamedTuple):
    """The arguments as the caller gave them."""

    axis: Any
    shape: Any
    multiple_of: Any
    side: Any
    truncate: Any
    at: Any

    def rank(self) -> int | None:
        """That of an item, if the arguments give it away."""
        if self.axis is not None:
            return None
        if self.shape is not None:
            return len(_sizes(self.shape))
        multiples = unwrapped(self.multiple_of, "multiples")
        return len(multiples) if isinstance(multiples, (tuple, list)) else None

    def slots(self, batch: Batch, out_shape: Shape | None) -> Slots:
        axis, shape, multiple_of, side, truncate, at = self
        if batch.shape[1:] == (0,) and (axis is not None or not batch.shape[0]):
            batch = self._of_nothing(batch, out_shape)
        longest, rank = batch.shape[1:], len(batch.shape) - 1
        if axis is None:
            axes, placement = None, _on_every_axis(rank, shape, multiple_of, side, truncate)
        else:
            axes = named_axes(axis, rank)
            placement = on_axes(axes, rank, shape, multiple_of, side, truncate)
            check_other_axes(batch, axes, "name the other axis too, or make the items agree")
            if out_shape and len(out_shape) == rank + 1 and not any(longest):
                longest = tuple([0 if i in axes else n for i, n in enumerate(out_shape[1:])])
        slot = placement.slot(longest)
        check_size(slot, 1)
        if at is None:
            return Slots(_aligned(batch, slot, placement), slot, axes)
        if shape is None:
            raise ValueError(
                "at needs shape, since it places items in slots of that size; pass both"
            )
        if placement.moves:
            raise ValueError("at takes the place of side and truncate; leave those away")
        return Slots(_moved_to(batch, at, tuple(range(rank)) if axes is None else axes), slot, axes)

    def _of_nothing(self, batch: Batch, out_shape: Shape | None) -> Batch:
        """With no items, or only `[]`, just the other arguments can tell an item's rank."""
        if self.axis is None:
            rank = len(batch.shape) - 1 if self.shape is None else len(_sizes(self.shape))
        elif out_shape:
            rank = len(out_shape) - 1
        else:
            rank = max([max(each + 1, -each) for each in integers(self.axis, "axes")], default=1)
        table = np.zeros((batch.shape[0], 1 + 2 * min(rank, MAX_AXES)), np.int64)
        return Batch.of(Items.from_table(table, batch.dtype, batch.items, batch.items.on_host))


def _sizes(shape: Any) -> tuple[int | None, ...]:
    shape = unwrapped(shape, "sizes")
    return tuple(map(read_size, shape if isinstance(shape, (tuple, list)) else (shape,)))


def _on_every_axis(rank: int, shape: Any, multiple_of: Any, side: Any, truncate: Any) -> Placement:
    multiples = unwrapped(multiple_of, "multiples")
    if not isinstance(multiples, (tuple, list)):
        multiples = (integer(multiples, "multiples"), *[1] * rank)[:rank]
    sizes = (None,) * rank if shape is None else _sizes(shape)
    padding, cuts = (read_side(side),) * rank, (read_cut(truncate),) * rank
    return Placement(sizes, integers(multiples, "multiples"), padding, cuts)


def check_other_axes(batch: Batch, axes: Shape, advice: str) -> None:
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
            f"{tuple(lengths[first].tolist())}, and only the axes {axes} may differ; {advice}"
        )


def _aligned(batch: Batch, slot: Shape, placement: Placement) -> Batch:
    if slot != batch.shape[1:] and not placement.fits(batch.shape[1:], slot):
        lengths = batch.items.lengths()
        index = int((lengths > placement.limits(slot)).any(axis=1).argmax())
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
