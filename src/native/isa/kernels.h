// The dtype-blind row kernels, as one table for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/compiler.h"

namespace tilefill {

// The very type of NumPy's sizes and Python's. On macOS, int64_t is another one of the same width.
using Size = std::ptrdiff_t;
static_assert(sizeof(Size) == 8, "tilefill needs a 64-bit system");
using Byte = unsigned char;

// `rows` by `columns` units of `unit` bytes. Pitches separate rows and steps separate columns.
struct Block {
  Byte* out;
  const Byte* source;
  Size rows, out_pitch, source_pitch;
  Size columns, out_step, source_step;
  Size unit;
};

// A transposition of *slots*, which have 1, 2, 4, 8 or 16 bytes in a register. The one in `row` and
// `column` is read at column_offsets[column] + row * row_step, and written at row_offsets[row] +
// column * column_step. A slot may hold one unit that does not fill it, or several neighbours: byte
// shuffles then put each 16 bytes into slots once they are loaded, or back before they are stored.
struct Turn {
  Size rows, columns, slot;
  Size row_step, column_step;
  const Size *row_offsets, *column_offsets;  // at least 16 of each may be read
  Size furthest_column;                      // the largest of its offsets
  const Byte* source_end;                    // a load may pass the end of a column, but not this
  bool columns_are_even;                     // their offsets grow in equal steps
  bool columns_are_crowded;                  // a line of each does not fit the first-level cache
  bool rows_touch;  // each begins in the output where the one before it ends
  bool shuffles_before, shuffles_after;
  Byte before[16], after[16];
};

// How far away the next tile is, so that it can be fetched while this one is written. An operand
// that needs no such help has 0.
struct Ahead {
  Size out, source;
};

struct CountList {
  const Size* values = nullptr;
  Size length = 0;
  Size total = 0;
};

// The sum may have wrapped around, unless the counts' `bits`, or-ed together, are few.
struct CountSum {
  uint64_t sum, bits;
};

// Source index `index` covers the output positions from `begin` up to `end`.
struct CountCursor {
  Size index = -1;
  Size begin = 0;
  Size end = 0;
};

// What one load for each half of a *vector* of the output gives to it. A vector has 32 bytes and a
// load 16, or else both have 64, and there are no halves. A mask byte of 0x80 gives zero.
struct alignas(32) Tap {
  Byte mask[64];
  Size offset[2];
  bool is_last;  // of its vector
};

// Where the second load of a tap lies. Any but the last lets one instruction load both halves.
enum class Halves { Same, Next, Previous, Anywhere };

// One *round* writes `groups` small groups of output bytes, a vector at a time. The last vector
// steps back to end with the round.
struct Shuffle {
  // A round of this many vectors can be held in registers, with up to this many taps for each.
  static constexpr Size kHeldVectors = 3, kMostHeldTaps = 4;
  // So can a longer one, if each vector takes one load.
  static constexpr Size kMostHeldVectors = 8;

  Size groups, group_bytes, source_stride;
  const Tap* taps;  // their loads stay between the lowest and the highest byte that they need
  Size tap_count, vectors, vector_bytes;
  const Byte* constants;  // or-ed into each vector in turn; may be null

  // The same round for the registers, if there is one: `held_taps` for each vector.
  const Tap* held;
  Size held_taps;
  Halves halves;
  Size low, high;  // what its loads reach, which may include some of the next round on either side
};

// The part of the source that may be loaded.
struct Bounds {
  const Byte *begin, *end;
};

constexpr Size kCacheLine = 64;
// Lines that lie a multiple of this apart compete for one set of the first-level cache.
constexpr Size kCacheWay = 4096;
constexpr Size kMaxPattern = 1024;

struct Converters;

struct Kernels {
  const char* name;
  Size vector_bytes;
  const Converters* converters;  // the only ones that know of types; see convert/kernels.h
  bool may_reenter;  // they can run code that calls tilefill, which then reuses the scratch
  // Any block. With `stream`, long rows bypass the cache.
  void (*write_block)(const Block& block, bool stream);
  // Null without vector instructions. It can shuffle only where there is `write_shuffled`.
  void (*write_turned)(const Turn& turn, Byte* out, const Byte* source, Ahead ahead);
  // `bytes` bytes of `pattern` over and over; `period` is at most kMaxPattern.
  void (*write_pattern)(Byte* out, Size bytes, const Byte* pattern, Size period, bool stream);
  CountSum (*sum_counts)(const Size* counts, Size length);
  // Writes each unit after `cursor` as often as its count says, while it surely fits before the
  // position `end`, and moves the cursor. `out` is the address of position cursor.end.
  void (*write_counts)(Byte* out, const Byte* source, Size source_step, Size unit,
                       const CountList& counts, CountCursor& cursor, Size end);
  // The block's columns are groups, at least shuffle.groups of them. Null without a byte shuffle
  // instruction.
  void (*write_shuffled)(const Shuffle& shuffle, const Block& block, Bounds bounds);
  // Whole cache lines, past the cache, to an aligned address.
  void (*stream_lines)(Byte* out, const Byte* source, Size bytes);
  // Orders streamed stores before whatever this thread does next.
  void (*fence)();
};

// The tables that this processor can run, best first, then a null.
const Kernels* const* supported_kernels();

}  // namespace tilefill
