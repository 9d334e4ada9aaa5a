// The row kernels, written once over a vector type V that each instruction set supplies.
//
// Each instruction set compiles this file with its own flags, so everything here has internal
// linkage and no standard template is used: the linker must never pick an AVX2 copy of a function
// for a processor without AVX2.
#pragma once

#include "isa/copies.h"
#include "isa/count_kernels.h"
#include "isa/processor.h"
#include "isa/shuffle_kernels.h"
#include "isa/turn_kernels.h"

namespace tilefill {
namespace {

template <class V>
struct RowKernels {
  using Vector = typename V::Vector;
  static constexpr Size kVector = V::kBytes;
  static constexpr Size kLongRow = 2048;     // from here, aligning the stores pays for its set-up
  static constexpr Size kLibraryRow = 8192;  // and from here, calling the C library

  // Each row is one unit of at most 16 bytes, repeated.
  static void spread_units(const Block& block) {
    with_splat<V>(block.unit, [&block](auto leading, auto trailing) {
      const Block b = copy_of(block);
      const Size bytes = b.columns * b.unit, advance = kVector - kVector % b.unit;
      if (bytes >= kVector) {
        for (Size row = 0; row < b.rows; ++row) {
          Byte* out = b.out + row * b.out_pitch;
          const Byte* source = b.source + row * b.source_pitch;
          const Vector vector = leading(source);
          Size done = 0;
          prepare_to_write<V>(out, kCacheLine);
          for (; done + advance + kVector < bytes; done += 2 * advance) {
            prepare_to_write<V>(out + done + kCacheLine, kCacheLine);
            V::store(out + done, vector);
            V::store(out + done + advance, vector);
          }
          if (done + kVector < bytes) V::store(out + done, vector);
          V::store(out + bytes - kVector, trailing(source));
        }
        return;
      }
      // Where rows touch, a whole vector may spill into the next, which is written afterwards.
      const Size spilling = b.out_pitch == bytes ? b.rows - kVector / bytes : 0;
      Size row = 0;
      for (; row < spilling; ++row)
        V::store(b.out + row * bytes, leading(b.source + row * b.source_pitch));
      with_short_copy(bytes, [&](auto copy) {
        for (Size rest = row; rest < b.rows; ++rest) {
          Byte repeated[32] = {};
          V::store(repeated, leading(b.source + rest * b.source_pitch));
          copy(b.out + rest * b.out_pitch, repeated);
        }
      });
    });
  }

  template <bool Stream>
  static void write_cycle(Byte* out, Size bytes, const Byte* cycle, Size length,
                          bool is_one_vector) {
    Size done = least(bytes, bytes_to_boundary(out, kCacheLine)), phase = done;
    std::memcpy(out, cycle, done);
    if (is_one_vector) {
      const Vector vector = V::load(cycle + phase);
      for (; done + kBurst <= bytes; done += kBurst) {
        if (!Stream) prepare_to_write<V>(out + done, kBurst);
        for (Size i = 0; i < kBurst; i += kVector)
          Stream ? V::stream(out + done + i, vector) : V::store(out + done + i, vector);
      }
    }
    for (; done + kBurst <= bytes; done += kBurst) {
      if (!Stream) prepare_to_write<V>(out + done, kBurst);
      copy_vectors<V, kBurst, Stream>(out + done, cycle + phase);
      phase += kBurst;
      if (phase >= length) phase -= length;
    }
    std::memcpy(out + done, cycle + phase, bytes - done);
  }

  static void write_pattern(Byte* out, Size bytes, const Byte* pattern, Size period, bool stream) {
    // The C library knows this processor's best way to write one byte over and over.
    if (!stream && bytes >= kLibraryRow && !std::memcmp(pattern, pattern + 1, period - 1))
      return void(std::memset(out, *pattern, bytes));
    // Whole periods that cover a burst, and a burst more, so that one can be read from any phase.
    alignas(kCacheLine) Byte cycle[3 * kMaxPattern];
    const Size copies = (kBurst + period - 1) / period;
    const Block block{cycle, pattern, 1, 0, 0, 2 * copies, period, 0, period};
    period <= 16 ? spread_units(block) : move_units<V>(block);
    stream ? write_cycle<true>(out, bytes, cycle, copies * period, kVector % period == 0)
           : write_cycle<false>(out, bytes, cycle, copies * period, kVector % period == 0);
  }

  static void write_block(const Block& block, bool stream) {
    Block b = copy_of(block);
    if (b.out_step == b.unit && b.source_step == b.unit) {
      b.unit *= b.columns;
      b.columns = 1;
    }
    if (b.columns == 1 && b.out_pitch == b.unit) {  // rows that touch are the columns of one row
      b = b.source_pitch == b.unit
              ? Block{b.out, b.source, 1, 0, 0, 1, 0, 0, b.rows * b.unit}
              : Block{b.out, b.source, 1, 0, 0, b.rows, b.unit, b.source_pitch, b.unit};
    }
    if (b.columns > 1 && b.out_step == b.unit && b.source_step == 0) {
      const Size bytes = b.columns * b.unit;
      if (bytes >= kLongRow && b.unit <= kMaxPattern && b.columns >= 16) {
        for (Size row = 0; row < b.rows; ++row) {
          write_pattern(b.out + row * b.out_pitch, bytes, b.source + row * b.source_pitch, b.unit,
                        stream);
        }
        return;
      }
      if (b.unit <= 16) return spread_units(b);
    }
    if (stream && b.unit >= kLongRow) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { stream_row<V>(out, source, unit); });
    }
    if (b.unit >= kLibraryRow && processor::kHasFastMemcpy) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { std::memcpy(out, source, unit); });
    }
    if (b.unit >= 4 * kBurst) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { copy_lines<V>(out, source, unit); });
    }
    // A few columns over many rows: the long loop goes inside.
    if (b.columns > 1 && b.columns < 8 && b.rows >= 16 && b.unit <= 16) {
      b = {b.out,  b.source,    b.columns,      b.out_step, b.source_step,
           b.rows, b.out_pitch, b.source_pitch, b.unit};
    }
    move_units<V>(b);
  }

  static constexpr Kernels table(const char* name, const Converters* converters) {
    Kernels kernels{};
    kernels.name = name, kernels.vector_bytes = kVector, kernels.converters = converters;
    kernels.write_block = write_block, kernels.write_pattern = write_pattern;
    kernels.sum_counts = CountKernels<V>::sum_counts;
    kernels.write_counts = CountKernels<V>::write_counts;
    kernels.stream_lines = stream_lines<V, false>, kernels.fence = V::fence;
    if constexpr (V::kZips) kernels.write_turned = write_turned<V>;
    if constexpr (V::kShuffles) kernels.write_shuffled = ShuffleKernels<V>::write_shuffled;
    return kernels;
  }
};

}  // namespace
}  // namespace tilefill
