"""Batches of opaque arrays. With no item table, each is padded alone, and then all are joined."""

import functools
from typing import Any, NamedTuple, cast

import numpy as np

from .._libraries.opaque import OpaqueAdapter
from .._libraries.operands import is_opaque_value, natural_adapter, operand
from .._plan import Axis, Plan, Shape, rules
from .._plan.layout import check_size, memory_order
from .._plan.maps import CONSTANT
from .._run.adapter import Adapter
from .arguments import axis_order
from .converting import Asked, IsKept
from .items import AS_THEY_ARE, Reading
from .slots import NAME_THE_OTHER_AXIS, Placing, check_at, disagreement, misfit, starts_at


class LooseBatch(NamedTuple):
    reading: Reading
    slots: list[tuple[Axis, ...]]  # one for each item
    axes: Shape | None  # those that the caller named

    @staticmethod
    def of(reading: Reading, placing: Placing) -> "LooseBatch":
        own, shapes = _home(reading), _shapes(reading)
        rank = len(shapes[0])
        axes, placement = placing.placement(rank)
        if axes is not None:
            _check_other_axes(shapes, axes, NAME_THE_OTHER_AXIS)
        longest = [functools.reduce(own.larger, lengths) for lengths in zip(*shapes, strict=True)]
        slot = placement.slot(tuple(longest))
        check_size((len(shapes), *slot), own.dtype.itemsize)
        if placing.at is not None:
            starts = _starts_at(placing.at, len(shapes), axes, rank, own)
        else:
            for i, shape in enumerate(shapes):
                if not placement.fits(shape, slot):
                    raise misfit(i, shape, slot)
            starts = [[-before for before, _ in placement.widths(shape, slot)] for shape in shapes]
        slots = [
            tuple(map(Axis, [CONSTANT] * rank, slot, shape, row))
            for shape, row in zip(shapes, starts, strict=True)
        ]
        return LooseBatch(reading, slots, axes)

    def padded(self, value: Any, asked: Asked, order: Any) -> Any:
        own = _home(self.reading)
        shape = (len(self.slots), *[axis.size for axis in self.slots[0]])
        constant: Any = operand(value, own)
        colour = rules.fill(tuple(constant.shape), shape).source_shape  # refuses a wrong shape
        if constant.ndim >= len(shape):  # it may differ from item to item
            constant = constant.reshape(colour)
            constants = [constant[i % colour[0], ...] for i in range(shape[0])]
        else:
            constants = [constant] * shape[0]
        items = _converted(self.reading, asked, self._is_kept)
        rows = zip(self.slots, items, constants, strict=True)
        batch = own.stack([own.gathered(Plan("Pad", axes), *row) for axes, *row in rows])
        return own.gapless(batch, self._order(order, own), copy=False)

    def mask(self, result: Adapter) -> Any:
        own, masks = cast(OpaqueAdapter, result), []
        for slot in self.slots:
            axes = tuple([slot[i] for i in ((0,) if self.axes is None else sorted(self.axes))])
            ones = own.functions.broadcast_to(own.array(own.one()), [each.length for each in axes])
            masks.append(own.gathered(Plan("Pad", axes), ones, own.zero()))
        return own.stack(masks)

    def _is_kept(self, axis: int) -> bool:
        own = _home(self.reading)
        filled = [slot[axis] for slot in self.slots if all(each.length for each in slot)]
        return all(own.surely(each.start == 0) and each.size == each.length for each in filled)

    def _order(self, order: Any, own: Adapter) -> Shape | None:
        # The stride of an axis of length 1 says nothing.
        arrays = [x for _, x in self.reading.loose]
        x = min(arrays, key=lambda x: sum(type(length) is int and length < 2 for length in x.shape))
        if not isinstance(order, str) or order != "K":
            return axis_order(order, own, x.ndim + 1)
        if not own.has_strides or isinstance(x, np.ndarray):
            return None
        return 0, *[axis + 1 for axis in memory_order(tuple(x.shape), own.strides(x))]


def joined(reading: Reading, advice: str) -> Any:
    """A new array with the items one after another."""
    own, shapes = _home(reading), _shapes(reading)
    first = _check_other_axes(shapes, (0,), advice)
    items = _converted(reading, AS_THEY_ARE.asked, lambda _: True)
    rows = [x if any(x.shape) else x.reshape(0, *first[1:]) for x in items]
    return own.deliver(own.concatenate(rows), None)


def _home(reading: Reading) -> OpaqueAdapter:
    return cast(OpaqueAdapter, reading.result)


def _shapes(reading: Reading) -> list[Shape]:
    return [tuple(x.shape) for _, x in reading.loose]


def _converted(reading: Reading, asked: Asked, is_kept: IsKept) -> list[Any]:
    own, items = _home(reading), []
    for i, (source, x) in enumerate(reading.loose):
        if 0 in x.shape:  # which may be of any dtype or library
            items.append(own.array(np.empty((0,) * x.ndim, own.dtype)).reshape(tuple(x.shape)))
            continue
        conversion = asked.conversion(source, own, tuple(x.shape), is_kept)
        x = own.variant(source.own_dtype).array(x) if isinstance(x, np.ndarray) else x
        items.append(own.converted(x, conversion, f"item {i}"))
    return items


def _check_other_axes(shapes: list[Shape], axes: Shape, advice: str) -> Shape:
    """Returns the shape that the others were held to. `[]` suits any."""
    counted = {i: shape for i, shape in enumerate(shapes) if any(shape)} or {0: shapes[0]}
    first, model = next(iter(counted.items()))
    for i, shape in counted.items():
        if any(shape[axis] != model[axis] for axis in range(len(model)) if axis not in axes):
            raise disagreement({i: shape, first: model}, axes, advice)
    return model


def _starts_at(at: Any, count: int, axes: Shape | None, rank: int, own: OpaqueAdapter) -> Any:
    """They may be traced, as no shape depends on them."""
    if not is_opaque_value(at):
        return starts_at(at, count, axes, rank).tolist()
    axes = tuple(range(rank)) if axes is None else axes
    whole = own.variant(int, inferred=True)
    positions: Any = operand(at, whole)
    check_at(at, tuple(positions.shape), natural_adapter(at).element, count, len(axes))
    rows = positions.reshape(count, len(axes))
    return [[-row[axes.index(i)] if i in axes else 0 for i in range(rank)] for row in rows]
