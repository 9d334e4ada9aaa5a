"""The C++ row kernels and thread pool."""

from typing import Any

from .. import _tilefill_native as native
from .._lowering import Loops, Strides, lower, straight
from .._operands import Launch
from .._plan import IDENTITY, Plan

_CACHE_LINE = 64
_LARGE = 64 << 10  # below this, the kernels see the whole repeated block and copy it themselves


def prepare(plan: Plan, strides: Strides) -> Launch:
    lowered = lower(plan, strides)
    if plan.kernel == "PadBatch":
        run = native.Program(*lowered).run
        return lambda out, batch, constant, counts: run(out, batch.items, constant, counts)
    loops = lowered.loops
    if len(loops) > 1 and loops[-1].source_stride not in (0, lowered.itemsize):
        return _prepare_scattered(lowered, may_reorder=not plan.sided)
    return native.Program(*lowered).run


def _prepare_scattered(lowered: Loops, may_reorder: bool) -> Launch:
    """For a source whose items are not side by side, which is slow to read."""
    first, *inner = lowered.loops
    block = lowered.itemsize
    for loop in reversed(inner):
        block = block * loop.size if loop.out_stride == block else 0
    if (
        first.map is IDENTITY
        and first.source_stride == first.constant_stride == 0
        and block >= _LARGE
    ):
        # Gather the first copy, then copy that.
        once = _transposing(lowered._replace(loops=tuple(inner)), may_reorder).run
        rest = (straight(first.size - 1, first.out_stride, 0),)
        others = native.Program(
            rest, block, 0, lowered.out_offset + first.out_stride, lowered.out_offset, 0
        ).run

        def launch(out: Any, source: Any, constant: Any, counts: native.Counts | None) -> None:
            once(out, source, constant, counts)
            others(out, out, None, None)

        return launch
    return _transposing(lowered, may_reorder).run


def _transposing(lowered: Loops, may_reorder: bool) -> native.Program:
    """Puts the loop that reads neighbours next to the one that writes them, for tiling."""
    *outer, last = lowered.loops
    if may_reorder and abs(last.source_stride) > _CACHE_LINE > lowered.itemsize and last.size >= 8:
        outer.sort(key=lambda loop: loop.source_stride == lowered.itemsize and loop.size >= 8)
    return native.Program((*outer, last), *lowered[1:])
