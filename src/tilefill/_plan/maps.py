"""Plans: every operation is a gather with one index map for each axis of the output."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

Shape = tuple[int, ...]
Box = tuple[slice, ...]  # a part of an array


class Map(IntEnum):
    """How a position along an axis becomes an index of the source. Numbered as in loops.h."""

    IDENTITY = 0
    REPEAT = 1  # position // copies
    COUNTS = 2  # index i covers counts[i] positions
    CONSTANT = 3  # positions outside the source take the constant
    EDGE = 4
    REFLECT = 5
    SYMMETRIC = 6
    WRAP = 7  # position % length: also tile, and broadcast when the length is 1
    # The first axis of a padded batch: one source for each index. After it, every map but IDENTITY
    # takes each item's own length and start from the item table.
    ITEMS = 8
    RAGGED = 9  # CONSTANT, in a batch
    PACKED = 10  # `length` items, one after another: each position has the item that lies there


IDENTITY, REPEAT, COUNTS, CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP, ITEMS, RAGGED, PACKED = Map


class Axis(NamedTuple):
    """Output index i, of `size`, is at position `start + i * step` of a source of `length`."""

    map: Map
    size: int
    length: int
    start: int = 0
    step: int = 1
    copies: int = 1

    @property
    def period(self) -> int:
        """Positions after which the map repeats itself, or 0."""
        if self.map is REFLECT:
            return max(2 * self.length - 2, 1)
        return {WRAP: self.length, SYMMETRIC: 2 * self.length}.get(self.map, 0)

    def source_index(self, i: Any) -> Any:
        """The source index of output index `i`: an int, or an array of any library.

        Under CONSTANT it may lie outside the source. Not for the maps that need a table.
        """
        position = self.start + i * self.step
        if self.map is REPEAT:
            return position // self.copies
        if self.map is EDGE:
            last = self.length - 1
            return position - (position < 0) * position - (position > last) * (position - last)
        if period := self.period:
            phase = position - position // period * period  # ONNX export cannot % by a symbol
            mirrored = period - phase - int(self.map is SYMMETRIC)
            return phase + (phase >= self.length) * (mirrored - phase)
        return position

    def interior(self) -> tuple[int, int]:
        """The range of output indices whose positions lie inside the source."""
        first = min(self.size, max(0, -(self.start // self.step)))
        return first, min(self.size, max(first, -((self.start - self.length) // self.step)))

    def runs(self) -> Iterator[tuple[int, int, int]]:
        """(size, first source index, slope) of each stretch where the map is a straight line."""
        i, period = 0, self.period
        while i < self.size:
            position = self.start + i * self.step
            if self.map is REPEAT:
                span, slope = self.copies - position % self.copies, 0
            elif period:
                phase = position % period
                span, slope = (
                    (self.length - phase, 1) if phase < self.length else (period - phase, -1)
                )
            elif position < 0:
                span, slope = -position, 0
            elif position < self.length:
                span, slope = self.length - position, 1
            else:
                span, slope = self.size * self.step, 0
            size = min(self.size - i, -(-span // self.step))
            yield size, self.source_index(i), slope * self.step
            i += size

    def window(self, start: int, end: int, step: int = 1) -> Axis:
        """The axis that gives output indices `start:end:step` of this one."""
        size = len(range(start, end, step))
        step = self.step * step if size > 1 else 1
        return self._replace(size=size, start=self.start + start * self.step, step=step)

    def localize(self) -> tuple[list[range], Axis]:
        """The ranges of the source that this axis reads, and an axis that gives the same output
        from a source made of only those ranges. For a step of 1, and a map that needs no table."""
        if self.size == 0:
            return [], Axis(IDENTITY, 0, 0)
        first, last = self.source_index(0), self.source_index(self.size - 1)
        if not self.period:
            low, high = (min(max(index, 0), self.length) for index in (first, last + 1))
            start = self.start - low * self.copies
            if high == low:
                return [], Axis(CONSTANT, self.size, 0, min(self.start, 0))
            return [range(low, high)], self._replace(length=high - low, start=start)
        if self.size >= self.period:
            return [range(self.length)], self
        runs = list(self.runs())
        if self.map is WRAP:
            ranges = [range(index, index + size) for size, index, _ in runs]
            return ranges, Axis(IDENTITY, self.size, self.size)
        ends = [end for size, index, slope in runs for end in (index, index + (size - 1) * slope)]
        low, high = min(ends), max(ends) + 1
        start = first - low if runs[0][2] > 0 else low - first - (self.map is SYMMETRIC)
        return [range(low, high)], self._replace(length=high - low, start=start)


class Plan(NamedTuple):
    """What to write, blind to dtype and layout. The source gains leading axes of length 1."""

    kernel: str  # the registered name of the function that runs it
    axes: tuple[Axis, ...]
    sided: bool = False  # the constant is an (axes, 2) table; the last padded axis wins a corner
    joined: int = 0  # so many more axes are handed over as part of the first

    @property
    def shape(self) -> Shape:
        return tuple([axis.size for axis in self.axes])

    @property
    def result_shape(self) -> Shape:
        shape, first = self.shape, 1 + self.joined
        return (math.prod(shape[:first]), *shape[first:]) if self.joined else shape

    def strides_in(self, result: Shape) -> Shape:
        """For each axis, from the strides of the result."""
        if not self.joined:
            return result
        outer = self.shape[1 : 1 + self.joined]
        return *[result[0] * math.prod(outer[i:]) for i in range(len(outer))], *result

    @property
    def source_shape(self) -> Shape:
        return tuple([axis.length for axis in self.axes])

    @property
    def is_batch(self) -> bool:
        return bool(self.axes) and self.axes[0].map in (ITEMS, PACKED)

    @property
    def is_packed(self) -> bool:
        return bool(self.axes) and self.axes[0].map is PACKED

    @property
    def extends_items(self) -> bool:
        """Whether it is a batch whose padding is copied from the items."""
        return self.is_batch and any(EDGE <= axis.map <= WRAP for axis in self.axes)

    @property
    def crops(self) -> bool:
        """For a pad, whether it leaves out an end of the source."""
        return any(axis.start > 0 or axis.start + axis.size < axis.length for axis in self.axes)

    def boxes(self) -> list[Box]:
        """For a pad or a copy, the parts of the source that it reads."""
        parts = [[slice(r.start, r.stop) for r in axis.localize()[0]] for axis in self.axes]
        return list(itertools.product(*parts))

    def window(self, bounds: tuple[tuple[int, int, int], ...]) -> Plan:
        """The plan for one (start, end, step) on each axis."""
        axes = tuple(axis.window(*bound) for axis, bound in zip(self.axes, bounds, strict=True))
        return self._replace(axes=axes)
