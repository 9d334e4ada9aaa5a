"""The C++ row kernels and thread pool."""

from typing import Any

from .. import _tilefill_native as native
from .._plan.lowering import Loops, Strides, lower, may_reorder, straight
from .._plan.maps import IDENTITY, Plan
from . import Launch

_CACHE_LINE = 64
_LARGE = 64 << 10  # below this, the kernels see the whole repeated block and copy it themselves


def prepare(plan: Plan, strides: Strides) -> Launch:
    lowered = lower(plan, strides)
    loops = lowered.loops
    if plan.is_batch:
        run = native.Program(*lowered)
        return lambda out, batch, constant, counts: run(out, batch.items, constant, counts)
    if len(loops) > 1 and loops[-1].source_stride not in (0, lowered.itemsize):
        return _prepare_scattered(plan, lowered)
    return native.Program(*lowered)


def _prepare_scattered(plan: Plan, lowered: Loops) -> Launch:
    """A source whose items are not side by side is slow to read. So if the outermost loop only
    makes copies, the first is gathered and the others are copied from it."""
    first, *inner = lowered.loops
    block = lowered.itemsize  # the bytes of one copy, or 0 if it has gaps
    for loop in reversed(inner):
        block = block * loop.size if loop.out_stride == block else 0
    if first.map is not IDENTITY or first.source_stride or first.constant_stride or block < _LARGE:
        return _transposing(plan, lowered)
    write_first = _transposing(plan, lowered._replace(loops=tuple(inner)))
    start, step = lowered.out_offset, first.out_stride
    others = Loops((straight(first.size - 1, step, 0),), block, 0, start + step, start)
    write_others = native.Program(*others)

    def launch(out: Any, source: Any, constant: Any, counts: native.Counts | None) -> None:
        write_first(out, source, constant, counts)
        write_others(out, out, None, None)

    return launch


def _transposing(plan: Plan, lowered: Loops) -> Launch:
    """Puts the loop that reads neighbours next to the one that writes them, for tiling."""
    *outer, last = lowered.loops
    reads_far_apart = abs(last.source_stride) > _CACHE_LINE > lowered.itemsize and last.size >= 8
    if reads_far_apart and may_reorder(plan):
        outer.sort(key=lambda loop: loop.source_stride == lowered.itemsize and loop.size >= 8)
        lowered = lowered._replace(loops=(*outer, last))
    return native.Program(*lowered)
