"""Turns a plan and the strides of its operands into the fewest loops over the widest items."""

import math
from typing import NamedTuple

from .layout import Layout, broadcast_strides
from .maps import CONSTANT, COUNTS, IDENTITY, ITEMS, PACKED, REPEAT, WRAP, Map, Plan, Shape


class Strides(NamedTuple):
    """Those of each operand, in bytes, for each axis of a plan."""

    itemsize: int
    out: Shape
    source: Shape
    constant: Shape
    sides: Shape = (0, 0)  # of a sided constant, from axis to axis and from side to side
    # With a conversion, those of its factors. Each number then stays an item of its own.
    factors: Shape | None = None


class Loop(NamedTuple):
    """An Axis with strides, in the field order of loops.h. IDENTITY always starts at 0, by 1."""

    map: Map
    size: int
    length: int
    start: int
    step: int
    copies: int
    out_stride: int
    source_stride: int
    constant_stride: int
    before: int  # byte offsets of the constants for the two sides
    after: int
    factor_stride: int = 0
    item_axis: int = 0  # under RAGGED and PACKED: the axis of an item that it reads


class Loops(NamedTuple):
    loops: tuple[Loop, ...]
    itemsize: int
    constant_size: int  # the constant repeats with this period within an item; 0 without padding
    out_offset: int = 0
    source_offset: int = 0
    constant_offset: int = 0
    factor_offset: int = 0


def strides_of(
    plan: Plan, itemsize: int, out: Shape, source: Layout, constant: Layout | None
) -> Strides:
    zeros = (0,) * len(plan.axes)
    strides = Strides(itemsize, out, (zeros + source.strides)[len(source.strides) :], zeros)
    if constant is None or not constant.shape:
        return strides
    stretched = constant_strides(plan, constant)
    return strides._replace(sides=stretched) if plan.sided else strides._replace(constant=stretched)


def constant_strides(plan: Plan, constant: Layout) -> Shape:
    """Refuses a constant that does not broadcast over the result, or over its table of sides."""
    shape, rank = constant.shape, len(plan.axes)
    if plan.sided and (shape[-1:] not in ((), (1,), (2,)) or shape[:-1] not in ((), (1,), (rank,))):
        raise ValueError(
            f"constant_values of shape {shape} is neither a scalar, a (before, after) pair "
            f"nor a pair for each of {rank} axes; for a colour, pass value= instead"
        )
    return broadcast_strides(shape, constant.strides, (rank, 2) if plan.sided else plan.shape)


def with_factors(strides: Strides, plan: Plan, factors: Layout | None) -> Strides:
    """For a conversion, whose `factors` are three stacked arrays, if it has any."""
    if factors is None:
        return strides._replace(factors=(0,) * len(plan.axes))
    shape, own = factors.shape[1:], factors.strides[1:]
    return strides._replace(factors=broadcast_strides(shape, own, plan.shape))


def straight(size: int, out: int, source: int, constant: int = 0, factor: int = 0) -> Loop:
    """From its size and strides."""
    return Loop(IDENTITY, size, size, 0, 1, 1, out, source, constant, 0, 0, factor)


def lower(plan: Plan, strides: Strides) -> Loops:
    """The plan must have at least one element."""
    out_offset = constant_offset = factor_offset = 0
    if plan.sided:  # start from the lowest address, so that no side's offset is negative
        per_axis, per_side = strides.sides
        constant_offset = min(0, (len(plan.axes) - 1) * per_axis) + min(0, per_side)
    loops, source_offset, pads = _split_axes(plan, strides, -constant_offset)
    if not pads and any(strides.constant):
        loops = [loop._replace(constant_stride=0) for loop in loops]
    for i, loop in enumerate(loops):
        if loop.out_stride < 0 and loop.map is IDENTITY:  # walk it from its other end
            out, source, constant = loop.out_stride, loop.source_stride, loop.constant_stride
            out_offset += (loop.size - 1) * out
            source_offset += (loop.size - 1) * source
            constant_offset += (loop.size - 1) * constant
            factor_offset += (loop.size - 1) * loop.factor_stride
            loops[i] = straight(loop.size, -out, -source, -constant, -loop.factor_stride)
    if not plan.sided:  # where the order of the loops decides the corners
        loops.sort(key=_place_in_memory)

    # Inner loops that copy neighbours to neighbours become part of the item.
    itemsize = constant_size = strides.itemsize
    while loops and (last := loops[-1]).map is IDENTITY and strides.factors is None:
        if last.out_stride != itemsize or last.source_stride != itemsize:
            break
        if last.constant_stride:
            if last.constant_stride != itemsize or constant_size != itemsize:
                break
            constant_size *= last.size
        itemsize *= last.size
        loops.pop()
    constant_size = constant_size if pads else 0
    offsets = out_offset, source_offset, constant_offset, factor_offset
    return Loops(_merge(loops), itemsize, constant_size, *offsets)


def _place_in_memory(loop: Loop) -> float:
    """Outermost first. The items come before all, since the other loops depend on them."""
    return -math.inf if loop.map in (ITEMS, PACKED) else -abs(loop.out_stride)


def _split_axes(plan: Plan, strides: Strides, first_side: int) -> tuple[list[Loop], int, bool]:
    """Makes straight loops of all the maps that allow it: a copy is a source stride of zero."""
    loops: list[Loop] = []
    source_offset, pads = 0, False
    for i, axis in enumerate(plan.axes):
        kind, size, length, start, step, copies = axis
        out, source, constant = strides.out[i], strides.source[i], strides.constant[i]
        factor = strides.factors[i] if strides.factors else 0  # only where nothing is padded
        if kind >= ITEMS:  # the item table has the rest
            pads, own = True, i if plan.is_packed else max(i - 1, 0)
            loops.append(Loop(kind, size, length, 0, 1, 1, out, 0, constant, 0, 0, factor, own))
        elif kind is not REPEAT and kind is not COUNTS and 0 <= start < length - (size - 1) * step:
            source_offset += start * source
            if size > 1:
                loops.append(straight(size, out, source * step, constant, factor))
        elif kind is CONSTANT:
            pads = True
            per_axis, per_side = strides.sides
            before = first_side + i * per_axis
            after = before + per_side
            loops.append(
                Loop(kind, size, length, start, step, 1, out, source, constant, before, after)
            )
        elif length == 1 or source == 0:
            if size > 1:
                loops.append(straight(size, out, 0))
        elif size == 1 and kind is not COUNTS:
            source_offset += axis.source_index(0) * source
        elif kind is WRAP and step == 1 and start % length == size % length == 0:
            if size > length:
                loops.append(straight(size // length, out * length, 0))
            loops.append(straight(length, out, source))
        elif kind is REPEAT and step == 1 and start % copies == size % copies == 0:
            source_offset += start // copies * source
            if size > copies:
                loops.append(straight(size // copies, out * copies, source))
            if copies > 1:
                loops.append(straight(copies, out, 0))
        else:
            loops.append(Loop(kind, size, length, start, step, copies, out, source, 0, 0, 0))
    return loops, source_offset, pads


def _merge(loops: list[Loop]) -> tuple[Loop, ...]:
    merged = loops[:1]
    for inner in loops[1:]:
        outer, size = merged[-1], inner.size
        if (
            outer.map is inner.map is IDENTITY
            and outer.out_stride == size * inner.out_stride
            and outer.source_stride == size * inner.source_stride
            and outer.constant_stride == size * inner.constant_stride
            and outer.factor_stride == size * inner.factor_stride
        ):
            strides = (
                inner.out_stride,
                inner.source_stride,
                inner.constant_stride,
                inner.factor_stride,
            )
            merged[-1] = straight(outer.size * size, *strides)
        else:
            merged.append(inner)
    return tuple(merged)
