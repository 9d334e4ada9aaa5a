// The row kernels that change a number's type, as one table for each instruction set.
#pragma once

#include "isa/kernels.h"

namespace tilefill {

// Numbered as NATIVE_TYPES in tilefill/_values/conversion.py.
enum class Type : int { Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 };
constexpr int kTypes = 13;
constexpr Size kSizeOf[kTypes] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};

// The fewest elements in a row, so that every kernel has a whole vector to work on.
constexpr Size kShortestStrip = 8;

// The greatest step, either way, between the bytes that the kernels for spaced ones read.
constexpr Size kWidestSpacing = 5;

// An integer type holds the numbers below 2^bits, down to 0 or, if it is signed, to -2^bits.
struct Range {
  int bits;
  bool is_signed;
};

constexpr Range range_of(Type integer) {
  const bool is_signed = int(integer) % 2;
  return {int(8 * kSizeOf[int(integer)]) - is_signed, is_signed};
}

// `rows` rows of `count` neighbouring elements. `out` shares no memory with the other operands.
struct Strip {
  Byte* out;
  const Byte* source;
  Size rows, count, out_pitch, source_pitch;
  Size source_step;  // only for the kernels that read spaced bytes
  bool stream;
  Range range;  // of an integer result
  // Only for arithmetic. A mean lies `factor_plane` bytes after its scale, and a deviation as far
  // after that. Each row has one of each, or if they vary, one for each element.
  const Byte* factors = nullptr;
  Size factor_pitch = 0, factor_plane = 0;
  bool factors_vary = false, divides = false;
};

using ConvertRows = void (*)(const Strip& strip);

// Indexed by the source's type, then the result's.
struct Converters {
  // Every pair. A value that may not fit an integer result raises the processor's overflow flag.
  ConvertRows cast[kTypes][kTypes];
  // (x * scale - mean) / deviation. Null for some pairs, but never from F32 to F32 or F64 to F64.
  ConvertRows compute[kTypes][kTypes];
  // As those two, from U8 elements that are not neighbours, as one channel of some pixels is.
  // Indexed by the result's type, and null where the byte movers must gather them first.
  ConvertRows cast_spaced[kTypes], compute_spaced[kTypes];
  // Whether the kernels for a pair are written in vectors. Only those honour Strip::stream, and are
  // quick on short rows.
  bool has_vectors[kTypes][kTypes];
  // By the source's type alone: whether all of a row is surely in range.
  bool (*fits[kTypes])(const Byte* row, Size count, Size stride, Range range);
};

}  // namespace tilefill
