"""Gives the items of a batch their slots: one size for all, and a start for each."""

import functools
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.placement import (
    Placement,
    least_rank,
    named_axes,
    on_axes,
    read_cut,
    read_side,
    read_size,
)
from .._arguments.sizes import check_pad_mode, host_values, integer, integers, unwrapped
from .._plan import Axis, Shape
from .._plan.layout import MAX_AXES, MAX_SIZE, check_size
from .._plan.rules import PAD_MODES
from .._tilefill_native import Batch
from .._values.casting import cast

NAME_THE_OTHER_AXIS = "name the other axis too, or make the items agree"


class Slots(NamedTuple):
    batch: Batch  # everything after this knows only where each item starts
    shape: Shape  # of one slot
    axes: Shape | None = None  # those that the caller named
    mode: str = "constant"

    def is_kept(self, axis: int) -> bool:
        """Whether `axis` was not named, and every item fills its slot along it, from the start."""
        items, size = self.batch, self.shape[axis]
        if size != self.batch.shape[axis + 1] or axis in (self.axes or ()):
            return False
        if not items.is_uneven(axis):
            return True
        lengths = items.lengths()
        is_changed = (lengths[:, axis] != size) | (items.starts()[:, axis] != 0)
        return not lengths[is_changed].all(axis=1).any()  # an empty item has nothing to convert

    def places(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The lengths and the starts, with a row for each item."""
        return self.batch.lengths(), self.batch.starts()

    def check_mask(self, axes: Shape) -> None:
        """A mask that has only `axes` cannot show padding on the others."""
        items, longest = self.batch, self.batch.shape[1:]
        others = [axis for axis in range(len(self.shape)) if axis not in axes]
        if not any(self.shape[i] > longest[i] or items.is_uneven(i) for i in others):
            return
        lengths, starts = self.places()
        is_padded = (starts < 0) | (lengths - starts < self.shape)
        is_seen = (starts < lengths) & (-starts < self.shape) & (lengths > 0)
        is_hidden = is_padded[:, others] & is_seen[:, axes].all(axis=1, keepdims=True)
        if is_hidden.any():
            index, other = np.argwhere(is_hidden)[0]
            raise hidden_padding(index, tuple(lengths[index].tolist()), others[other])


class Placing(NamedTuple):
    """The arguments as the caller gave them."""

    axis: Any
    shape: Any
    multiple_of: Any
    side: Any
    truncate: Any
    at: Any
    mode: Any

    def rank(self) -> int | None:
        """The rank of an item, if the arguments give it away."""
        if self.axis is not None:
            return None
        if self.shape is not None:
            return len(_sizes(self.shape))
        multiples = unwrapped(self.multiple_of, "multiples")
        return len(multiples) if isinstance(multiples, (tuple, list)) else None

    @property
    def cuts(self) -> bool:
        """Whether it may leave out a part of an item."""
        return self.at is not None or self.truncate is not False

    def axes_for(
        self, shapes: list[Shape], larger: Callable[[int, int], int] = max, starts: Any = None
    ) -> tuple[Shape | None, list[tuple[Axis, ...]]]:
        """The named axes, and for each item those of a plan that pads it alone. `starts` is a
        function to use in place of `listed_starts`."""
        rank = len(shapes[0])
        axes, placement = self.placement(rank)
        if axes is not None:
            check_shapes(shapes, axes, NAME_THE_OTHER_AXIS)
        longest = [functools.reduce(larger, lengths) for lengths in zip(*shapes, strict=True)]
        slot = placement.slot(tuple(longest))
        check_size(slot, 1)
        if self.at is not None:
            rows = (starts or listed_starts)(self.at, len(shapes), axes, rank)
        else:
            _check_fit(shapes, slot, placement)
            rows = [[-before for before, _ in placement.widths(shape, slot)] for shape in shapes]
        self._check_sources(shapes, slot)
        maps = [PAD_MODES[self.mode]] * rank
        pairs = zip(shapes, rows, strict=True)
        return axes, [tuple(map(Axis, maps, slot, shape, row)) for shape, row in pairs]

    def slots(self, batch: Batch, out_shape: Shape | None) -> Slots:
        if self is USUAL:
            return Slots(batch, batch.shape[1:])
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
        if self.at is not None:
            batch = batch.placed(starts_at(self.at, batch.shape[0], axes, rank))
        elif slot != batch.shape[1:] and not placement.fits(batch.shape[1:]):
            _check_fit(_shapes_of(batch), slot, placement)
        if placement.moves:
            batch = batch.aligned(slot, placement.padding, tuple([n or 0 for n in placement.cuts]))
        if self.mode != "constant" and not (lengths := batch.lengths()).all():
            self._check_sources(lengths.tolist(), slot)
        return Slots(batch, slot, axes, self.mode)

    def _check_sources(self, shapes: Sequence[Sequence[int]], slot: Shape) -> None:
        """Every mode but "constant" copies an item's padding from that item."""
        for i, shape in enumerate(() if self.mode == "constant" or 0 in slot else shapes):
            if 0 in shape:
                raise ValueError(
                    f"item {i} is empty, so mode {self.mode!r} has nothing to fill its slot {slot} "
                    "with; leave it out, or use mode='constant'"
                )

    def placement(self, rank: int) -> tuple[Shape | None, Placement]:
        """The padded axes, or None for all of them, and where items sit on each."""
        axis, shape, multiple_of, side, truncate, at, _ = self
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
            rank = least_rank(integers(self.axis, "axes"))
        return batch.emptied(min(rank, MAX_AXES))


USUAL = Placing(
    axis=None, shape=None, multiple_of=1, side="right", truncate=False, at=None, mode="constant"
)


def placing_from(
    axis: Any, shape: Any, multiple_of: Any, side: Any, truncate: Any, at: Any, mode: Any
) -> Placing:
    """USUAL itself for the defaults. An equal value that is another object only takes longer."""
    is_plain = multiple_of is USUAL.multiple_of and side is USUAL.side and truncate is False
    if is_plain and axis is shape is at is None and mode is USUAL.mode:
        return USUAL
    check_pad_mode(mode)
    return Placing(axis, shape, multiple_of, side, truncate, at, mode)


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


def _shapes_of(batch: Batch) -> list[Shape]:
    return list(map(tuple, batch.lengths().tolist()))


def check_other_axes(batch: Batch, axes: Shape, advice: str) -> None:
    if any(i not in axes and batch.is_uneven(i) for i in range(batch.ragged_axes)):
        check_shapes(_shapes_of(batch), axes, advice)


def check_shapes(shapes: list[Shape], axes: Shape, advice: str) -> Shape:
    """Items may differ only on `axes`, though `[]` suits any shape. Returns the first's shape."""
    counted = {i: shape for i, shape in enumerate(shapes) if any(shape)} or {0: shapes[0]}
    first, model = next(iter(counted.items()))
    others = [axis for axis in range(len(model)) if axis not in axes]
    for i, shape in counted.items():
        for axis in others:
            if shape[axis] != model[axis]:
                raise ValueError(
                    f"item {i} has shape {shape} but item {first} has {model}, "
                    f"and only the axes {axes} may differ; {advice}"
                )
    return model


def hidden_padding(index: int, shape: Shape, axis: int) -> ValueError:
    return ValueError(
        f"item {index} of shape {shape} is padded on its axis {axis}, which the mask would lack; "
        f"name the axes that are padded, as with axis={axis}"
    )


def _check_fit(shapes: list[Shape], slot: Shape, placement: Placement) -> None:
    for i, shape in enumerate(shapes):
        if not placement.fits(shape):
            raise ValueError(
                f"item {i} has shape {shape}, "
                f"which does not fit {slot}; pass a larger shape or truncate=True"
            )


def starts_at(at: Any, count: int, axes: Shape | None, rank: int) -> NDArray[np.int64]:
    """Each item's start on each of its axes."""
    given, axes = host_values(at), tuple(range(rank)) if axes is None else axes
    check_at(at, given.shape, given.dtype, count, len(axes))
    starts: NDArray[np.int64] = np.zeros((count, rank), np.int64)
    positions = cast(given, starts.dtype).reshape(count, len(axes))
    starts[:, axes] = -np.maximum(positions, -MAX_SIZE)
    return starts


def listed_starts(at: Any, count: int, axes: Shape | None, rank: int) -> Any:
    return starts_at(at, count, axes, rank).tolist()


def check_at(at: Any, shape: Shape, element: Any, count: int, axes: int) -> None:
    if 0 not in shape and (isinstance(element, str) or element.kind not in "iu"):
        raise TypeError(f"at must be whole numbers of 64 bits at most, got {reprlib.repr(at)}")
    is_one_each = shape == (count,) and (axes == 1 or not count)
    if shape != (count, axes) and not is_one_each:
        raise ValueError(
            f"at has shape {shape}, but there are {count} items and {axes} axes to "
            f"place them on; give it the shape {(count, axes)}, or name the axes with axis="
        )
