"""Turns a plan and the strides of its operands into the fewest loops over the widest items."""

from typing import NamedTuple

from .. import _tilefill_native as native
from .layout import Layout, broadcast_strides
from .maps import IDENTITY, Map, Plan, Shape

_MAPS = tuple(Map)


class Strides(NamedTuple):
    """The strides of each operand, in bytes, for each axis of a plan."""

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
    item_axis: int = -1  # whose length, stride and start it takes from each item, if any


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
    """A loop that maps each index to itself, from its size and strides."""
    return Loop(IDENTITY, size, size, 0, 1, 1, out, source, constant, 0, 0, factor)


def lower(plan: Plan, strides: Strides) -> Loops:
    """The plan must have at least one element. The work is in core/lowering.cpp."""
    loops, *sizes = native.lower(plan, strides)
    return Loops(tuple([Loop(_MAPS[kind], *rest) for kind, *rest in loops]), *sizes)
