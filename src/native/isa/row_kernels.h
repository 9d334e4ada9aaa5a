// The row kernels, written once over a vector type V that each instruction set supplies.
//
// Each instruction set compiles this file with its own flags, so everything here has internal
// linkage and no standard template is used: the linker must never pick an AVX2 copy of a function
// for a processor without AVX2.
#pragma once

#include "core/platform.h"
#include "isa/copies.h"
#include "isa/pixel_kernels.h"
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
  static constexpr Size kManyCopies = 256;   // of a unit, which are better written as a pattern

  // For each unit up to 16 bytes, the shuffle masks that repeat it, from any phase, out of its two
  // overlapping halves, loaded into bytes 0 and 8.
  struct SplatMasks {
    Byte of[16][48] = {};
    constexpr SplatMasks() {
      for (int unit = 1; unit < 16; ++unit) {
        const int half = unit >= 8 ? 8 : unit >= 4 ? 4 : unit >= 2 ? 2 : 1;
        for (int i = 0; i < 48; ++i) {
          const int byte = i % unit;
          of[unit][i] = Byte(byte < half ? byte : 8 + byte - (unit - half));
        }
      }
    }
  };

  // Calls `body` with two functions from a unit's address to a vector full of it: one that starts
  // with the unit and one that ends with it. Neither reads past the unit.
  template <class Body>
  static void with_splat(Size unit, Body body) {
    static constexpr SplatMasks masks;
    with_width(unit, [&](auto width) {
      constexpr Size N = decltype(width)::value;
      if (unit == N) {
        const auto splat = [](const Byte* source) { return V::template splat<N>(source); };
        return body(splat, splat);
      }
      if constexpr (N > 1 && N < 16) {
        const auto from_phase = [unit](Size phase) {
          return [unit, mask = V::load(masks.of[unit] + phase)](const Byte* source) {
            return V::shuffle(V::pair(load_word<N>(source), load_word<N>(source + unit - N)), mask);
          };
        };
        body(from_phase(0), from_phase(unit - kVector % unit));
      }
    });
  }

  // Each row is one unit of at most 16 bytes, repeated.
  static void spread_units(const Block& block) {
    with_splat(block.unit, [&block](auto leading, auto trailing) {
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
    if (b.unit >= kLibraryRow && platform::has_fast_memcpy()) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { std::memcpy(out, source, unit); });
    }
    if (b.unit >= 4 * kBurst) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { copy_lines<V>(out, source, unit); });
    }
    if constexpr (V::kShuffles) {
      if (PixelKernels<V>::try_write(b)) return;
    }
    if (b.rows > 1 && b.columns > 1) {
      if (TurnKernels<V>::try_transpose(b)) return;
      if (b.source_pitch != 0 && magnitude(b.source_pitch) < kCacheLine &&
          magnitude(b.source_step) > kCacheLine) {
        // Other transpositions go by strips, whose source lines stay in the cache from row to row.
        for (Size rest = b.columns; rest > 0; rest -= b.columns) {
          b.columns = least(rest, 16);
          move_units<V>(b);
          b.out += b.columns * b.out_step;
          b.source += b.columns * b.source_step;
        }
        return;
      }
      // A few columns over many rows: the long loop goes inside.
      if (b.columns < 8 && b.rows >= 16 && b.unit <= 16) {
        b = {b.out,  b.source,    b.columns,      b.out_step, b.source_step,
             b.rows, b.out_pitch, b.source_pitch, b.unit};
      }
    }
    move_units<V>(b);
  }

  // Writes `Stores` vectors for each unit whatever its count, and lets the next unit overwrite the
  // excess: counts are unpredictable, and a missed branch costs more than the stores.
  template <Size Stores, class Splat>
  static void spread_counts(Splat splat, Byte* out, const Byte* source, Size source_step, Size unit,
                            const Size* counts, Size length, CountCursor& cursor, Size end) {
    const Size advance = kVector - kVector % unit;
    Size index = cursor.index + 1, count = -1;
    Size room = end - cursor.end - (Stores * kVector + unit - 1) / unit;
    const Size first_room = room;
    // Counts below this power of two need one round of stores, and a batch of them one test.
    constexpr Size kBatch = 8;
    Size small = 1;
    while (2 * small - 1 <= Stores * advance / unit) small *= 2;
    const auto write = [&](Size i) {
      const Vector vector = splat(source + i * source_step);
      for (Size store = 0; store < Stores; ++store) V::store(out + store * advance, vector);
    };
    for (Size stop = 0; room > 0 && index < length;) {
      if (index >= stop && index + kBatch <= length) {
        Size batch[kBatch];
        uint64_t bits = 0, total = 0;
        for (Size i = 0; i < kBatch; ++i) {
          bits |= batch[i] = static_cast<const volatile Size*>(counts)[index + i];
          total += batch[i];
        }
        if (bits < uint64_t(small) && Size(total) <= room) {
          V::prefetch_far(reinterpret_cast<const Byte*>(counts + index) + 2 * kAhead);
          prepare_to_write<V>(out, Stores * kCacheLine);
          for (Size i = 0; i < kBatch; ++i) {
            write(index++);
            out += batch[i] * unit;
            room -= count = batch[i];
          }
          continue;
        }
        stop = index + 4 * kBatch;
      }
      const Size next = counts[index];
      if (uint64_t(next) > uint64_t(room)) break;
      room -= count = next;
      Byte* const after = out + count * unit;
      do {
        prepare_to_write<V>(out, Stores * kVector);
        write(index);
      } while ((out += Stores * advance) < after);
      out = after;
      ++index;
    }
    const Size reached = cursor.end + first_room - room;
    if (count >= 0) cursor = {index - 1, reached - count, reached};
  }

  static void write_counts(Byte* out, const Byte* source, Size source_step, Size unit,
                           const Size* counts, Size length, Size mean_count, CountCursor& cursor,
                           Size end) {
    // The processor learns the branches of a few counts, which every row repeats.
    const bool spreads = unit < 16 || (unit == 16 && length > 256);
    const Size origin = cursor.end;
    if (spreads) {
      with_splat(unit, [&](auto splat, auto) {
        const Size usual = 2 * mean_count * unit;
        const auto spread = usual <= kVector       ? spread_counts<1, decltype(splat)>
                            : usual <= 2 * kVector ? spread_counts<2, decltype(splat)>
                                                   : spread_counts<4, decltype(splat)>;
        spread(splat, out, source, source_step, unit, counts, length, cursor, end);
      });
    }
    // Wide units, and small ones too near the end for whole vectors.
    with_copy<V>(unit, [=, &cursor](auto copy) {
      CountCursor at = cursor;
      if (spreads && (end - at.end) * unit > 2 * kBurst) return;
      for (Byte* next = out + (at.end - origin) * unit; at.index + 1 < length;) {
        const Size count = counts[at.index + 1];
        if (uint64_t(count) > uint64_t(least(end - at.end, kManyCopies))) break;
        at = {at.index + 1, at.end, at.end + count};
        for (Size i = 0; i < count; ++i, next += unit) copy(next, source + at.index * source_step);
      }
      cursor = at;
    });
  }

  static constexpr Kernels table(const char* name, const Converters* converters) {
    Kernels kernels{name,          converters,   write_block, TurnKernels<V>::write_turned,
                    write_pattern, write_counts, nullptr,     stream_lines<V, false>,
                    V::fence};
    if constexpr (V::kShuffles) kernels.write_shuffled = ShuffleKernels<V>::write_shuffled;
    return kernels;
  }
};

}  // namespace
}  // namespace tilefill
