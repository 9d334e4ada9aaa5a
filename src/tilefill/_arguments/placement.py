"""The arguments that say how large a slot is, and where in it an array goes."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

from .._plan import Shape, rules
from .sizes import flag, integer, integers, unwrapped

# For each side, how many halves of the padding or of the cut come first.
_HALVES_IN_FRONT = {"right": 0, "center": 1, "left": 2}
_SIDES = "'right', 'left' or 'center'"


class Placement(NamedTuple):
    """One entry for each axis of an item."""

    sizes: tuple[int | None, ...]  # None follows the longest
    multiples: Shape
    padding: Shape  # halves in front
    cuts: tuple[int | None, ...]  # halves in front, or None if nothing may be cut

    def slot(self, longest: Shape) -> Shape:
        return rules.slot_shape(longest, self.multiples, self.sizes)

    def limits(self) -> dict[int, int]:
        """The greatest length that is allowed, for the axes that have one."""
        rows = enumerate(zip(self.sizes, self.cuts, strict=True))
        return {axis: size for axis, (size, cut) in rows if size is not None and cut is None}

    def fits(self, shape: Shape) -> bool:
        return all(shape[axis] <= limit for axis, limit in self.limits().items())

    @property
    def moves(self) -> bool:
        return any(self.padding) or any(self.cuts)

    def widths(self, shape: Shape, slot: Shape) -> rules.Widths:
        """The widths that pad and crop one array. `Batch.aligned` follows the same rule."""
        widths = []
        for length, size, padding, cut in zip(shape, slot, self.padding, self.cuts, strict=True):
            room = size - length
            # Arithmetic in place of a choice, since `room` may be a tracer's symbol.
            excess = 0 if cut is None else (abs(room) - room) // 2
            before = (room + excess) * padding // 2 - excess * (cut or 0) // 2
            before = before if padding or cut else 0
            widths.append((before, room - before))
        return tuple(widths)


def named_axes(axis: Any, rank: int) -> Shape:
    return rules.distinct_axes(integers(axis, "axes"), rank)


def least_rank(axes: Shape) -> int:
    """Of an item that has all these axes, which may count from its end."""
    return max([max(axis + 1, -axis) for axis in axes], default=1)


def on_axes(
    axes: Shape, rank: int, shape: Any, multiple_of: Any, side: Any, truncate: Any
) -> Placement:
    """Each argument has an entry for each of `axes`, or one for all. The other axes stay."""

    def spread(name: str, given: Any, read: Callable[[Any], Any], other: int | None) -> Any:
        given = given if given is None or isinstance(given, str) else unwrapped(given, name)
        entries = list(map(read, given)) if isinstance(given, (tuple, list)) else [read(given)]
        if len(entries) not in (1, len(axes)):
            raise ValueError(
                f"{name}={given} does not suit the axes {axes}; "
                "give one entry for each, or one for all, or name the axes with axis="
            )
        by_axis = [other] * rank
        for i, axis in enumerate(axes):
            by_axis[axis] = entries[i % len(entries)]
        return tuple(by_axis)

    return Placement(
        spread("shape", shape, read_size, None),
        spread("multiple_of", multiple_of, lambda entry: integer(entry, "multiples"), 1),
        spread("side", side, read_side, 0),
        spread("truncate", truncate, read_cut, None),
    )


def read_size(size: Any) -> int | None:
    return None if size is None else integer(size, "sizes")


def read_side(side: Any) -> int:
    if not isinstance(side, str) or side not in _HALVES_IN_FRONT:
        raise ValueError(f"side must be {_SIDES}, got {reprlib.repr(side)}{_for_each(side)}")
    return _HALVES_IN_FRONT[side]


def read_cut(truncate: Any) -> int | None:
    if isinstance(truncate, str) and truncate in _HALVES_IN_FRONT:
        return _HALVES_IN_FRONT[truncate]
    try:
        return 0 if flag(truncate, "truncate") else None
    except TypeError:
        given = f"{reprlib.repr(truncate)}{_for_each(truncate)}"
        raise TypeError(f"truncate must be True or False, or {_SIDES}, got {given}") from None


def _for_each(given: Any) -> str:
    return "; one for each axis needs axis=" if isinstance(given, (tuple, list)) else ""
