"""Where to cut a lazy result, and which source chunks each cut reads."""

import bisect
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._plan.maps import COUNTS, IDENTITY, REPEAT, WRAP, Axis


class Cut(NamedTuple):
    """One output chunk along one axis."""

    out: slice
    axis: Axis  # whose source is the pieces, joined
    pieces: tuple[tuple[int, slice], ...]  # the number of a source chunk, and the part of it
    counts: NDArray[np.int64] | None


def chunk_lengths(
    axes: tuple[Axis, ...], chunks: tuple[tuple[int, ...], ...], budget: int
) -> list[int]:
    """The longest output chunk on each axis, with at most `budget` elements in all.

    A chunk starts as long as the source's, and grows where the map multiplies or extends them.
    """
    longest = [max(max(lengths), 1) for lengths in chunks]
    lengths = [max(min(chunk, axis.size), 1) for axis, chunk in zip(axes, longest, strict=True)]
    for i in range(len(axes)):
        lengths[i] = max(1, min(lengths[i], budget * lengths[i] // math.prod(lengths)))
    for i, axis in reversed(list(enumerate(axes))):
        if axis.map is REPEAT or axis.map is COUNTS:
            wanted = longest[i] * -(-axis.size // max(axis.length, 1))
        else:
            wanted = longest[i] + axis.size - axis.length
        room = budget * lengths[i] // math.prod(lengths)
        lengths[i] = max(lengths[i], min(wanted, room))
    return lengths


def cut_axis(
    axis: Axis, chunks: tuple[int, ...], longest: int, counts: NDArray[np.int64] | None
) -> list[Cut]:
    bounds = [0, *itertools.accumulate(chunks)]
    starts = None
    if counts is not None and axis.map is COUNTS:
        starts = np.concatenate([[0], np.cumsum(counts)])
    # A seam is a position at which the map passes from one source chunk to the next.
    seams = [bound * axis.copies for bound in bounds] if starts is None else starts[bounds].tolist()
    cuts: list[Cut] = []
    first = 0
    while first < axis.size or not cuts:
        end = _end_of_chunk(axis, seams, first, longest)
        window, local_counts = axis.window(first, end), None
        if starts is None or first == end:
            ranges, local = window.localize()
        else:
            low, last = (np.searchsorted(starts, [first, end - 1], side="right") - 1).tolist()
            local_counts = np.diff(np.clip(starts[low : last + 2], first, end))
            ranges, local = [range(low, last + 1)], Axis(COUNTS, end - first, len(local_counts))
        pieces = tuple(piece for wanted in ranges for piece in _pieces(bounds, wanted))
        cuts.append(Cut(slice(first, end), local, pieces, local_counts))
        first = end
    return cuts


def _end_of_chunk(axis: Axis, seams: list[int], first: int, longest: int) -> int:
    """Ends a chunk on a seam if there is one, so that most chunks read one source chunk."""
    end = first + longest
    if end >= axis.size:
        return axis.size
    position = axis.start + end
    phase = position % axis.length if axis.map is WRAP else position
    if axis.map is WRAP and longest >= axis.length:
        past_seam = phase
    elif 0 <= phase <= seams[-1]:
        past_seam = phase - seams[bisect.bisect_right(seams, phase) - 1]
    else:
        past_seam = 0
    if past_seam < longest:
        return end - past_seam
    # One source chunk makes several: cut it evenly, between groups of copies if possible.
    following = bisect.bisect_right(seams, phase)
    if axis.map in (IDENTITY, REPEAT, COUNTS) and longest >= axis.copies:
        groups = (seams[following] - axis.start - first) // axis.copies
        return first + axis.copies * -(-groups // -(-groups // (longest // axis.copies)))
    return end


def _pieces(bounds: list[int], wanted: range) -> list[tuple[int, slice]]:
    first = bisect.bisect_right(bounds, wanted.start) - 1
    end = bisect.bisect_left(bounds, wanted.stop)
    return [
        (number, slice(max(wanted.start, low) - low, min(wanted.stop, high) - low))
        for number, (low, high) in enumerate(itertools.pairwise(bounds[first : end + 1]), first)
        if low < high
    ]
