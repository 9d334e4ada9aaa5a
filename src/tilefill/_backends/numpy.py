"""Plans run as NumPy assignments. It shares no code with the lowering, so each checks the other."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import at_item
from .._plan.lowering import Strides
from .._plan.maps import CONSTANT, COUNTS, IDENTITY, REPEAT, WRAP, Axis, Plan
from .._tilefill_native import Batch, Counts, check_in_place
from .._values.conversion import Conversion
from .._values.memory import making_room
from .._values.views import sliced, stretched
from . import Launch

_MOST_RUNS = 8
PART = 1 << 15  # elements that are converted at once, so that the temporaries stay in the cache


class _Piece(NamedTuple):
    """Part of an axis, with the shapes that make the source broadcast over it."""

    out: slice
    out_shape: tuple[int, ...]
    source: slice
    source_shape: tuple[int, ...]


def prepare(plan: Plan, strides: Strides, conversion: Conversion | None) -> Launch:
    write = _extend_items if plan.extends_items else _write_batch if plan.is_batch else _write
    return functools.partial(write, plan)


@making_room
def _write(
    plan: Plan,
    out: NDArray[Any],
    source: NDArray[Any],
    constant: Any,
    counts: Counts | None,
    conversion: Conversion | None,
) -> None:
    check_in_place(out, source, constant, counts)
    out, source = as_bytes(out), source if conversion else as_bytes(source)
    out, source, axes = out.reshape(plan.shape), source.reshape(plan.source_shape), plan.axes
    if constant is not None:
        out, axes = _write_borders(plan, out, as_bytes(constant))
    if out.size == 0:
        return
    pieces = [_pieces(axis) for axis in axes]
    for i, axis in enumerate(axes):
        if pieces[i]:
            continue
        indices = _indices(axis, counts)
        if not conversion and all(_is_whole(other) for other in axes[:i] + axes[i + 1 :]):
            source.take(indices, i, out, "clip")
            return
        source = source.take(indices, i)
        pieces[i] = _pieces(Axis(IDENTITY, axis.size, axis.size))
    for box in itertools.product(*pieces):
        _write_box(out, source, box, conversion)


def as_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """Assigning records would skip the padding between their fields."""
    is_record = array.dtype.names is not None and not array.dtype.hasobject
    return array.view(f"V{array.itemsize}") if is_record else array


def _write_borders(
    plan: Plan, out: NDArray[Any], constant: NDArray[Any]
) -> tuple[NDArray[Any], tuple[Axis, ...]]:
    """Peels the constant borders off, last axis first, and returns the interior."""
    axes = list(plan.axes)
    values = stretched(constant, (len(axes), 2) if plan.sided else out.shape)
    for i in reversed(range(len(axes))):
        if axes[i].map is not CONSTANT:
            continue
        first, end = axes[i].interior()
        before, inside, after = ((slice(None),) * i + (s,) for s in np.s_[:first, first:end, end:])
        out[before] = values[i, 0, ...] if plan.sided else values[before]
        out[after] = values[i, 1, ...] if plan.sided else values[after]
        out, values = out[inside], values if plan.sided else values[inside]
        axes[i] = axes[i].window(first, end)
    return out, tuple(axes)


def stretched_factors(conversion: Conversion, shape: tuple[int, ...]) -> list[NDArray[Any]]:
    factors = () if conversion.factors is None else conversion.factors
    return [np.broadcast_to(factor, shape) for factor in factors]


def _is_whole(axis: Axis) -> bool:
    return axis.map is not COUNTS and axis == Axis(axis.map, axis.length, axis.length)


def _indices(axis: Axis, counts: Counts | None) -> NDArray[np.intp]:
    if counts is None or axis.map is not COUNTS:
        return np.asarray(axis.source_index(np.arange(axis.size)))
    if axis.size == counts.total:
        return np.arange(axis.length).repeat(counts.values)  # np.repeat may be tilefill.numpy's
    positions = axis.start + axis.step * np.arange(axis.size)
    return np.searchsorted(np.cumsum(counts.values), positions, side="right")


def _pieces(axis: Axis) -> list[_Piece]:
    """Empty if the axis is too irregular for slices."""
    kind, size, length, start, step, copies = axis
    everything = slice(None)
    if length == 1:
        return [_Piece(everything, (size,), everything, (1,))]
    if kind is WRAP and step == 1 and start % length == size % length == 0:
        return [_Piece(everything, (size // length, length), everything, (1, length))]
    if kind is REPEAT and step == 1 and start % copies == size % copies == 0:
        first, groups = start // copies, size // copies
        return [_Piece(everything, (groups, copies), slice(first, first + groups), (groups, 1))]
    if kind is COUNTS:
        return []
    pieces, done = [], 0
    for run, index, slope in itertools.islice(axis.runs(), _MOST_RUNS):
        stop = index + run * slope if slope else index + 1
        read = slice(index, stop if stop >= 0 else None, slope or 1)
        pieces.append(_Piece(slice(done, done + run), (run,), read, (run if slope else 1,)))
        done += run
    return pieces if done == size else []


def _write_box(
    out: NDArray[Any], source: NDArray[Any], box: tuple[_Piece, ...], conversion: Conversion | None
) -> None:
    # Axes of length 1 are dropped, so that splitting the others stays within NumPy's rank limit.
    pairs = [
        pair
        for piece in box
        for pair in zip(piece.out_shape, piece.source_shape, strict=True)
        if pair[0] > 1
    ]
    sizes, lengths = [size for size, _ in pairs], [length for _, length in pairs]
    factors = stretched_factors(conversion, out.shape) if conversion else []
    out, *factors = [
        sliced(a, [piece.out for piece in box]).reshape(sizes) for a in (out, *factors)
    ]
    source = sliced(source, [piece.source for piece in box]).reshape(lengths)
    if conversion:
        _convert(conversion, out, np.broadcast_to(source, sizes), *factors)
    elif len(pairs) > 1 and out.shape[-1] <= 4:
        # NumPy's inner loop is the last axis, and it is slow to start.
        for i in range(out.shape[-1]):
            out[..., i] = source[..., i % source.shape[-1]]
    else:
        out[...] = source


def _convert(conversion: Conversion, out: NDArray[Any], *operands: NDArray[Any]) -> None:
    """The operands are the source and any factors, all of the shape of `out`."""
    if out.size <= PART:
        source, *factors = operands
        out[...] = as_bytes(conversion.apply(source, factors))
        return
    rows = PART * len(out) // out.size
    for part in [slice(i, i + rows) for i in range(0, len(out), rows)] if rows else range(len(out)):
        _convert(conversion, out[part], *[operand[part] for operand in operands])


def _extend_items(
    plan: Plan,
    out: NDArray[Any],
    items: Batch,
    constant: NDArray[Any],
    counts: None,
    conversion: Conversion | None,
) -> None:
    check_in_place(out, items)
    _, *slot = plan.axes
    for i, (item, starts) in enumerate(zip(items, items.starts().tolist(), strict=True)):
        rows = zip(slot, item.shape, starts, strict=True)
        axes = tuple([axis._replace(length=length, start=start) for axis, length, start in rows])
        at_item(i, _write, plan._replace(axes=axes), out[i], item, None, None, conversion)


def _write_batch(
    plan: Plan,
    out: NDArray[Any],
    items: Batch,
    constant: NDArray[Any],
    counts: None,
    conversion: Conversion | None,
) -> None:
    check_in_place(out, items, constant)
    out = as_bytes(out).reshape(plan.shape)
    if plan.is_packed:  # every item has the same slot
        slots = np.broadcast_to(out, (len(items), *out.shape))
        slots.flags.writeable = True
    else:  # the items go over the padding: that is quicker than each one's borders
        slots = out
        slots[...] = as_bytes(constant)
    starts, lengths, size = items.starts(), items.lengths(), slots.shape[1:]
    first = np.minimum(np.maximum(-starts, 0), size)
    end = np.minimum(np.maximum(lengths - starts, first), size)
    parts: Iterable[NDArray[Any]] = map(items.__getitem__, range(len(items)))
    if (end - first != lengths).any():
        parts = map(operator.getitem, parts, _boxes(first + starts, end + starts))
    places = _boxes(first, end, range(len(items)))
    if conversion is None:
        for place, part in zip(
            places, map(as_bytes, parts) if items.dtype.names else parts, strict=True
        ):
            slots[place] = part
        return
    factors = stretched_factors(conversion, slots.shape)
    for i, (place, part) in enumerate(zip(places, parts, strict=True)):
        if part.size:
            at_item(i, _convert, conversion, slots[place], part, *[f[place] for f in factors])


def _boxes(first: NDArray[Any], end: NDArray[Any], *leading: range) -> Iterator[tuple[Any, ...]]:
    """For each row of corners, the index of a view."""
    axes = [map(slice, *bounds) for bounds in zip(first.T.tolist(), end.T.tolist(), strict=True)]
    return zip(*leading, *axes, itertools.repeat(..., len(first)), strict=True)
