"""Batches of opaque arrays. With no item table, each is padded alone, and then all are joined."""

import functools
import math
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from .._arguments.converting import Asked, IsKept
from .._arguments.sizes import axis_order
from .._libraries.lookup import symbol_type
from .._libraries.opaque import OpaqueAdapter
from .._libraries.operands import is_opaque_value, natural_adapter, operand
from .._plan import Axis, Map, Plan, Shape, rules
from .._plan.layout import check_size, memory_order
from .._run.adapter import Adapter
from .._values.conversion import Conversion
from .readings import Reading
from .slots import Placing, check_at, check_shapes, hidden_padding, listed_starts


class LooseBatch(NamedTuple):
    reading: Reading
    slots: list[tuple[Axis, ...]]  # one for each item
    axes: Shape | None  # those that the caller named
    limits: dict[int, int]  # of the axes that may not be cut
    mode: str

    @staticmethod
    def of(reading: Reading, placing: Placing) -> "LooseBatch":
        own, shapes = _home(reading), _shapes(reading)
        starts = functools.partial(_starts_at, own)
        axes, slots = placing.axes_for(shapes, own.larger, starts)
        limits = placing.placement(len(shapes[0]))[1].limits() if placing.at is None else {}
        batch = LooseBatch(reading, slots, axes, limits, placing.mode)
        check_size((len(shapes), *batch.shape), own.dtype.itemsize)
        return batch

    @property
    def shape(self) -> Shape:
        """The shape of one slot."""
        return tuple([axis.size for axis in self.slots[0]])

    def places(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The lengths and the starts, with a row for each item."""
        table = np.array([[(axis.length, axis.start) for axis in slot] for slot in self.slots])
        return table[..., 0], table[..., 1]

    def check_mask(self, axes: Shape) -> None:
        """Refuses padding on other axes than the mask's. A traced start counts as padding."""
        own = _home(self.reading)
        for index, slot in enumerate(self.slots):
            for i, axis in enumerate(slot):
                if i in axes or any(own.surely(slot[each].length == 0) for each in axes):
                    continue
                is_traced = is_opaque_value(axis.start) and not symbol_type(axis.start)
                if is_traced or axis.start < 0 or axis.length - axis.start < axis.size:
                    raise hidden_padding(index, tuple([each.length for each in slot]), i)

    def padded(self, value: Any, asked: Asked, order: Any) -> Any:
        own = _home(self.reading)
        shape = (len(self.slots), *self.shape)
        constants = _for_each_item(operand(value, own), shape)
        if self.mode != "constant":
            constants = [None] * len(constants)
        items = _with_conversions(self.reading, asked, self._is_kept)
        padded = []
        for i, (x, conversion) in enumerate(items):
            x, plan = own.within(x, self.limits), Plan("Pad", self.slots[i])
            padded.append(own.padded(plan, x, conversion, constants[i], name=f"item {i}"))
        batch = own.stack(padded)
        return own.gapless(batch, self._order(order, own), copy=False)

    def mask(self, result: Adapter, shown: Shape) -> Any:
        own, masks = cast(OpaqueAdapter, result), []
        for slot in self.slots:
            axes = tuple([slot[i]._replace(map=Map.CONSTANT) for i in shown])
            ones = own.functions.broadcast_to(own.array(own.one()), [each.length for each in axes])
            masks.append(own.gathered(Plan("Pad", axes), ones, own.zero()))
        return own.stack(masks)

    def _is_kept(self, axis: int) -> bool:
        if axis in (self.axes or ()):
            return False
        own = _home(self.reading)
        filled = [slot[axis] for slot in self.slots if all(each.length for each in slot)]
        return all(own.surely(each.start == 0) and each.size == each.length for each in filled)

    def _order(self, order: Any, own: Adapter) -> Shape | None:
        if not isinstance(order, str) or order != "K":
            return axis_order(order, own, len(self.shape) + 1)
        if not own.has_strides:
            return None
        arrays, shapes = [x for _, x in self.reading.loose], _shapes(self.reading)
        strides = [x.strides if isinstance(x, np.ndarray) else own.strides(x) for x in arrays]
        orders = list(map(memory_order, shapes, strides))
        # The largest item decides. Comparing sizes ties a graph to the answer, so avoid it.
        indices = range(len(orders) if len(set(orders)) > 1 else 1)
        largest = max(indices, key=lambda i: math.prod(shapes[i]))
        return 0, *[axis + 1 for axis in orders[largest]]


def joined(reading: Reading, axes: Shape, asked: Asked, advice: str) -> Any:
    """The items one after another, each with its `axes` made the first."""
    own, shapes = _home(reading), _shapes(reading)
    model = check_shapes(shapes, axes, advice)
    others = [axis for axis in range(len(model)) if axis not in axes]
    rows = []
    for i, pair in enumerate(_with_conversions(reading, asked, lambda axis: axis in others)):
        x = own.converted(*pair, f"item {i}")
        length = math.prod([x.shape[axis] for axis in axes])
        if axes != (0,) or not any(x.shape):
            x = own.transposed(x, (*axes, *others)).reshape(length, *[model[n] for n in others])
        rows.append(x)
    return own.concatenate(rows)


def _for_each_item(constant: Any, shape: Shape) -> list[Any]:
    colour = rules.fill(tuple(constant.shape), shape).source_shape  # refuses a wrong shape
    if constant.ndim < len(shape):
        return [constant] * shape[0]
    constant = constant.reshape(colour)
    return [constant[i % colour[0], ...] for i in range(shape[0])]


def _home(reading: Reading) -> OpaqueAdapter:
    return cast(OpaqueAdapter, reading.result)


def _shapes(reading: Reading) -> list[Shape]:
    return [tuple(x.shape) for _, x in reading.loose]


def _with_conversions(
    reading: Reading, asked: Asked, is_kept: IsKept
) -> list[tuple[Any, Conversion | None]]:
    """Each item as an array of the result's library, with what converts it."""
    own, items = _home(reading), []
    for source, x in reading.loose:
        if 0 in x.shape:  # which may be of any dtype or library
            empty = own.array(np.empty((0,) * x.ndim, own.dtype))
            x, conversion = empty.reshape(tuple(x.shape)), None
        else:
            conversion = asked.conversion(source, own, tuple(x.shape), is_kept)
            x = own.variant(source.own_dtype).array(x) if isinstance(x, np.ndarray) else x
        items.append((x, conversion))
    return items


def _starts_at(own: OpaqueAdapter, at: Any, count: int, axes: Shape | None, rank: int) -> Any:
    """Each item's starts, from `at`. That may be traced, as no shape depends on it."""
    if not is_opaque_value(at):
        return listed_starts(at, count, axes, rank)
    axes = tuple(range(rank)) if axes is None else axes
    whole = own.variant(int, inferred=True)
    positions: Any = operand(at, whole)
    check_at(at, tuple(positions.shape), natural_adapter(at).element, count, len(axes))
    rows = positions.reshape(count, len(axes))
    return [[-row[axes.index(i)] if i in axes else 0 for i in range(rank)] for row in rows]
