"""From loops to a kernel variant and its parameters: all that launches of one kind share."""

import math
from typing import Any, NamedTuple

from ..._plan.layout import contiguous_strides, extent
from ..._plan.lowering import Loop, Loops, straight
from ..._plan.maps import CONSTANT, COUNTS, IDENTITY, ITEMS, PACKED, RAGGED, REPEAT, Axis, Shape
from ..._values.conversion import Conversion
from .numbers import Numbers
from .variant import (
    INLINE_FACTORS,
    MAY_BE_ZERO,
    PIECE_BYTES,
    PLAN_FIELDS,
    LoopKind,
    Variant,
    loop_fields,
    words_per_piece,
)

# Indices up to here are 32 bits wide, with room for the pieces that overhang the end.
NARROW_LIMIT = 2**31 - 64
IN_BYTES = ("out_stride", "constant_stride", "before", "after")  # of a Loop, in the result's words

MOST_THREADS = 2**28  # roughly, which leaves room for the idle ones
LONGEST_HOP = 2**24  # in pieces
BAND, BAND_BYTES = 64, 64  # the stretches that threads go down, and what they write of each
_PIECES_PER_LINE = 8
_SECTOR_BYTES = 32  # the least that a GPU reads from its shared cache
RUNS_IN_TABLE = 0, 0  # in place of `safe_runs`, since each item of a batch has its own


class Pace(NamedTuple):
    """A thread takes several turns, as far as that leaves enough threads to fill the device."""

    enough_threads: int
    turns: int
    turns_with_reuse: int  # where the later ones use what the first has made or found
    hop: int  # the pieces from one turn to the next


# A warp's threads write neighbouring pieces at once, but a core runs one thread after another.
GPU_PACE = Pace(enough_threads=2**18, turns=4, turns_with_reuse=16, hop=32)
CPU_PACE = Pace(enough_threads=2**12, turns=4, turns_with_reuse=64, hop=1)


class Placed(NamedTuple):
    """What the addresses of a launch's operands mean for its kernel."""

    word: int  # the most bytes that can be moved at once, as every address and stride allows
    out_skew: int  # bytes past a multiple of 16
    inline: str
    safe_runs: tuple[int, int] | None  # only for narrow words on the device
    item_rank: int
    is_far: bool  # the table of items or counts needs 64-bit indices


class Fitted(NamedTuple):
    variant: Variant
    threads: int
    parameters: bytes
    pattern: slice  # the bytes of a constant's endless repetition that the struct holds


def division_constants(divisor: int, bits: int) -> tuple[int, int]:
    """n // divisor is (high half of n * magic, plus n) >> shift, for n below 2**(bits - 1)."""
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << bits) // divisor + 1, shift


def safe_runs(base: Any, low: Any, high: Any, word: int) -> tuple[Any, Any]:
    """Where a run may start, so that the five aligned quarters that it reads lie within low:high.
    That is an offset from `base` and a count, both in words. For numbers or arrays of them."""
    low, high = low + 3 & ~3, (high & ~3) - PIECE_BYTES
    return (low - base) // word, (high - low) * (high > low) // word


def fit(loops: Loops, placed: Placed, conversion: Conversion | None, is_cpu: bool) -> Fitted:
    word = source_word = placed.word
    numbers, factor_size, factor_count = None, 1, 0
    if conversion is not None and (types := conversion.native_types):
        numbers = Numbers(*types, conversion.factors is not None, conversion.steps.divides)
        source_word = conversion.source.dtype.itemsize
        if conversion.factors is not None:
            factor_size, factor_count = conversion.factors.itemsize, conversion.factors.size
    has_pattern = placed.inline == "pattern"
    nest = _in_words(loops, word, source_word, factor_size, has_pattern)
    sizes = tuple(loop.size for loop in nest)
    total, steps = math.prod(sizes), contiguous_strides(sizes, 1)
    dense = all(
        loop.out_stride == step or loop.size == 1 for loop, step in zip(nest, steps, strict=True)
    )
    per_piece = words_per_piece(word, dense)
    row = max([k for k in range(len(nest)) if sizes[k] * steps[k] >= per_piece], default=0)
    row_size, lead = sizes[row] * steps[row], nest[row]
    has_runs = dense and _has_runs(nest, row, placed)
    furthest = max(total, factor_count, _furthest_index(nest))
    if has_runs:
        furthest = max(furthest, (abs(lead.start) + lead.length) * steps[row] + 2 * row_size)
    stretch = _stretch(nest, steps, source_word, least=2 * BAND_BYTES // word)
    variant = Variant(
        loops=tuple(map(_kind, nest)),
        word=word,
        row=row if per_piece > 1 else 0,
        wide=placed.is_far or furthest >= NARROW_LIMIT,
        dense=dense,
        inline=placed.inline,
        has_runs=has_runs,
        numbers=numbers,
        inline_factors=0 < factor_count <= INLINE_FACTORS,
        item_rank=placed.item_rank,
        has_bands=stretch > 0,
    )

    head = placed.out_skew // word % per_piece
    pieces = -(-(head + total) // per_piece)
    if stretch:
        threads, schedule = _in_bands(variant, pieces, total // stretch, stretch)
    else:
        period = math.lcm(steps[0], per_piece) // per_piece if variant.may_recur else 0
        pace = CPU_PACE if is_cpu else GPU_PACE
        threads, schedule = _in_order(pace, pieces, period, variant.has(COUNTS, PACKED))
    pattern = math.lcm(loops.constant_size, per_piece * word) if has_pattern else per_piece * word
    run_from, run_count = placed.safe_runs or (0, 0)
    values = {
        **{"recurs": 0, "stretch": stretch, "stretches": 1, "band": 1, "groups": 1},
        **schedule,
        "total": total,
        "whole": max(total - per_piece + 1, 0),  # no whole piece starts here or later
        "head": head,
        "pieces": pieces,
        "row_size": row_size,
        "pattern": pattern // (per_piece * word),
        "run_start": lead.start,
        "run_from": run_from,
        "run_count": run_count,
        "item_offset": loops.source_offset // source_word,
        "factor_plane": factor_count // 3,
    }
    bits = 64 if variant.wide else 32
    fields = _fields(values, PLAN_FIELDS, bits)
    for loop, kind in zip(nest, variant.loops, strict=True):
        fields += _fields(_loop_values(loop), loop_fields(variant, kind), bits)
    parameters = b"".join([(field % 2**64).to_bytes(8, "little") for field in fields])
    start = -head * word % pattern
    return Fitted(variant, threads, parameters, slice(start, start + pattern))


def _in_words(
    loops: Loops, word: int, source_word: int, factor_size: int, has_pattern: bool
) -> list[Loop]:
    """The loops with strides in words, and those within an item added."""
    nest = [
        loop._replace(
            source_stride=loop.source_stride // source_word,
            factor_stride=loop.factor_stride // factor_size,
            **{name: getattr(loop, name) // word for name in IN_BYTES},
        )
        for loop in loops.loops
    ]
    item = loops.itemsize // word
    period = 1 if has_pattern or not loops.constant_size else loops.constant_size // word
    if item > period:
        nest.append(straight(item // period, period, period))
    if period > 1:
        nest.append(straight(period, 1, 1, 1))
    return nest or [straight(1, 1, 1)]


def _kind(loop: Loop) -> LoopKind:
    zeros = frozenset([name for name in MAY_BE_ZERO if not getattr(loop, name)])
    return LoopKind(loop.map, zeros, loop.item_axis)


def _has_runs(nest: list[Loop], row: int, placed: Placed) -> bool:
    """Whether most of a row is one run of the source or a pattern. The rest goes word by word."""
    lead, *inner = nest[row:]
    if placed.safe_runs is None or lead.map in (REPEAT, COUNTS, ITEMS, PACKED):
        return False
    if [(loop.map, loop.source_stride) for loop in inner] not in ([], [(IDENTITY, 1)]):
        return False
    unit = inner[0].size if inner else 1
    # The strides of a batch's items are in its table, and were looked at there.
    if lead.map is not RAGGED and (lead.source_stride, lead.step) != (unit, 1):
        return False
    if any(loop.map in (CONSTANT, RAGGED) for loop in nest):
        return placed.inline == "pattern"
    first, end = Axis(*lead[:6]).interior()
    return 2 * (end - first) >= lead.size


def _stretch(nest: list[Loop], steps: Shape, source_word: int, least: int) -> int:
    """The output's words from one element of the source to its neighbour, if they are at least
    `least` and a thread reads so far apart that most of each sector would go to waste. Else 0."""
    strides = [abs(loop.source_stride * loop.step) * source_word for loop in nest]
    for loop, stride in zip(reversed(nest), reversed(strides), strict=True):
        if loop.size * stride >= _SECTOR_BYTES:
            near = [
                (own, step)
                for own, step in zip(strides, steps, strict=True)
                if 0 < own < _SECTOR_BYTES <= stride and step >= least
            ]
            return min(near)[1] if near else 0
    return 0


def _shared_out(hops: int, turns: int, pieces: int) -> tuple[int, int]:
    """The number of groups of threads, and the turns of each: about `turns`, and evenly."""
    groups = -(-hops // max(turns, 1, pieces // MOST_THREADS))
    return groups, -(-hops // groups)


def _in_bands(
    variant: Variant, pieces: int, stretches: int, stretch: int
) -> tuple[int, dict[str, int]]:
    """The number of threads, and their turns. More than one turn measures slower."""
    per_piece = variant.words_per_piece
    hop = BAND_BYTES // (per_piece * variant.word)
    longest = max(-(-stretch // per_piece), pieces - (stretches - 1) * stretch // per_piece)
    groups, turns = _shared_out(-(-longest // hop), 1, pieces)
    bands = -(-stretches // BAND)
    band = -(-stretches // bands)
    fields = {"hop": hop, "turns": turns, "stretches": stretches, "band": band, "groups": groups}
    return bands * groups * band * hop, fields


def _in_order(pace: Pace, pieces: int, period: int, searches: bool) -> tuple[int, dict[str, int]]:
    """The number of threads, and their turns. The output recurs after `period` pieces, if not 0."""
    hop = math.lcm(period, _PIECES_PER_LINE)
    hop = period if 2 * hop > pieces else hop
    recurs = 0 < hop <= LONGEST_HOP
    hop = min(-(-pace.hop // hop) * hop if recurs else pace.hop, pieces)
    most = pace.turns_with_reuse if recurs or searches else pace.turns
    groups, turns = _shared_out(-(-pieces // hop), min(most, pieces // pace.enough_threads), pieces)
    return groups * hop, {"hop": hop, "turns": turns, "recurs": recurs}


def _furthest_index(nest: list[Loop]) -> int:
    sizes, lengths = tuple(loop.size for loop in nest), tuple(max(loop.length, 1) for loop in nest)
    spans = [
        extent(sizes, tuple(loop.out_stride for loop in nest), 1),
        extent(lengths, tuple(loop.source_stride for loop in nest), 1),
        extent(sizes, tuple(loop.constant_stride for loop in nest), 1),
    ]
    positions = [
        abs(loop.start)
        + loop.size * loop.step
        + 2 * loop.length * (loop.map is not IDENTITY)
        + loop.copies
        for loop in nest
    ]
    return max(*positions, *(high - low for low, high in spans))


def _loop_values(loop: Loop) -> dict[str, int]:
    values: dict[str, int] = loop._asdict()
    period = Axis(loop.map, loop.size, loop.length).period
    if period:  # the kernel divides only numbers that are not negative
        values["start"] = loop.start % period
    values["divisor"] = loop.copies if loop.map is REPEAT else period or 1
    return values


def _fields(values: dict[str, int], names: tuple[str, ...], bits: int) -> list[int]:
    """A divisor's name is followed by those of its magic and its shift."""
    fields: list[int] = []
    for name in names:
        if name.endswith("_magic"):
            fields += division_constants(fields[-1], bits)
        elif not name.endswith("_shift"):
            fields.append(values[name])
    return fields
