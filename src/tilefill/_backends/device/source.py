"""Writes the source of a kernel that builds as both CUDA C++ and OpenCL C.

Only a Variant goes into the source. Sizes, strides, addresses and small host values arrive in
one struct, passed by value.

A thread stores one piece of the output in each of its turns, which lie `hop` pieces apart. A piece
is 16 aligned bytes of a gapless output, and otherwise one word. Where the output `recurs` after a
hop, the piece is made only once.

Where the source is transposed, what one `stretch` of the output reads lies beside what the next
reads. Threads then go down a `band` of stretches, a hop's worth to each, before they go along them.
"""

from textwrap import indent

from ..._plan import Map
from .numbers import C_TYPES, definitions
from .piece import making
from .variant import ADDRESSES, INLINE_BYTES, INLINE_FACTORS, PLAN_FIELDS, Variant, loop_fields

KERNEL_NAME = "tilefill_write"
BLOCK = 256  # threads

_PRELUDE = """\
#ifdef __OPENCL_VERSION__
typedef long i64;
typedef ulong u64;
#define GLOBAL __global
#define POINTER(type, address) ((__global type*)(address))
#define DEVICE
#define FUNCTION static inline
#define KERNEL __kernel
#define BY_VALUE const
#define THREAD get_global_id(0)
#define HIGH_PRODUCT_32 mul_hi
#define HIGH_PRODUCT_64 mul_hi
#define STORE_16(pointer, value) (*(pointer) = (value))
#define FUNNEL(low, high, bits) (unsigned)(upsample(high, low) >> ((bits) & 31))
#define ONES_FROM(bit) (unsigned)(0xffffffffUL << min(bit, 32))
#else
typedef long long i64;
typedef unsigned long long u64;
#define GLOBAL
#define POINTER(type, address) ((type*)__cvta_global_to_generic(address))
#define DEVICE __device__
#define FUNCTION static __device__ __forceinline__
#define KERNEL extern "C" __global__
#if __CUDA_ARCH__ >= 700
#define BY_VALUE const __grid_constant__
#else
#define BY_VALUE const
#endif
#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define HIGH_PRODUCT_32 __umulhi
#define HIGH_PRODUCT_64 __umul64hi
#define STORE_16 __stwb /* a plain assignment may be split into narrow stores */
#define FUNNEL __funnelshift_r
#define ONES_FROM(bit) __funnelshift_lc(0, 0xffffffff, bit)
#endif
"""

_DIVISION = """\
#define DIVIDE(n, name) divide(n, p.name##_magic, p.name##_shift)
FUNCTION Index divide(Index n, i64 magic, i64 shift) {
  return (Index)((HIGH_PRODUCT((Unsigned)n, (Unsigned)magic) + (Unsigned)n) >> (int)shift);
}
"""

_SEARCH = """\
/* An index, and some positions that it covers. */
typedef struct { Index index, begin, end; } Found;

/* The index that covers `position`, which is mostly soon after the one found last. It is below
   `length` whatever the table holds. NVRTC 12 takes minutes to inline a long chain of these. */
#if WORDS > 2
__attribute__((noinline)) static DEVICE
#else
FUNCTION
#endif
Found search(GLOBAL const i64* table, Index length, Found last, Index position) {
  Index high = length - 1, low = position < last.begin ? 0 : min(last.index + 1, high);
  const Index near = min(low + 8, high);
  if (END_OF(low) > position) high = low;
  else if (END_OF(near) > position) high = near;
  while (low < high) {
    const Index middle = low + ((high - low) >> 1);
    if (END_OF(middle) > position) high = middle; else low = middle + 1;
  }
  const Found found = {low, position, END_OF(low)};
  return found;
}
"""

# An item's row of the table has its address, its run_from and run_count, and then its lengths,
# strides and starts.
_ITEM_TABLE = """\
#define ITEM(index) (table + (i64)(index) * (3 + 3 * RANK))
#define RUN_FROM(item) (item)[1]
#define RUN_COUNT(item) (item)[2]
#define LENGTH(item, axis) ((Index)(item)[3 + (axis)])
#define STRIDE(item, axis) ((Index)(item)[3 + (axis) + RANK])
#define START(item, axis) ((Index)(item)[3 + (axis) + 2 * RANK])
#define END_OF(index) (LENGTH(ITEM(index), 0) - START(ITEM(index), 0))
"""
_COUNTS_TABLE = "#define END_OF(index) ((Index)table[index])\n"

# A piece of several words is held as four quarters.
_QUARTERS = """\
#define BITS (128 / WORDS)
FUNCTION Word word_of(const unsigned* quarters, int j) {
  const u64 low = (u64)quarters[1] << 32 | quarters[0], high = (u64)quarters[3] << 32 | quarters[2];
  return (Word)((j < WORDS / 2 ? low : high) >> (j * BITS & 63));
}

/* Registers have no index, so this visits each quarter in case j is not known in advance. */
FUNCTION void put(unsigned* quarters, int j, Word word) {
#if BITS == 64
  quarters[2 * j] = (unsigned)word, quarters[2 * j + 1] = (unsigned)(word >> 32);
#else
  const int shift = j * BITS & 31;
  #pragma unroll
  for (int q = 0; q < 4; ++q) {
    const unsigned mask = q == j * BITS >> 5 ? (unsigned)(Word)-1 << shift : 0;
    quarters[q] = (quarters[q] & ~mask) | ((unsigned)word << shift & mask);
  }
#endif
}

FUNCTION void keep(unsigned* quarters, const unsigned* part, int first, int end) {
  #pragma unroll
  for (int q = 0; q < 4; ++q) {
    unsigned mask = first * BITS <= 32 * q && 32 * q < end * BITS ? ~0u : 0;
    if (BITS < 32)
      mask = ONES_FROM(max(first * BITS - 32 * q, 0)) & ~ONES_FROM(max(end * BITS - 32 * q, 0));
    quarters[q] = (quarters[q] & ~mask) | (part[q] & mask);
  }
}

FUNCTION void read_run(unsigned* part, u64 address) {
  GLOBAL const unsigned* const near = POINTER(const unsigned, address & ~(u64)3);
  #pragma unroll
  for (int q = 0; q < 4; ++q) part[q] = FUNNEL(near[q], near[q + 1], 8 * (unsigned)address);
}
"""

_IN_ORDER = "const Unsigned thread = (Unsigned)THREAD, start = 0, stop = (Unsigned)p.pieces;"
_IN_BANDS = """\
const Index team = DIVIDE((Index)THREAD, hop), block = DIVIDE(team, band);
const Index band = DIVIDE(block, groups), group = block - band * P(groups);
const Index stretch = team + (band - block) * P(band);
if (stretch >= P(stretches)) return;
const Unsigned thread = (Unsigned)THREAD + (Unsigned)(group - team) * hop;
const Unsigned start = stretch * P(stretch) / WORDS;
const Unsigned stop = stretch + 1 < P(stretches) ? (stretch + 1) * P(stretch) / WORDS : p.pieces;"""

_STORING = """\
if ((Unsigned)place < (Unsigned)p.whole) {
  uint4 made;
  made.x = quarters[0], made.y = quarters[1], made.z = quarters[2], made.w = quarters[3];
  STORE_16((GLOBAL uint4*)(out + place), made);
} else {
  #pragma unroll 1
  for (Index at = max(place, (Index)0); at < min(place + WORDS, P(total)); ++at)
    out[at] = word_of(quarters, (int)(at - place));
}"""

_WORD_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "u64", 16: "uint4"}


def generate(variant: Variant) -> str:
    index, unsigned, bits = ("i64", "u64", 64) if variant.wide else ("int", "unsigned", 32)
    fields = [*ADDRESSES, *PLAN_FIELDS]
    for k, loop in enumerate(variant.loops):
        fields += [f"loop{k}_{name}" for name in loop_fields(variant, loop)]
    words, searches = variant.words_per_piece, variant.has(Map.COUNTS, Map.PACKED)
    return f"""{_PRELUDE}
typedef {index} Index;
typedef {unsigned} Unsigned;
typedef {_WORD_TYPES[variant.word]} Word;
typedef {C_TYPES[variant.numbers.source] if variant.numbers else "Word"} Source;
typedef {"Word" if words == 1 else "uint4"} Piece;
#define WORDS {words}
#define RANK {variant.item_rank}
#define HIGH_PRODUCT HIGH_PRODUCT_{bits}
#define P(field) ((Index)p.field)
{_DIVISION}
{_ITEM_TABLE if variant.is_batch else _COUNTS_TABLE}
{_SEARCH if searches else ""}
{_QUARTERS if words > 1 else ""}
{definitions(variant.numbers) if variant.numbers else ""}
typedef struct __attribute__((aligned(16))) {{
  {_inline_values(variant)}
  {f"Factor inline_factors[{INLINE_FACTORS}];" if variant.inline_factors else ""}
  i64 {", ".join(fields)};
}} Parameters;

KERNEL void {KERNEL_NAME}(BY_VALUE Parameters p) {{
  GLOBAL Word* const out = POINTER(Word, p.out);
  GLOBAL const i64* const table = POINTER(const i64, p.table);
  {"Found found = {-1, 0, 0};" if searches else ""}
  const Unsigned hop = (Unsigned)p.hop, turns = (Unsigned)p.turns;
{indent(_IN_BANDS if variant.has_bands else _IN_ORDER, "  ")}
  Unsigned piece = start + thread + (Unsigned)DIVIDE((Index)thread, hop) * hop * (turns - 1);
  const Unsigned end = min(piece + hop * turns, stop);
  #pragma unroll 1
  while (piece < end) {{
    const Index first = (Index)piece * WORDS - P(head);
{indent(making(variant), " " * 4)}
    const bool recurs = {"P(recurs) && first >= 0" if variant.may_recur else "false"};
    #pragma unroll 1
    do {{
      const Index place = {"(Index)piece * WORDS - P(head)" if variant.dense else "out_offset"};
{indent("out[place] = made;" if words == 1 else _STORING, " " * 6)}
      piece += hop;
    }} while (recurs && piece < end);
  }}
}}
"""


def _inline_values(variant: Variant) -> str:
    kind, size = "Word", variant.word
    if variant.inline == "pattern":
        kind, size = "Piece", size * variant.words_per_piece
    return f"{kind} values[{INLINE_BYTES // size}];" if variant.inline else ""
