from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from .._arguments.sizes import integer, integers
from .._plan import Shape
from .._plan.layout import MAX_AXES
from .._plan.rules import normalize_axis

Bounds = tuple[int, int, int]
_MOST_PIECES = 2**20


class Window:
    """Part of a kernel's output: the slice `start:end:step` of each axis, in NumPy's axis order.

    >>> [piece.bounds for piece in Window([(0, 10, 1)]).split(3)]
    [((0, 4, 1),), ((4, 7, 1),), ((7, 10, 1),)]
    """

    __slots__ = ("_bounds",)

    def __init__(self, bounds: Iterable[Any]) -> None:
        """Each entry is (start, end) or (start, end, step)."""
        rows = [integers(row, "Window: bounds") for row in itertools.islice(bounds, MAX_AXES + 1)]
        if len(rows) > MAX_AXES:
            raise ValueError(f"Window: arrays have {MAX_AXES} axes at most; give bounds for each")
        for axis, row in enumerate(rows):
            if len(row) not in (2, 3) or not 0 <= row[0] <= row[1] or min(row[2:], default=1) < 1:
                raise ValueError(
                    f"Window: axis {axis} is {row}; "
                    "give (start, end, step) with 0 <= start <= end and step >= 1"
                )
        self._bounds = tuple((row[0], row[1], row[2] if len(row) == 3 else 1) for row in rows)

    @property
    def bounds(self) -> tuple[Bounds, ...]:
        return self._bounds

    @property
    def shape(self) -> Shape:
        """The number of indices on each axis."""
        return tuple(-((start - end) // step) for start, end, step in self._bounds)

    @property
    def slices(self) -> tuple[slice, ...]:
        """`out[window.slices]` is what the window writes."""
        return tuple(slice(*bound) for bound in self._bounds)

    def validate(self, shape: Shape) -> None:
        """Raises ValueError unless every index of the window lies in an output of `shape`."""
        if len(shape) != len(self):
            raise ValueError(
                f"{self} has {len(self)} axes but the output has {len(shape)}; give bounds for each"
            )
        for axis, (start, end, step) in enumerate(self._bounds):
            # An end may pass the axis by less than a step, so that the step divides the span.
            if (end if start == end else start + self.shape[axis] * step) - step >= shape[axis]:
                raise ValueError(
                    f"{self} leaves the output {tuple(shape)} on axis {axis}; "
                    "start from kernel.window"
                )

    def split(self, n: int, axis: int | None = None) -> list[Window]:
        """`n` windows that cover this one once, as even as they can be; some may be empty.

        With no axis given, the outermost that has `n` indices is cut, or else the longest. A
        window with no axes cannot be cut and comes back alone.
        """
        n, shape = integer(n, "Window.split: counts"), self.shape
        if not 1 <= n <= _MOST_PIECES:
            raise ValueError(f"Window.split: ask for 1 piece or more, and 2**20 at most, got {n}")
        if axis is not None:
            axis = normalize_axis(integer(axis, "Window.split: axes"), len(shape))
        elif shape:
            axis = next((i for i, size in enumerate(shape) if size >= n), shape.index(max(shape)))
        else:
            return [self]
        start, end, step = self._bounds[axis]
        share, extra = divmod(shape[axis], n)
        edges = [min(end, start + step * (i * share + min(i, extra))) for i in range(n + 1)]
        before, after = self._bounds[:axis], self._bounds[axis + 1 :]
        return [Window((*before, (edges[i], edges[i + 1], step), *after)) for i in range(n)]

    def __len__(self) -> int:
        return len(self._bounds)

    def __iter__(self) -> Iterator[Bounds]:
        return iter(self._bounds)

    def __getitem__(self, axis: int) -> Bounds:
        return self._bounds[axis]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Window) and self._bounds == other._bounds

    def __hash__(self) -> int:
        return hash(self._bounds)

    def __repr__(self) -> str:
        return f"Window({list(self._bounds)})"
