"""Writes the source of a kernel that builds as both CUDA C++ and OpenCL C.

Only a Variant goes into the source. Sizes, strides, addresses and small host values arrive in
one struct, passed by value, so a new shape needs no new build.

A thread makes 16 bytes of a gapless output at a time. It finds the coordinates of its first word
by multiplication, then counts on from there, and recomputes an outer axis only when that moves.
"""

from typing import NamedTuple

from ..._plan import Map
from .numbers import C_TYPES, Numbers, definitions

KERNEL_NAME = "tilefill_write"
INLINE_BYTES = 256


class Variant(NamedTuple):
    maps: tuple[Map, ...]
    word: int  # bytes moved at once: 1, 2, 4, 8 or 16
    wide: bool  # 64-bit indices
    dense: bool  # the output is one gapless range
    inline: str  # "source" or "constant" if that operand is in the struct, else ""
    numbers: Numbers | None = None  # with a conversion; a word is then one number of the result

    @property
    def words_per_piece(self) -> int:
        return 16 // self.word if self.dense else 1

    @property
    def pads(self) -> bool:
        return Map.CONSTANT in self.maps or Map.RAGGED in self.maps

    @property
    def computes(self) -> bool:
        return self.numbers is not None and self.numbers.computes


# Every field is 64 bits wide. Addresses are in bytes; strides and offsets are in words, which
# with a conversion are each operand's own numbers.
_ADDRESSES = ("out", "source", "padding", "table", "factors")
CALL_FIELDS = (*_ADDRESSES, "source_low", "source_high", "head", "pieces")
PLAN_FIELDS = ("total", "has_runs", "item_offset", "item_rank", "factor_plane")
_DIVISOR = ("divisor", "divisor_magic", "divisor_shift")
_POSITION = ("start", "step", "length", "source_stride")
_MAP_FIELDS = {
    Map.IDENTITY: ("source_stride",),
    Map.REPEAT: _POSITION + _DIVISOR,
    Map.COUNTS: _POSITION,
    Map.CONSTANT: (*_POSITION, "before", "after"),
    Map.EDGE: _POSITION,
    Map.REFLECT: _POSITION + _DIVISOR,
    Map.SYMMETRIC: _POSITION + _DIVISOR,
    Map.WRAP: _POSITION + _DIVISOR,
    Map.ITEMS: (),
    Map.RAGGED: ("item_axis",),
    Map.PACKED: ("length",),
}


def loop_fields(variant: Variant, kind: Map) -> tuple[str, ...]:
    fields = ("size", "size_magic", "size_shift", *_MAP_FIELDS[kind])
    fields += ("out_stride",) * (not variant.dense) + ("constant_stride",) * variant.pads
    return fields + ("factor_stride",) * variant.computes


_PRELUDE = """\
#ifdef __OPENCL_VERSION__
typedef long i64;
typedef ulong u64;
#define GLOBAL __global
#define POINTER(type, address) ((__global type*)(address))
#define FUNCTION static inline
#define KERNEL __kernel
#define BY_VALUE const
#define FIRST_PIECE get_global_id(0)
#define PIECES_PER_PASS get_global_size(0)
#define HIGH_PRODUCT_32 mul_hi
#define HIGH_PRODUCT_64 mul_hi
#define STORE_16(pointer, value) (*(pointer) = (value))
#define FUNNEL(low, high, bits) (unsigned)(upsample(high, low) >> (bits))
#else
typedef long long i64;
typedef unsigned long long u64;
#define GLOBAL
#define POINTER(type, address) ((type*)__cvta_global_to_generic(address))
#define FUNCTION static __device__ __forceinline__
#define KERNEL extern "C" __global__
#define BY_VALUE const __grid_constant__
#define FIRST_PIECE ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define PIECES_PER_PASS ((u64)gridDim.x * blockDim.x)
#define HIGH_PRODUCT_32 __umulhi
#define HIGH_PRODUCT_64 __umul64hi
#define STORE_16 __stwb /* a plain assignment may be split into narrow stores */
#define FUNNEL __funnelshift_r
#endif
"""

_HELPERS = """\
FUNCTION Index divide(Index n, i64 magic, i64 shift) {
  return (Index)((HIGH_PRODUCT((Unsigned)n, (Unsigned)magic) + (Unsigned)n) >> (int)shift);
}

/* The first index from `low` whose run of copies ends after `position`. */
FUNCTION Index search(GLOBAL const i64* ends, Index low, Index length, Index position) {
  if (ends[low] > position) return low;
  if (ends[++low] > position) return low;
  for (Index high = length - 1; low < high;) {
    const Index middle = low + ((high - low) >> 1);
    if (ends[middle] > position) high = middle; else low = middle + 1;
  }
  return low;
}

/* The last item from `low` that begins at `position` or before it. */
FUNCTION Index packed_item(GLOBAL const i64* table, i64 rank, Index low, Index count,
                           Index position) {
  for (Index high = count - 1; low < high;) {
    const Index middle = high - ((high - low) >> 1);
    if (table[middle * (1 + 3 * rank) + 1 + 2 * rank] + position < 0) high = middle - 1;
    else low = middle;
  }
  return low;
}
"""

_WORD_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "u64", 16: "uint4"}


def generate(variant: Variant) -> str:
    index, unsigned, bits = ("i64", "u64", 64) if variant.wide else ("int", "unsigned", 32)
    fields = [*CALL_FIELDS, *PLAN_FIELDS]
    for k, kind in enumerate(variant.maps):
        fields += [f"{name}{k}" for name in loop_fields(variant, kind)]
    body = "\n".join(f"    {line}" for line in _Body(variant).lines())
    return f"""{_PRELUDE}
typedef {index} Index;
typedef {unsigned} Unsigned;
typedef {_WORD_TYPES[variant.word]} Word;
typedef {C_TYPES[variant.numbers.source] if variant.numbers else "Word"} Source;
#define HIGH_PRODUCT HIGH_PRODUCT_{bits}
#define P(field) ((Index)p.field)

typedef struct __attribute__((aligned(16))) {{
  {f"Word values[{INLINE_BYTES // variant.word}];" if variant.inline else ""}
  i64 {", ".join(fields)};
}} Parameters;

{_HELPERS}
{definitions(variant.numbers) if variant.numbers else ""}
KERNEL void {KERNEL_NAME}(BY_VALUE Parameters p) {{
  GLOBAL Word* const out = POINTER(Word, p.out);
  GLOBAL const i64* const table = POINTER(const i64, p.table);
  for (u64 piece = FIRST_PIECE; piece < (u64)p.pieces; piece += PIECES_PER_PASS) {{
{body}
  }}
}}
"""


def _of_item(axis: str) -> list[str]:
    """An item's row holds its address, then its lengths, its strides and its starts."""
    return [f"(Index)item[1 + {axis} + {n} * p.item_rank]" for n in range(3)]


class _Body:
    """For loop k: `i` is its index, `s` the source offset and `side` the padding's, or -1."""

    def __init__(self, variant: Variant) -> None:
        self.variant, self.maps, self.last = variant, variant.maps, len(variant.maps) - 1

    def lines(self) -> list[str]:
        words, last = self.variant.words_per_piece, self.last
        lines = [
            f"const Index first = (Index)piece * {words} - P(head);",
            "Index rest = first < 0 ? 0 : first;",
            "GLOBAL const Source* source = POINTER(const Source, p.source);",
            "GLOBAL const i64* item = table;",
            "Index found = 0;",
        ]
        for k in range(last, 0, -1):
            lines += [
                f"const Index outer{k} = divide(rest, p.size_magic{k}, p.size_shift{k});",
                f"Index i{k} = rest - outer{k} * P(size{k});",
                f"rest = outer{k};",
            ]
        lines.append("Index i0 = rest;")
        for k in range(last + 1):
            lines += [f"Index s{k}, side{k};", *self._enter(k)]
        if not self.variant.dense:
            offset = " + ".join(f"i{k} * P(out_stride{k})" for k in range(last + 1))
            return [*lines, f"out[{offset}] = {self._fetch()};"]
        if words == 1:
            return [*lines, f"out[first] = {self._fetch()};"]
        return [
            *lines,
            f"if (first < 0 || first + {words} > P(total)) {{",
            "  #pragma unroll 1",
            "  for (Index at = first < 0 ? 0 : first;;) {",
            f"    out[at] = {self._fetch()};",
            f"    if (++at == P(total) || at == first + {words}) break;",
            *_indented(self._advance(last), 2),
            "  }",
            "  continue;",
            "}",
            "unsigned quarters[4] = {0, 0, 0, 0};",
            *self._straight_run(),
            "{",
            "  #pragma unroll",
            f"  for (int j = 0; j < {words}; ++j) {{",
            "    if (j) {",
            *_indented(self._advance(last), 3),
            "    }",
            f"    {self._pack(self._fetch())}",
            "  }",
            "}",
            "uint4 packed;",
            *[f"packed.{lane} = quarters[{j}];" for j, lane in enumerate("xyzw")],
            "STORE_16((GLOBAL uint4*)(out + first), packed);",
        ]

    def _enter(self, k: int) -> list[str]:
        """Applies loop k's map to its index."""
        kind = self.maps[k]
        base, side = (f"s{k - 1}", f"side{k - 1}") if k else ("0", "-1")
        stride = f"P(source_stride{k})"
        steps = [f"Index at = P(start{k}) + i{k} * P(step{k});"]
        quotient = f"divide(at, p.divisor_magic{k}, p.divisor_shift{k})"
        if kind is Map.IDENTITY:
            steps = [f"const Index at = i{k};"]
        elif kind is Map.ITEMS:
            return [
                f"item = table + i{k} * (1 + 3 * p.item_rank);",
                "source = POINTER(const Source, item[0]) + p.item_offset;",
                f"s{k} = 0, side{k} = -1;",
            ]
        elif kind is Map.PACKED:
            length, stride, start = _of_item("0")
            steps = [
                f"if ({start} + i{k} >= {length}) {{",
                f"  found = packed_item(table, p.item_rank, found + 1, P(length{k}), i{k});",
                "  item = table + found * (1 + 3 * p.item_rank);",
                "}",
                "source = POINTER(const Source, item[0]) + p.item_offset;",
                f"const Index at = {start} + i{k};",
            ]
        elif kind is Map.RAGGED:
            length, stride, start = _of_item(f"p.item_axis{k}")
            steps = [
                f"Index at = {start} + i{k};",
                f"const bool outside = at < 0 || at >= {length};",
                "if (outside) at = 0;",
            ]
            side = f"outside ? 0 : {side}"
        elif kind is Map.CONSTANT:
            steps += [
                f"const bool early = at < 0, late = at >= P(length{k});",
                "if (early || late) at = 0;",
            ]
            side = f"early ? P(before{k}) : late ? P(after{k}) : {side}"
        elif kind is Map.EDGE:
            steps.append(f"at = at < 0 ? 0 : at < P(length{k}) ? at : P(length{k}) - 1;")
        elif kind is Map.REPEAT:
            steps.append(f"at = {quotient};")
        elif kind is Map.COUNTS:
            steps.append(f"at = found = search(table, i{k} ? found : 0, P(length{k}), at);")
        else:
            steps.append(f"at -= {quotient} * P(divisor{k});")
            if kind is not Map.WRAP:
                mirrored = f"P(divisor{k}) - at - {int(kind is Map.SYMMETRIC)}"
                steps.append(f"if (at >= P(length{k})) at = {mirrored};")
        steps += [f"s{k} = {base} + at * {stride};", f"side{k} = {side};"]
        return ["{", *_indented(steps), "}"]

    def _advance(self, k: int) -> list[str]:
        """Steps to the next word, carrying into the outer loops."""
        if k == 0:
            return ["++i0;", *self._enter(0)]
        carry = _indented([f"i{k} = 0;", *self._advance(k - 1)])
        return [f"if (++i{k} == P(size{k})) {{", *carry, "}", *self._enter(k)]

    def _fetch(self) -> str:
        last, inline = self.last, self.variant.inline
        source = f"p.values[p.source + s{last}]" if inline == "source" else f"source[s{last}]"
        if self.variant.numbers:
            steps = [
                f" + i{k} * P(factor_stride{k})" for k in range(last + 1)
            ] * self.variant.computes
            factors = f"POINTER(const Factor, p.factors){''.join(steps)}"
            source = f"convert({source}, {factors}, P(factor_plane))"
        if not self.variant.pads:
            return source
        terms = [f"side{last}", *(f"i{k} * P(constant_stride{k})" for k in range(last + 1))]
        constant = f"(POINTER(const Word, p.padding))[{' + '.join(terms)}]"
        if inline == "constant":
            constant = f"p.values[p.padding + {' + '.join(terms)}]"
        return f"(side{last} < 0 ? {source} : {constant})"

    def _pack(self, word: str) -> str:
        width = self.variant.word
        if width == 8:
            return (
                f"const u64 word = {word}; "
                "quarters[2 * j] = (unsigned)word, quarters[2 * j + 1] = (unsigned)(word >> 32);"
            )
        return f"quarters[j * {width} >> 2] |= (unsigned){word} << (j * {8 * width} & 31);"

    def _straight_run(self) -> list[str]:
        """Narrow words that are neighbours in the source are read four bytes at a time."""
        k, words, kind = self.last, self.variant.words_per_piece, self.maps[self.last]
        is_one_array = self.variant.inline != "source" and self.maps[0] < Map.ITEMS
        is_narrow = self.variant.word <= 2 and not self.variant.numbers
        if not is_narrow or not is_one_array or kind in (Map.REPEAT, Map.COUNTS):
            return []
        ahead = words - 1
        return [
            f"const i64 address = (i64)(source + s{k}), aligned = address & ~(i64)3;",
            f"bool is_straight = p.has_runs && side{k} < 0 && i{k} + {ahead} < P(size{k}) &&",
            "                   aligned >= p.source_low && aligned + 20 <= p.source_high;",
            "if (is_straight) {",
            "  /* An index rises by 1 at most, so if both ends fit, so does all between. */",
            f"  const Index from = s{k}, here = i{k};",
            "  {",
            f"    const Index i{k} = here + {ahead};",
            f"    Index s{k}, side{k};",
            *_indented(self._enter(k), 2),
            f"    is_straight = side{k} < 0 && s{k} == from + {ahead};",
            "  }",
            "}",
            "if (is_straight) {",
            "  GLOBAL const unsigned* const near = POINTER(const unsigned, aligned);",
            "  const unsigned bits = 8 * (unsigned)(address & 3);",
            "  #pragma unroll",
            "  for (int j = 0; j < 4; ++j) quarters[j] = FUNNEL(near[j], near[j + 1], bits);",
            "} else",
        ]


def _indented(lines: list[str], depth: int = 1) -> list[str]:
    return ["  " * depth + line for line in lines]
