"""NumPy's shape rules: from a source's shape and clean arguments to a plan.

A size may be a tracer's symbol. Each test of one narrows the sizes that the graph is good for.
"""

import math
from collections.abc import Callable
from typing import Any

from .._errors import AxisError
from .layout import broadcast_strides
from .maps import (
    CONSTANT,
    COUNTS,
    IDENTITY,
    ITEMS,
    PACKED,
    RAGGED,
    REPEAT,
    WRAP,
    Axis,
    Map,
    Plan,
    Shape,
)

# A rule, and its arguments after the source's shape. It stands for a plan in the cache's key, since
# hashing it costs far less than making the plan.
Recipe = tuple[Callable[..., Plan], tuple[Any, ...]]
Widths = tuple[tuple[int, int], ...]
PAD_MODES = {
    mode: Map[mode.upper()] for mode in ("constant", "edge", "reflect", "symmetric", "wrap")
}


def _refuse_negative(values: Shape, name: str) -> None:
    for value in values:
        if value < 0:
            raise ValueError(f"{name} cannot be negative, got {values}; use 0 or more")


def _wrapped(kernel: str, source: Shape, shape: Shape) -> Plan:
    axes = [Axis(WRAP, size, length) for size, length in zip(shape, source, strict=True)]
    return Plan(kernel, tuple(axes))


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} is out of range for an array with {rank} axes")
    return int(axis) % rank  # never a symbol


def distinct_axes(axes: Shape, rank: int) -> Shape:
    chosen = tuple([normalize_axis(axis, rank) for axis in axes])
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"axis={axes} names an axis twice; name each once")
    return chosen


def with_first(axes: Shape, rank: int) -> Shape:
    """Every axis: these, and then the others."""
    return *axes, *[axis for axis in range(rank) if axis not in axes]


def fill(value: Shape, shape: Shape, kernel: str = "Fill") -> Plan:
    _refuse_negative(shape, "sizes")
    if value:
        broadcast_strides(value, value, shape)
    return _wrapped(kernel, _with_rank(value[max(len(value) - len(shape), 0) :], len(shape)), shape)


def zeros(value: Shape, shape: Shape, kernel: str = "Fill") -> Plan:
    """`fill` with the zero that new memory already holds, so that writing may be skipped."""
    return fill(value, shape, kernel)


def expand(source: Shape, shape: Shape) -> Plan:
    _refuse_negative(shape, "sizes")
    if len(source) > len(shape):
        raise ValueError(
            f"the input {tuple(source)} has more axes than the target {shape}; give a size for each"
        )
    lengths = _with_rank(source, len(shape))
    for length, size in zip(lengths, shape, strict=True):
        if length != 1 and length != size:
            problem = (
                "cannot shrink to 1; give its own length there"
                if size == 1
                else f"is neither 1 nor {size}; use tile to repeat a longer axis"
            )
            raise ValueError(
                f"cannot broadcast {tuple(source)} to {shape}: an axis of {length} {problem}"
            )
    return _wrapped("BroadcastTo", lengths, shape)


def copy(source: Shape) -> Plan:
    return expand(source, source)


def tile(source: Shape, reps: Shape) -> Plan:
    _refuse_negative(reps, "repetitions")
    lengths, reps = _with_rank(source, len(reps)), _with_rank(reps, len(source))
    return _wrapped("Tile", lengths, tuple([n * r for n, r in zip(lengths, reps, strict=True)]))


def repeat(source: Shape, copies: Shape, axes: Shape | None) -> Plan:
    """One count for each of `axes`. With None, one count and a flat result."""
    _refuse_negative(copies, "repeats")
    lengths = _with_rank(source, 1)
    chosen = distinct_axes((-1,) if axes is None else axes, len(lengths))
    maps = [Axis(IDENTITY, length, length) for length in lengths]
    for axis, count in zip(chosen, copies, strict=True):
        maps[axis] = Axis(REPEAT, lengths[axis] * count, lengths[axis], copies=count)
    return Plan("Repeat", tuple(maps), joined=len(maps) - 1 if axes is None else 0)


def repeat_by_counts(source: Shape, axis: int, length: int, total: int) -> Plan:
    maps = [Axis(IDENTITY, size, size) for size in _with_rank(source, 1)]
    axis = normalize_axis(axis, len(maps))
    if length != maps[axis].length:
        raise ValueError(
            f"got {length} counts for an axis of length {maps[axis].length}; "
            "give one count, or one for each index"
        )
    maps[axis] = Axis(COUNTS, total, length)
    return Plan("Repeat", tuple(maps))


def pad(source: Shape, widths: Widths, mode: str, sided: bool = False) -> Plan:
    """`widths` has one pair, or one for each axis. A negative width crops."""
    if len(widths) == 1:
        widths *= len(source)
    if len(widths) != len(source):
        raise ValueError(
            f"got {len(widths)} pairs of widths for {len(source)} axes; "
            "give one pair, or one for each axis"
        )
    kind, axes = PAD_MODES[mode], []
    for i, length in enumerate(source):
        before, after = widths[i]
        if before + length + after < 0:
            raise ValueError(
                f"the negative widths {widths[i]} crop more than the {length} elements "
                f"of axis {i}; crop less"
            )
        if kind is not CONSTANT and length == 0 and before + after > 0:
            raise ValueError(
                f"cannot extend the empty axis {i} in mode {mode!r}; use mode='constant'"
            )
        axes.append(Axis(kind, before + length + after, length, -before))
    return Plan("MirrorPad" if mode in ("reflect", "symmetric") else "Pad", tuple(axes), sided)


def slot_shape(longest: Shape, multiples: Shape, fixed: tuple[int | None, ...]) -> Shape:
    if fixed == (None,) * len(longest) and multiples == (1,) * len(longest):
        return longest
    _refuse_negative(tuple(size or 0 for size in fixed), "sizes")
    if len(multiples) != len(longest) or len(fixed) != len(longest):
        name, given = ("shape", fixed) if len(fixed) != len(longest) else ("multiple_of", multiples)
        raise ValueError(
            f"{name}={given} does not suit items with {len(longest)} axes; "
            "give one entry for each, or name the axes with axis="
        )
    if math.prod(multiples) == 0 or min(multiples, default=1) < 0:
        raise ValueError(f"multiple_of must be 1 or more, got {multiples}")
    return tuple(
        length + (multiple - length % multiple) % multiple if size is None else size
        for length, multiple, size in zip(longest, multiples, fixed, strict=True)
    )


def pad_batch(longest: Shape, shape: Shape, ragged_axes: int, mode: str = "constant") -> Plan:
    """Both shapes include the batch axis. The items differ on their first `ragged_axes` axes."""
    last_ragged = max([ragged_axes] + [i for i, size in enumerate(shape) if size != longest[i]])
    kernel, kind = ("PadBatch", RAGGED) if mode == "constant" else ("ExtendBatch", PAD_MODES[mode])
    maps = [ITEMS] + [kind] * last_ragged + [IDENTITY] * (len(shape) - 1 - last_ragged)
    return Plan(kernel, tuple(map(Axis, maps, shape, longest)))


def pack(longest: Shape, total: int, ragged_axes: int, joined: int = 0) -> Plan:
    """A batch whose items share one slot, and so has no batch axis."""
    _, _, *others = pad_batch(longest, longest, ragged_axes).axes
    return Plan("Pack", (Axis(PACKED, total, longest[0]), *others), joined=joined)


def given(source: Shape, plan: Plan) -> Plan:
    """The rule for a plan that was made earlier."""
    if math.prod(source) != math.prod(plan.source_shape):
        raise ValueError(f"the plan is for a source of shape {plan.source_shape}, not {source}")
    return plan
