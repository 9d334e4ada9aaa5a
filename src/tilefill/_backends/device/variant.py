"""What is compiled into a device kernel, and the fields of the struct that brings the rest."""

from typing import NamedTuple

from ..._plan import Map
from .numbers import Numbers

PIECE_BYTES = 16
INLINE_BYTES = 256  # of a source or a constant from the host
INLINE_FACTORS = 24


class LoopKind(NamedTuple):
    map: Map
    zeros: frozenset[str] = frozenset()  # those of MAY_BE_ZERO that are, and so cost nothing
    item_axis: int = -1


class Variant(NamedTuple):
    loops: tuple[LoopKind, ...]
    word: int  # bytes moved at once: 1, 2, 4, 8 or 16
    row: int  # the loops from this one on make a row, and the others count the rows
    wide: bool = False  # 64-bit indices
    dense: bool = True  # the output is one gapless range
    # What `values` in the struct holds: "source", "constant", "pattern" or nothing. A pattern is
    # padding that recurs all along the output, laid out in pieces.
    inline: str = ""
    has_runs: bool = False  # narrow words lie in a row of the source as in one of the output
    numbers: Numbers | None = None  # with a conversion; a word is then one number of the result
    inline_factors: bool = False
    item_rank: int = 0  # in a batch
    has_bands: bool = False  # neighbouring threads take neighbouring stretches of the output

    @property
    def words_per_piece(self) -> int:
        return words_per_piece(self.word, self.dense)

    @property
    def is_batch(self) -> bool:
        return self.loops[0].map >= Map.ITEMS

    @property
    def may_recur(self) -> bool:
        """Whether the outermost loop writes the same again and again."""
        return self.dense and self.loops[0] == LoopKind(Map.IDENTITY, frozenset(MAY_BE_ZERO))

    def has(self, *maps: Map) -> bool:
        return any(loop.map in maps for loop in self.loops)


def words_per_piece(word: int, dense: bool) -> int:
    return PIECE_BYTES // word if dense else 1


# Every field is 64 bits wide. Addresses are in bytes; strides and offsets are in words, which
# with a conversion are each operand's own numbers. The address of an inline operand is an offset.
ADDRESSES = ("out", "source", "padding", "table", "factors")
MAY_BE_ZERO = ("source_stride", "constant_stride", "factor_stride", "before", "after")


def _divisor(name: str) -> tuple[str, ...]:
    return name, f"{name}_magic", f"{name}_shift"


PLAN_FIELDS = (
    *("total", "whole", "head", "pieces", "turns", "recurs", *_divisor("hop")),
    *(*_divisor("row_size"), *_divisor("pattern")),
    *("stretch", "stretches", *_divisor("band"), *_divisor("groups")),
    *("run_start", "run_from", "run_count", "item_offset", "factor_plane"),
)
_POSITION = ("start", "step", "length", "source_stride")
_MAP_FIELDS = {
    Map.IDENTITY: ("source_stride",),
    Map.REPEAT: _POSITION + _divisor("divisor"),
    Map.COUNTS: _POSITION,
    Map.CONSTANT: (*_POSITION, "before", "after"),
    Map.EDGE: _POSITION,
    Map.REFLECT: _POSITION + _divisor("divisor"),
    Map.SYMMETRIC: _POSITION + _divisor("divisor"),
    Map.WRAP: _POSITION + _divisor("divisor"),
    Map.ITEMS: (),
    Map.RAGGED: (),
    Map.PACKED: ("length",),
}


def loop_fields(variant: Variant, loop: LoopKind) -> tuple[str, ...]:
    fields = [*_divisor("size"), *_MAP_FIELDS[loop.map], "constant_stride", "factor_stride"]
    fields += ["out_stride"] * (not variant.dense)
    return tuple([name for name in fields if name not in loop.zeros])
