// The dtype-blind row kernels, as one table for each instruction set.
#pragma once

#include <cstdint>

namespace tilefill {

using Size = int64_t;
using Byte = unsigned char;

// `rows` by `columns` units of `unit` bytes. Pitches separate rows and steps separate columns.
struct Block {
  Byte* out;
  const Byte* source;
  Size rows, out_pitch, source_pitch;
  Size columns, out_step, source_step;
  Size unit;
};

// A transposition. The unit in `row` and `column` is read at column_offsets[column] + row *
// row_step, and written at row_offsets[row] + column * unit.
struct Turn {
  Byte* out;
  const Byte* source;
  Size rows, columns;
  const Size *row_offsets, *column_offsets;
  Size row_step, unit;
  // The rows are neighbours in the source, and a side shorter than 16 bytes may be treated as if it
  // were that long.
  bool in_squares;
};

// Source index `index` covers the output positions from `begin` up to `end`.
struct CountCursor {
  Size index = -1;
  Size begin = 0;
  Size end = 0;
};

// How to make 32 output bytes out of two 16-byte loads. A mask byte of 0x80 gives zero.
struct alignas(64) Tap {
  Byte mask[32];
  Size offset[2];
};

// How to make `bytes` output bytes, 16 at most, out of one 16-byte load. All 16 may be stored.
struct alignas(32) Move {
  Byte mask[16];
  Size source;
  int32_t out, bytes;
};

// Bytes that are neighbours on both sides: 32 or more.
struct Stretch {
  Size source, out, bytes;
};

// One turn writes `groups` small groups of output bytes. It is made of taps, or else of moves and
// then stretches.
struct Shuffle {
  int level;  // one index of this loop is a group
  Size groups, group_bytes, source_stride;
  const Tap* taps;  // one for each 32 bytes, of which the last steps back to end with the turn
  Size vectors;
  bool halves_share_a_load;
  const Move* moves;
  const Stretch* stretches;
  Size move_count, stretch_count;
  const Byte* constants;  // or-ed into each tap or move in turn; may be null
};

constexpr Size kCacheLine = 64;
constexpr Size kMaxPattern = 1024;

struct Converters;

struct Kernels {
  const char* name;
  const Converters* converters;  // the only ones that know of types; see convert/kernels.h
  // Any block. With `stream`, long rows bypass the cache.
  void (*write_block)(const Block& block, bool stream);
  void (*write_turned)(const Turn& turn);
  // `bytes` bytes of `pattern` over and over; `period` is at most kMaxPattern.
  void (*write_pattern)(Byte* out, Size bytes, const Byte* pattern, Size period, bool stream);
  // Writes each unit after `cursor` as often as its count says, while it surely fits before the
  // position `end`, and moves the cursor. `out` is the address of position cursor.end.
  void (*write_counts)(Byte* out, const Byte* source, Size source_step, Size unit,
                       const Size* counts, Size length, Size mean_count, CountCursor& cursor,
                       Size end);
  // At least shuffle.groups groups. Null without a byte shuffle instruction.
  void (*write_shuffled)(const Shuffle& shuffle, Byte* out, const Byte* source, Size groups);
  // Whole cache lines, past the cache, to an aligned address.
  void (*stream_lines)(Byte* out, const Byte* source, Size bytes);
  // Orders streamed stores before whatever this thread does next.
  void (*fence)();
};

// The tables that this processor can run, best first, then a null.
const Kernels* const* supported_kernels();

}  // namespace tilefill
