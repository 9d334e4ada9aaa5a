"""Turns a plan and the strides of its operands into the fewest loops over the widest items."""

from typing import NamedTuple

from ._plan import CONSTANT, COUNTS, IDENTITY, ITEMS, RAGGED, REPEAT, WRAP, Map, Plan, Shape


class Strides(NamedTuple):
    """In bytes, for each axis of a plan. A sided constant has its table's two strides instead."""

    itemsize: int
    out: Shape
    source: Shape
    constant: Shape


class Loop(NamedTuple):
    """An Axis with strides, in the field order of loops.h. IDENTITY always starts at 0, by 1."""

    map: Map
    size: int
    length: int
    start: int
    step: int
    copies: int  # under RAGGED: which axis of the items
    out_stride: int
    source_stride: int
    constant_stride: int
    before: int  # byte offsets of the constants for the two sides
    after: int


class Loops(NamedTuple):
    loops: tuple[Loop, ...]
    itemsize: int
    constant_size: int  # the constant repeats with this period within an item; 0 without padding
    out_offset: int
    source_offset: int
    constant_offset: int


def straight(size: int, out_stride: int, source_stride: int, constant_stride: int = 0) -> Loop:
    return Loop(IDENTITY, size, size, 0, 1, 1, out_stride, source_stride, constant_stride, 0, 0)


def lower(plan: Plan, strides: Strides) -> Loops:
    """The plan must have at least one element."""
    loops, source_offset, pads = _split_axes(plan, strides)
    out_offset = constant_offset = 0
    if not pads and any(strides.constant):
        loops = [loop._replace(constant_stride=0) for loop in loops]
    for i, loop in enumerate(loops):
        if loop.out_stride < 0 and loop.map is IDENTITY:
            size, out, source, constant = loop.size, *loop[6:9]
            out_offset += (size - 1) * out
            source_offset += (size - 1) * source
            constant_offset += (size - 1) * constant
            loops[i] = straight(size, -out, -source, -constant)
    # Write in memory order, unless the order of the loops has a meaning.
    if not plan.sided and plan.kernel != "PadBatch":
        loops.sort(key=lambda loop: -abs(loop.out_stride))

    itemsize = constant_size = strides.itemsize
    while loops and loops[-1].map is IDENTITY:
        size, out, source, constant = loops[-1].size, *loops[-1][6:9]
        if out != itemsize or source != itemsize:
            break
        if constant:
            if constant != itemsize or constant_size != itemsize:
                break
            constant_size *= size
        itemsize *= size
        loops.pop()
    return Loops(
        _merge(loops),
        itemsize,
        constant_size if pads else 0,
        out_offset,
        source_offset,
        constant_offset,
    )


def _split_axes(plan: Plan, strides: Strides) -> tuple[list[Loop], int, bool]:
    """Makes straight loops of all the maps that allow it: a copy is a source stride of zero."""
    loops: list[Loop] = []
    source_offset, pads = 0, False
    for i, axis in enumerate(plan.axes):
        kind, size, length, start, step, copies = axis
        out, source = strides.out[i], strides.source[i]
        constant = 0 if plan.sided else strides.constant[i]
        if kind is ITEMS or kind is RAGGED:
            pads = True
            loops.append(Loop(kind, size, length, start, 1, i - 1, out, 0, constant, 0, 0))
        elif kind is not REPEAT and kind is not COUNTS and 0 <= start < length - (size - 1) * step:
            source_offset += start * source
            if size > 1:
                loops.append(straight(size, out, source * step, constant))
        elif kind is CONSTANT:
            pads = True
            before = i * strides.constant[0] if plan.sided else 0
            after = before + strides.constant[1] if plan.sided else 0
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
        ):
            merged[-1] = straight(outer.size * size, *inner[6:9])
        else:
            merged.append(inner)
    return tuple(merged)
