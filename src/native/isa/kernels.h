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

// `groups` small groups of output bytes, made as `vectors` vectors of `taps` taps each. The last
// vector steps back to end with the last group.
struct Shuffle {
  const Tap* table;
  const Byte* constants;  // or-ed into the output; may be null
  Size vectors, taps, groups, group_bytes, source_stride;
  bool halves_share_a_load;
};

constexpr Size kCacheLine = 64;
constexpr Size kMaxPattern = 1024;

struct Converters;

struct Kernels {
  const char* name;
  const Converters* converters;  // the only ones that know of types; see convert/kernels.h
  // Any block. With `stream`, long rows bypass the cache.
  void (*write_block)(const Block& block, bool stream);
  // One-column rows of more than 32 bytes, with up to 16 bytes of a constant `before` and `after`
  // each. block.out is the first row's interior, and `period` divides 16.
  void (*write_bordered)(const Block& block, Size before, Size after, const Byte* constant,
                         Size period);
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
