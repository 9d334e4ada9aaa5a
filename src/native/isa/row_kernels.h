// The row kernels, written once over a vector type V that each instruction set supplies.
//
// Each instruction set compiles this file with its own flags, so everything here has internal
// linkage and no standard template is used: the linker must never pick an AVX2 copy of a function
// for a processor without AVX2.
#pragma once

#include <cstring>

#include "core/platform.h"
#include "isa/kernels.h"
#include "isa/pixel_kernels.h"

namespace tilefill {
namespace {

constexpr Size least(Size a, Size b) { return a < b ? a : b; }
constexpr Size magnitude(Size a) { return a < 0 ? -a : a; }

inline Size bytes_to_boundary(const Byte* address, Size boundary) {
  return -reinterpret_cast<uintptr_t>(address) & (boundary - 1);
}

template <Size N>
inline uint64_t load_word(const Byte* source) {
  uint64_t word = 0;
  std::memcpy(&word, source, N);
  return word;
}

// Kernels work on a copy, since a store through Byte* could alias the original and force reloads.
// It is made field by field: wide loads of fields that were just stored one by one cannot be
// forwarded, and would wait for every earlier store to reach the cache.
inline Block copy_of(const volatile Block& b) {
  return {b.out,     b.source,   b.rows,        b.out_pitch, b.source_pitch,
          b.columns, b.out_step, b.source_step, b.unit};
}

template <Size N>
struct Width {
  static constexpr Size value = N;
};

// Calls `body` with the largest power of two up to `unit`, which is 16 at most, as a type.
template <class Body>
inline void with_width(Size unit, Body body) {
  if (unit >= 16) return body(Width<16>{});
  if (unit >= 8) return body(Width<8>{});
  if (unit >= 4) return body(Width<4>{});
  if (unit >= 2) return body(Width<2>{});
  body(Width<1>{});
}

template <class V>
struct RowKernels {
  using Vector = typename V::Vector;
  static constexpr Size kVector = V::kBytes;
  static constexpr Size kAhead = 2048;       // how far copies prefetch; a prefetch never faults
  static constexpr Size kBurst = 128;        // bytes per turn of the long loops
  static constexpr Size kLongRow = 2048;     // from here, aligning the stores pays for its set-up
  static constexpr Size kLibraryRow = 8192;  // and from here, calling the C library
  static constexpr Size kManyCopies = 256;   // of a unit, which are better written as a pattern

  template <Size Bytes, bool Stream = false>
  static void copy_vectors(Byte* out, const Byte* source) {
    Vector vectors[Bytes / kVector];
    for (Size i = 0; i < Bytes / kVector; ++i) vectors[i] = V::load(source + i * kVector);
    for (Size i = 0; i < Bytes / kVector; ++i) {
      Stream ? V::stream(out + i * kVector, vectors[i]) : V::store(out + i * kVector, vectors[i]);
    }
  }

  // Stores miss the cache one after another, where prefetches miss it together.
  [[gnu::always_inline]] static void prepare_to_write(const Byte* out, Size bytes) {
    for (Size line = 0; line < bytes; line += kCacheLine) V::prefetch(out + kAhead + line);
  }

  // At least 64 bytes. The stores between the two ends are aligned.
  static void copy_row(Byte* out, const Byte* source, Size bytes) {
    copy_vectors<32>(out, source);
    Size done = 32 - (reinterpret_cast<uintptr_t>(out) & 31);
    for (; done + 64 < bytes; done += 64) {
      V::prefetch(source + done + kAhead);
      V::prefetch(out + done + kAhead);
      copy_vectors<64>(out + done, source + done);
    }
    V::prefetch(source + done + kAhead);
    V::prefetch(out + done + kAhead);
    copy_vectors<64>(out + bytes - 64, source + bytes - 64);
  }

  // For rows so long that the processor prefetches the source itself.
  static void copy_lines(Byte* out, const Byte* source, Size bytes) {
    copy_vectors<kCacheLine>(out, source);
    for (Size done = bytes_to_boundary(out, kCacheLine); done + kBurst < bytes; done += kBurst) {
      prepare_to_write(out + done, kBurst);
      copy_vectors<kBurst>(out + done, source + done);
    }
    copy_vectors<kBurst>(out + bytes - kBurst, source + bytes - kBurst);
  }

  template <bool FromMemory>
  static void stream_lines(Byte* out, const Byte* source, Size bytes) {
    for (Size line = 0; line < bytes; line += kCacheLine) {
      if (FromMemory) V::prefetch_far(source + line + 4 * kAhead);
      for (Size i = 0; i < kCacheLine; i += kVector)
        V::stream(out + line + i, V::load(source + line + i));
    }
  }

  static void stream_row(Byte* out, const Byte* source, Size bytes) {
    const Size head = bytes_to_boundary(out, kCacheLine);
    const Size tail = head + ((bytes - head) & -kCacheLine);
    std::memcpy(out, source, head);
    stream_lines<true>(out + head, source + head, tail - head);
    std::memcpy(out + tail, source + tail, bytes - tail);
  }

  // As with_copy, below, for less than 32 bytes.
  template <class Body>
  static void with_short_copy(Size unit, Body body) {
    with_width(unit, [&](auto width) {
      constexpr Size N = decltype(width)::value;
      if (unit == N)
        return body([](Byte* out, const Byte* source) { std::memcpy(out, source, N); });
      if constexpr (N > 1)
        body([unit](Byte* out, const Byte* source) {
          std::memcpy(out, source, N);
          std::memcpy(out + unit - N, source + unit - N, N);
        });
    });
  }

  // Calls `body` with a function that copies `unit` bytes, chosen once and not for each unit.
  template <class Body>
  static void with_copy(Size unit, Body body) {
    if (unit > 64)
      return body([unit](Byte* out, const Byte* source) { copy_row(out, source, unit); });
    if (unit == 32)
      return body([](Byte* out, const Byte* source) { copy_vectors<32>(out, source); });
    if (unit > 32) {
      return body([unit](Byte* out, const Byte* source) {
        copy_vectors<32>(out, source);
        copy_vectors<32>(out + unit - 32, source + unit - 32);
      });
    }
    with_short_copy(unit, body);
  }

  template <class Copy>
  static void for_each_unit(const Block& block, Copy copy) {
    const Block b = copy_of(block);
    if (b.columns == 1) {
      for (Size row = 0; row < b.rows; ++row)
        copy(b.out + row * b.out_pitch, b.source + row * b.source_pitch);
      return;
    }
    for (Size row = 0; row < b.rows; ++row) {
      Byte* out = b.out + row * b.out_pitch;
      const Byte* source = b.source + row * b.source_pitch;
      Size column = 0;
      if (b.unit <= 16) {
        for (; column + 4 <= b.columns; column += 4) {
          for (Size i = column; i < column + 4; ++i)
            copy(out + i * b.out_step, source + i * b.source_step);
        }
      }
      for (; column < b.columns; ++column)
        copy(out + column * b.out_step, source + column * b.source_step);
    }
  }

  static void move_units(const Block& block) {
    with_copy(block.unit, [&](auto copy) { for_each_unit(block, copy); });
  }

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
          prepare_to_write(out, kCacheLine);
          for (; done + advance + kVector < bytes; done += 2 * advance) {
            prepare_to_write(out + done + kCacheLine, kCacheLine);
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
        if (!Stream) prepare_to_write(out + done, kBurst);
        for (Size i = 0; i < kBurst; i += kVector)
          Stream ? V::stream(out + done + i, vector) : V::store(out + done + i, vector);
      }
    }
    for (; done + kBurst <= bytes; done += kBurst) {
      if (!Stream) prepare_to_write(out + done, kBurst);
      copy_vectors<kBurst, Stream>(out + done, cycle + phase);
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
    period <= 16 ? spread_units(block) : move_units(block);
    stream ? write_cycle<true>(out, bytes, cycle, copies * period, kVector % period == 0)
           : write_cycle<false>(out, bytes, cycle, copies * period, kVector % period == 0);
  }

  // Turns squares of 16 / N units a side in registers: one in each lane of `rows`.
  template <Size N, class Register>
  [[gnu::always_inline]] static void turn_squares(Register* rows) {
    constexpr Size kSide = 16 / N;
    Register mixed[kSide];
    for (Size round = 1; round < kSide; round *= 2) {
      for (Size i = 0; i < kSide / 2; ++i)
        V::template zip<N>(rows[i], rows[i + kSide / 2], mixed[2 * i], mixed[2 * i + 1]);
      for (Size i = 0; i < kSide; ++i) rows[i] = mixed[i];
    }
  }

  template <Size N>
  static void transpose_square(Byte* out, Size out_pitch, const Byte* source, Size source_step) {
    constexpr Size kSide = 16 / N;
    typename V::Lane lanes[kSide];
    for (Size i = 0; i < kSide; ++i) lanes[i] = V::load_lane(source + i * source_step);
    turn_squares<N>(lanes);
    for (Size i = 0; i < kSide; ++i) V::store_lane(out + i * out_pitch, lanes[i]);
  }

  // `Lanes` squares side by side at a time. The last ones step back to fit.
  template <Size N, Size Lanes>
  static void turn_in_squares(const Turn& given) {
    constexpr Size kSide = 16 / N, kWidth = Lanes * kSide;
    const Turn t = given;
    const Size height = least(t.rows, kSide), width = least(t.columns, kWidth);
    for (Size next_column = 0; next_column < t.columns; next_column += kWidth) {
      const Size column = least(next_column, t.columns - width);
      Size offsets[kSide][Lanes];
      for (Size i = 0; i < kWidth; ++i)
        offsets[i % kSide][i / kSide] = t.column_offsets[column + least(i, width - 1)];
      const Size* coming = t.column_offsets + least(column + kWidth, t.columns - width);
      for (Size next_row = 0; next_row < t.rows; next_row += kSide) {
        const Size row = least(next_row, t.rows - height);
        const Byte* const source = t.source + row * N;
        if (Lanes * 16 == kVector && height == kSide && next_row * N % kCacheLine == 0) {
          for (Size i = 0; i < width; ++i) V::prefetch(source + coming[i]);
        }
        const auto write = [&](auto* lines, auto store) {
          turn_squares<N>(lines);
          for (Size i = 0; i < kSide; ++i) {
            if (i < height) store(t.out + t.row_offsets[row + i] + column * N, lines[i]);
          }
        };
        if constexpr (Lanes == 1) {
          typename V::Lane lines[kSide];
          for (Size i = 0; i < kSide; ++i) lines[i] = V::load_lane(source + offsets[i][0]);
          write(lines, [](Byte* out, auto line) { V::store_lane(out, line); });
        } else {
          Vector lines[kSide];
          for (Size i = 0; i < kSide; ++i) lines[i] = V::load_lanes(source, offsets[i]);
          write(lines, [](Byte* out, auto line) { V::store(out, line); });
        }
      }
    }
  }

  static void write_turned(const Turn& given) {
    if constexpr (V::kZips) {
      const Size unit = given.unit;
      if (given.in_squares && unit <= 8 && !(unit & (unit - 1))) {
        return with_width(unit, [&](auto width) {
          constexpr Size N = least(decltype(width)::value, 8);
          given.columns* N >= kVector ? turn_in_squares<N, kVector / 16>(given)
                                      : turn_in_squares<N, 1>(given);
        });
      }
    }
    // By strips, whose source lines stay in the cache from row to row.
    with_copy(given.unit, [t = given](auto copy) {
      constexpr Size kStrip = 8;
      const Size width = least(t.columns, kStrip);
      for (Size next = 0; next < t.columns; next += kStrip) {
        const Size column = least(next, t.columns - width);
        Size offsets[kStrip];
        for (Size i = 0; i < kStrip; ++i)
          offsets[i] = t.column_offsets[column + least(i, width - 1)];
        for (Size row = 0; row < t.rows; ++row) {
          Byte* const out = t.out + t.row_offsets[row] + column * t.unit;
          const Byte* const source = t.source + row * t.row_step;
          for (Size i = 0; i < kStrip; ++i) {
            if (i < width) copy(out + i * t.unit, source + offsets[i]);
          }
        }
      }
    });
  }

  // The source runs along the output's columns. Each tile is turned into a buffer, so that both
  // sides see runs of whole cache lines, and strides that collide in the cache do no harm.
  template <Size N>
  static void transpose(const Block& block) {
    constexpr Size kSide = 16 / N, kRows = 64, kPitch = 256, kColumns = kPitch / N;
    const Block b = copy_of(block);
    alignas(kCacheLine) Byte tile[kRows * kPitch];
    // The last square of a row or column steps back to fit, as does a last tile smaller than one.
    for (Size next_top = 0; next_top < b.rows; next_top += kRows) {
      const Size top = least(next_top, b.rows - kSide), rows = least(kRows, b.rows - top);
      for (Size next_left = 0; next_left < b.columns; next_left += kColumns) {
        const Size left = least(next_left, b.columns - kSide),
                   columns = least(kColumns, b.columns - left);
        for (Size next_column = 0; next_column < columns; next_column += kSide) {
          const Size column = least(next_column, columns - kSide);
          const Byte* source = b.source + top * N + (left + column) * b.source_step;
          for (Size ahead = 16; ahead < 16 + kSide; ++ahead) {
            for (Size byte = 0; byte < rows * N + kCacheLine; byte += kCacheLine)
              V::prefetch(source + ahead * b.source_step + byte);
          }
          for (Size next_row = 0; next_row < rows; next_row += kSide) {
            const Size row = least(next_row, rows - kSide);
            transpose_square<N>(tile + row * kPitch + column * N, kPitch, source + row * N,
                                b.source_step);
          }
        }
        Byte* out = b.out + top * b.out_pitch + left * N;
        if (columns < kColumns) {
          move_units({out, tile, rows, b.out_pitch, kPitch, 1, 0, 0, columns * N});
          continue;
        }
        for (Size row = 0; row < rows; ++row, out += b.out_pitch) {
          for (Size byte = 0; byte < kPitch; byte += kCacheLine) {
            V::prefetch(out + kPitch + kCacheLine + byte);
            copy_vectors<kCacheLine>(out + byte, tile + row * kPitch + byte);
          }
        }
      }
    }
  }

  static bool try_transpose(const Block& b) {
    if constexpr (V::kZips) {
      if (b.source_pitch != b.unit || b.out_step != b.unit ||
          least(b.rows, b.columns) * b.unit < 16) {
        return false;
      }
      switch (b.unit) {
        case 1: return transpose<1>(b), true;
        case 2: return transpose<2>(b), true;
        case 4: return transpose<4>(b), true;
        case 8: return transpose<8>(b), true;
      }
    }
    return false;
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
          b, [unit = b.unit](Byte* out, const Byte* source) { stream_row(out, source, unit); });
    }
    if (b.unit >= kLibraryRow && platform::has_fast_memcpy()) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { std::memcpy(out, source, unit); });
    }
    if (b.unit >= 4 * kBurst) {
      return for_each_unit(
          b, [unit = b.unit](Byte* out, const Byte* source) { copy_lines(out, source, unit); });
    }
    if constexpr (V::kShuffles) {
      if (PixelKernels<V>::try_write(b)) return;
    }
    if (b.rows > 1 && b.columns > 1) {
      if (try_transpose(b)) return;
      if (b.source_pitch != 0 && magnitude(b.source_pitch) < kCacheLine &&
          magnitude(b.source_step) > kCacheLine) {
        // Other transpositions go by strips, whose source lines stay in the cache from row to row.
        for (Size rest = b.columns; rest > 0; rest -= b.columns) {
          b.columns = least(rest, 16);
          move_units(b);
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
    move_units(b);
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
          prepare_to_write(out, Stores * kCacheLine);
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
        prepare_to_write(out, Stores * kVector);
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
    with_copy(unit, [=, &cursor](auto copy) {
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

  // Calls `turn` for each s.groups groups, and `last` for those that end within 16 bytes of the
  // end. The last of all steps back to fit.
  template <class Turn, class Last>
  static void for_each_turn(const Shuffle& s, Byte* out, const Byte* source, Size groups, Turn turn,
                            Last last) {
    const Size out_step = s.groups * s.group_bytes, source_step = s.groups * s.source_stride;
    Byte* const last_out = out + (groups - s.groups) * s.group_bytes;
    const Byte* const last_source = source + (groups - s.groups) * s.source_stride;
    for (; out + 16 <= last_out; out += out_step, source += source_step) turn(out, source);
    if (out < last_out) last(out, source);
    last(last_out, last_source);
  }

  template <Size Vectors>
  static void tap_from_registers(const Shuffle& s, Byte* out, const Byte* source, Size groups) {
    constexpr Size kParts = 32 / kVector;
    Vector masks[Vectors * kParts];
    Size offsets[Vectors];
    for (Size i = 0; i < Vectors * kParts; ++i)
      masks[i] = V::load(s.taps[i / kParts].mask + i % kParts * kVector);
    for (Size i = 0; i < Vectors; ++i) offsets[i] = s.taps[i].offset[0];
    const auto turn = [&](Byte* to, const Byte* from) {
      prepare_to_write(to, 32 * Vectors);
      for (Size i = 0; i < Vectors * kParts; ++i) {
        V::store(to + i * kVector,
                 V::shuffle(V::template splat<16>(from + offsets[i / kParts]), masks[i]));
      }
    };
    for_each_turn(s, out, source, groups, turn, turn);
  }

  template <bool Pads>
  static void tap_from_table(const Shuffle& s, Byte* out, const Byte* source, Size groups) {
    const Size last = s.vectors - 1, last_offset = s.groups * s.group_bytes - 32;
    const auto turn = [=, taps = s.taps, constants = s.constants](Byte* to, const Byte* from) {
      const auto write = [=](Size i, Size offset) {
        for (Size part = 0; part < 32; part += kVector) {
          const Vector made = V::shuffle(V::load_lanes(from, taps[i].offset + part / 16),
                                         V::load(taps[i].mask + part));
          V::store(to + offset + part,
                   Pads ? V::merge(made, V::load(constants + 32 * i + part)) : made);
        }
      };
      Size i = 0;
      for (; i + 2 <= last; i += 2) {
        prepare_to_write(to + 32 * i, 64);
        write(i, 32 * i), write(i + 1, 32 * i + 32);
      }
      prepare_to_write(to + 32 * i, 64);
      if (i < last) write(i, 32 * i);
      write(last, last_offset);
    };
    for_each_turn(s, out, source, groups, turn, turn);
  }

  // What a move stores beyond its own bytes is written again by a later move, stretch or turn.
  template <bool Pads>
  static void write_moves(const Shuffle& given, Byte* out, const Byte* source, Size groups) {
    const Shuffle s = given;
    const Size bytes = s.groups * s.group_bytes;
    const auto turn = [&](Byte* to, const Byte* from, auto is_last) {
      const auto move = [&](Size i) {
        const Move& m = s.moves[i];
        auto lane = V::shuffle(V::load_lane(from + m.source), V::load_lane(m.mask));
        if (Pads) lane = V::merge(lane, V::load_lane(s.constants + 16 * i));
        if (!is_last.value || m.out + 16 <= bytes) return V::store_lane(to + m.out, lane);
        Byte made[16];
        V::store_lane(made, lane);
        std::memcpy(to + m.out, made, m.bytes);
      };
      Size i = 0;
      for (; i + 4 <= s.move_count; i += 4) {
        prepare_to_write(to + s.moves[i].out, 64);
        move(i), move(i + 1), move(i + 2), move(i + 3);
      }
      for (; i < s.move_count; ++i) move(i);
      for (const Stretch* next = s.stretches; next < s.stretches + s.stretch_count; ++next) {
        const Size length = next->bytes;
        Byte* const at = to + next->out;
        const Byte* const own = from + next->source;
        for (Size done = 0; done + 64 < length; done += 64) {
          prepare_to_write(at + done, 64);
          V::prefetch(own + done + kAhead);
          copy_vectors<64>(at + done, own + done);
        }
        const Size rest = length > 64 ? length - 64 : 0;
        prepare_to_write(at + rest, 64);
        V::prefetch(own + rest + kAhead);
        copy_vectors<32>(at + rest, own + rest);
        copy_vectors<32>(at + length - 32, own + length - 32);
      }
    };
    for_each_turn(
        s, out, source, groups, [&](Byte* to, const Byte* from) { turn(to, from, Width<0>{}); },
        [&](Byte* to, const Byte* from) { turn(to, from, Width<1>{}); });
  }

  static void write_shuffled(const Shuffle& s, Byte* out, const Byte* source, Size groups) {
    const Size bytes = s.groups * s.group_bytes;
    const bool fits_registers = s.halves_share_a_load && !s.constants;
    const auto write = !s.vectors ? s.constants ? write_moves<true> : write_moves<false>
                       : fits_registers && bytes == 4 * 32 ? tap_from_registers<4>
                       : fits_registers && bytes == 6 * 32 ? tap_from_registers<6>
                       : s.constants                       ? tap_from_table<true>
                                                           : tap_from_table<false>;
    write(s, out, source, groups);
  }

  static constexpr Kernels table(const char* name, const Converters* converters) {
    Kernels kernels{name,         converters, write_block,         write_turned, write_pattern,
                    write_counts, nullptr,    stream_lines<false>, V::fence};
    if constexpr (V::kShuffles) kernels.write_shuffled = write_shuffled;
    return kernels;
  }
};

}  // namespace
}  // namespace tilefill
