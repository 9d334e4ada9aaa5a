// Repeats each unit as often as its count says. The rules in row_kernels.h hold here too.
#pragma once

#include "isa/copies.h"

namespace tilefill {
namespace {

template <class V>
struct CountKernels {
  using Vector = typename V::Vector;
  static constexpr Size kVector = V::kBytes;
  static constexpr Size kManyCopies = 256;  // of a unit, which are better written as a pattern

  // The loop is plain enough for the compiler to vectorise.
  static CountSum sum_counts(const Size* counts, Size length) {
    uint64_t sum = 0, bits = 0;
    for (Size i = 0; i < length; i += 8)
      V::prefetch(reinterpret_cast<const Byte*>(counts + i) + 2048);
    for (Size i = 0; i < length; ++i) sum += counts[i], bits |= counts[i];
    return {sum, bits};
  }

  // For counts so small that a store for each would be mostly waste. Eight units are spread at
  // once: each byte of a vector finds its own by a binary search among the positions where they
  // end. `Stores` vectors are written whatever the counts, and the next eight overwrite the excess.
  template <Size Unit, Size Stores>
  TILEFILL_FLATTEN static void search_counts(Byte* out, const Byte* source, const Size* counts,
                                             Size length, CountCursor& cursor, Size end) {
    constexpr Size kEach = kVector / Unit, kMostPositions = 127;
    constexpr uint64_t kOnes = 0x0101010101010101;
    const auto all = [](uint64_t byte) { return V::words(byte * kOnes); };
    Byte ramps[2][kVector];
    for (Size i = 0; i < kVector; ++i) ramps[0][i] = Byte(i / Unit), ramps[1][i] = i % Unit;
    const Vector first_positions = V::load(ramps[0]), bytes_within = V::load(ramps[1]);

    Size index = cursor.index + 1, position = cursor.end;
    uint64_t written = 0;
    for (; index + 8 <= length && position + kMostPositions + kEach <= end; index += 8) {
      uint64_t eight;
      if (!V::pack_counts(counts + index, eight)) break;
      const uint64_t ends_as_word = eight * kOnes;
      const Size total = ends_as_word >> 56;
      if (total > kMostPositions) break;
      V::prefetch(reinterpret_cast<const Byte*>(counts + index));
      const Vector ends = V::words(ends_as_word);
      const Vector middle = V::shuffle(ends, all(3));
      const Vector units = V::template splat<8 * Unit>(source + index * Unit);
      Vector positions = first_positions;
      const auto write = [&](Size at) {
        Vector found = V::keep_unless_above(middle, positions, all(4));
        found = V::add(found, V::keep_unless_above(V::shuffle(ends, V::add(found, all(1))),
                                                   positions, all(2)));
        found = V::add(found, V::keep_unless_above(V::shuffle(ends, found), positions, all(1)));
        if (Unit == 2) found = V::add(V::add(found, found), bytes_within);
        V::store(out + at * Unit, V::shuffle(units, found));
        positions = V::add(positions, all(kEach));
      };
      for (Size at = 0; at < Stores * kEach; at += kEach) write(at);
      for (Size at = Stores * kEach; TILEFILL_UNLIKELY(at < total); at += kEach) write(at);
      out += total * Unit, position += total, written = eight;
    }
    if (index > cursor.index + 1) cursor = {index - 1, position - Size(written >> 56), position};
  }

  template <Size Unit>
  static void search(Byte* out, const Byte* source, const CountList& counts, CountCursor& cursor,
                     Size end) {
    // Eight counts seldom add up to more than half as much again as their mean.
    const Size usual = 12 * Unit * counts.total / counts.length;
    const auto kernel = usual <= kVector       ? search_counts<Unit, 1>
                        : usual <= 2 * kVector ? search_counts<Unit, 2>
                                               : search_counts<Unit, 3>;
    kernel(out, source, counts.values, counts.length, cursor, end);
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
          V::prefetch_far(reinterpret_cast<const Byte*>(counts + index) + 4096);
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
                           const CountList& list, CountCursor& cursor, Size end) {
    const Size* const counts = list.values;
    const Size length = list.length, origin = cursor.end, mean_count = list.total / length + 1;
    if constexpr (V::kShuffles) {
      if (source_step == unit && unit <= 2 && (mean_count - 1) * unit < kVector / 4)
        (unit == 1 ? search<1> : search<2>)(out, source, list, cursor, end);
    }
    // The processor learns the branches of a few small counts, which every row repeats.
    const bool spreads = unit < 16 || (unit == 16 && (length > 256 || mean_count > 6));
    if (spreads) {
      with_splat<V>(unit, [&](auto splat, auto) {
        const Size usual = 2 * mean_count * unit;
        const auto spread = usual <= kVector       ? spread_counts<1, decltype(splat)>
                            : usual <= 2 * kVector ? spread_counts<2, decltype(splat)>
                                                   : spread_counts<4, decltype(splat)>;
        spread(splat, out + (cursor.end - origin) * unit, source, source_step, unit, counts, length,
               cursor, end);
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
};

}  // namespace
}  // namespace tilefill
