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

NAME_THE_OTHER_AXIS = "name the other axis too, or make the items agree"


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
        if batch.shape[1:] == (0,) and (self.axis is not None or not batch.shape[0]):
            batch = self._of_nothing(batch, out_shape)
        longest, rank = batch.shape[1:], len(batch.shape) - 1
        axes, placement = self.placement(rank)
        if axes is not None:
            check_other_axes(batch, axes, NAME_THE_OTHER_AXIS)
            if out_shape and len(out_shape) == rank + 1 and not any(longest):
                longest = tuple([0 if i in axes else n for i, n in enumerate(out_shape[1:])])
        slot = placement.slot(longest)
        check_size(slot, 1)
        if self.at is None:
            return Slots(_aligned(batch, slot, placement), slot, axes)
        return Slots(batch.placed(starts_at(self.at, batch.shape[0], axes, rank)), slot, axes)

    def placement(self, rank: int) -> tuple[Shape | None, Placement]:
        """After the axes that the caller named."""
        axis, shape, multiple_of, side, truncate, at = self
        if axis is None:
            axes, placement = None, _on_every_axis(rank, shape, multiple_of, side, truncate)
        else:
            axes = named_axes(axis, rank)
            placement = on_axes(axes, rank, shape, multiple_of, side, truncate)
        if at is not None and shape is None:
            raise ValueError(
                "at needs shape, since it places items in slots of that size; pass both"
            )
        if at is not None and placement.moves:
            raise ValueError("at takes the place of side and truncate; leave those away")
        return axes, placement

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
        raise disagreement({i: tuple(lengths[i].tolist()) for i in (index, first)}, axes, advice)


def disagreement(shapes: dict[int, Shape], axes: Shape, advice: str) -> ValueError:
    (index, shape), (first, other) = shapes.items()
    return ValueError(
        f"item {index} has shape {shape} but item {first} has {other}, "
        f"and only the axes {axes} may differ; {advice}"
    )


def misfit(index: int, shape: Shape, slot: Shape) -> ValueError:
    return ValueError(
        f"item {index} has shape {shape}, "
        f"which does not fit {slot}; pass a larger shape or truncate=True"
    )


def _aligned(batch: Batch, slot: Shape, placement: Placement) -> Batch:
    if slot != batch.shape[1:] and not placement.fits(batch.shape[1:], slot):
        lengths = batch.items.lengths()
        index = int((lengths > placement.limits(slot)).any(axis=1).argmax())
        raise misfit(index, tuple(lengths[index].tolist()), slot)
    if not placement.moves:
        return batch
    cuts = tuple([cut or 0 for cut in placement.cuts])
    return Batch.of(batch.items.aligned(slot, placement.padding, cuts))


def starts_at(at: Any, count: int, axes: Shape | None, rank: int) -> NDArray[np.int64]:
    """Each item's start on each of its axes."""
    given, axes = host_values(at), tuple(range(rank)) if axes is None else axes
    check_at(at, given.shape, given.dtype, count, len(axes))
    starts: NDArray[np.int64] = np.zeros((count, rank), np.int64)
    positions = cast(given, starts.dtype).reshape(count, len(axes))
    starts[:, axes] = -np.maximum(positions, -MAX_SIZE)
    return starts


def check_at(at: Any, shape: Shape, element: Any, count: int, axes: int) -> None:
    if 0 not in shape and (isinstance(element, str) or element.kind not in "iu"):
        raise TypeError(f"at must be whole numbers of 64 bits at most, got {reprlib.repr(at)}")
    is_one_each = shape == (count,) and (axes == 1 or not count)
    if shape != (count, axes) and not is_one_each:
        raise ValueError(
            f"at has shape {shape}, but there are {count} items and {axes} axes to "
            f"place them on; give it the shape {(count, axes)}, or name the axes with axis="
        )
