// Transpositions. The rules in row_kernels.h hold here too.
#pragma once

#include "isa/copies.h"

namespace tilefill {
namespace {

// Turns squares of 16 bytes a side, one in each lane of a register, whose slots have N bytes.
// `Before` and `After` say which of a Turn's two shuffles are needed.
template <class V, Size N, bool Before = false, bool After = false>
class Squares {
 public:
  static void write(const Turn& t, Byte* out, const Byte* source, Ahead ahead) {
    const bool is_wide = t.columns >= kLanes * kSide;
    if constexpr (!After) {
      // A strip of so few rows would be mostly the work of starting it. But each band after the
      // first must find the columns' lines still in the cache.
      const Size most_bands = t.columns_are_crowded ? 1 : 8;
      const bool has_few_rows = t.rows <= most_bands * kSide && t.rows <= t.columns;
      if (is_wide && has_few_rows && try_write_bands(t, out, source)) return;
    }
    if constexpr (N >= 4 && !After && !Before) {
      // Strips as wide as a cache line write each line at once.
      if (t.columns * N >= 2 * kCacheLine)
        return write_strips<kCacheLine / V::kBytes>(t, out, source, ahead);
    }
    if constexpr (kLanes == 2) {
      if (!is_wide) return write_strips<0>(t, out, source, ahead);
    }
    write_strips<1>(t, out, source, ahead);
  }

 private:
  using Vector = typename V::Vector;
  static constexpr Size kSide = 16 / N, kLanes = V::kBytes / 16;

  // It is a local of each kernel, and so lives in registers.
  explicit Squares(const Turn& t)
      : before_(V::template splat<16>(t.before)), after_(V::template splat<16>(t.after)) {}

  // `place(column, lane)` gives the addresses to load, and `store` takes each of the first `height`
  // rows. The upper and the lower half are finished one after the other, in fewer registers.
  template <class Place, class Store>
  void turn(Size height, Place place, Store store) const {
    const auto column = [&](Size i) {
      const Vector loaded = V::load_lanes([&](Size lane) { return place(i, lane); });
      if constexpr (Before) return V::shuffle(loaded, before_);
      return loaded;
    };
    if constexpr (kSide == 1) {
      store(0, column(0));
    } else {
      constexpr Size kHalf = kSide / 2;
      Vector upper[kHalf], lower[kHalf];
      for (Size i = 0; i < kHalf; ++i)
        V::template zip<N>(column(2 * i), column(2 * i + 1), upper[i], lower[i]);
      const auto finish = [&](Vector* rows, Size first) {
        for (Size round = 1; round < kHalf; round *= 2) {
          Vector mixed[kHalf];
          for (Size i = 0; i < kHalf / 2; ++i) {
            V::template zip<least(2 * N, 8)>(rows[i], rows[i + kHalf / 2], mixed[2 * i],
                                             mixed[2 * i + 1]);
          }
          for (Size i = 0; i < kHalf; ++i) rows[i] = mixed[i];
        }
        for (Size i = 0; i < kHalf; ++i) {
          if constexpr (After) rows[i] = V::shuffle(rows[i], after_);
          if (i == 0 || first + i < height) store(first + i, rows[i]);
        }
      };
      finish(upper, 0);
      if (height > kHalf) finish(lower, kHalf);
    }
  }

  // The rows from `top` that one square holds, such as a pixel's channels. The last squares step
  // back to fit.
  template <bool Even>
  TILEFILL_FLATTEN TILEFILL_NOINLINE static void write_band(const Turn& t, Byte* out,
                                                            const Byte* source, Size top,
                                                            Size first, Size end) {
    constexpr Size kWidth = kLanes * kSide;
    const Size height = least(t.rows, kSide);
    source += top * t.row_step;
    const Squares squares(t);
    const Size last = end - kWidth, step = t.column_offsets[1];
    const Size* const offsets = t.column_offsets;
    Size rows[kSide];
    for (Size i = 0; i < kSide; ++i) rows[i] = t.row_offsets[top + i];
    const auto write = [&](Size height, Byte* to, const Byte* from, Size column) {
      const auto place = [&](Size i, Size lane) {
        return Even ? from + lane * kSide * step + i * step
                    : source + offsets[column + lane * kSide + i];
      };
      squares.turn(height, place, [&](Size i, Vector row) { V::store(to + rows[i], row); });
    };
    const auto write_all = [&](Size height) {
      const Byte* from = source + first * step;
      for (Size column = first; column < last; column += kWidth, from += kWidth * step)
        write(height, out + column * N, from, column);
    };
    // A height that the compiler knows needs no tests.
    if (height == kSide) {
      write_all(kSide);
    } else if (kSide == 4 && height == 3) {
      write_all(3);
    } else {
      write_all(height);
    }
    write(height, out + last * N, source + last * step, last);
  }

  // False if too few columns at once can be loaded in whole registers.
  static bool try_write_bands(const Turn& t, Byte* out, const Byte* source) {
    const Size last_row = t.rows - least(t.rows, kSide);
    const Size room = t.source_end - source - last_row * t.row_step - 16;
    Size first = 0, end = t.columns;
    if (t.furthest_column > room) {
      while (first < end && t.column_offsets[first] > room) ++first;
      for (end = first; end < t.columns && t.column_offsets[end] <= room;) ++end;
      if (end - first < kLanes * kSide || 2 * (end - first) < t.columns) return false;
    }
    for (Size row = 0; row < t.rows; row += kSide) {
      const auto write = t.columns_are_even ? write_band<true> : write_band<false>;
      write(t, out, source, least(row, last_row), first, end);
    }
    for (Size column = 0; column < first; column += kSide)
      write_with_care(t, out, source, column, 0);
    for (Size column = end; column < t.columns; column += kSide)
      write_with_care(t, out, source, least(column, t.columns - kSide), 0);
    return true;
  }

  // Whole squares down a strip that is `Registers` wide, from row `first` until `end`. With 0, the
  // strip is one square wide, and a register's lanes lie one above the other.
  template <Size Registers>
  TILEFILL_FLATTEN TILEFILL_NOINLINE static void write_squares(const Turn& t, Byte* out,
                                                               const Byte* source, Size column,
                                                               Size first, Size end) {
    constexpr Size kWidth = width_of(Registers), kHeight = height_of(Registers);
    const Squares squares(t);
    const Size row_step = Before ? t.row_step : N, step = After ? t.column_step : N;
    Size offsets[kWidth];
    for (Size i = 0; i < kWidth; ++i) offsets[i] = t.column_offsets[column + i];
    const Byte* from = source + first * row_step;
    out += column * step;
    const Size* const last = t.row_offsets + end;
    for (const Size* rows = t.row_offsets + first; rows < last; rows += kHeight) {
      if constexpr (Registers == 0) {
        Vector held[kSide];
        squares.turn(
            kSide, [&](Size i, Size lane) { return from + lane * kSide * row_step + offsets[i]; },
            [&](Size i, Vector row) { V::template store_lane<0>(out + rows[i], held[i] = row); });
        for (Size i = 0; i < kSide; ++i) V::template store_lane<1>(out + rows[kSide + i], held[i]);
      }
      for (Size left = 0; left < Registers * kLanes * kSide; left += kLanes * kSide) {
        const auto place = [&](Size i, Size lane) {
          return from + offsets[left + lane * kSide + i];
        };
        squares.turn(kSide, place, [&](Size i, Vector row) {
          Byte* const to = out + rows[i] + left * step;
          if constexpr (After && kLanes == 2) {
            V::template store_lane<0>(to, row), V::template store_lane<1>(to + kSide * step, row);
          } else {
            V::store(to, row);
          }
        });
      }
      from += kHeight * row_step;
    }
  }
  static constexpr Size width_of(Size registers) {
    return registers ? registers * kLanes * kSide : kSide;
  }
  static constexpr Size height_of(Size registers) { return registers ? kSide : kLanes * kSide; }

  // As `write_squares`, one square wide, where whole registers would pass the end of the source or
  // overrun a row.
  TILEFILL_FLATTEN TILEFILL_NOINLINE static void write_with_care(const Turn& t, Byte* out,
                                                                 const Byte* source, Size column,
                                                                 Size first) {
    const Squares squares(t);
    const Size height = least(t.rows, kSide), bytes = least(t.columns, kSide) * t.column_step;
    const Size* const offsets = t.column_offsets + column;
    out += column * t.column_step;
    Byte ends[kSide][16], made[kSide + 1][16];
    for (Size next = first; next < t.rows; next += kSide) {
      const Size row = least(next, t.rows - height);
      const Byte* const from = source + row * t.row_step;
      const Byte* places[kSide];
      for (Size i = 0; i < kSide; ++i) places[i] = from + offsets[i];
      for (Size i = 0; t.source_end - from < t.furthest_column + 16 && i < kSide; ++i) {
        if (t.source_end - places[i] >= 16) continue;
        std::memset(ends[i], 0, 16);
        std::memcpy(ends[i], places[i], t.source_end - places[i]);
        places[i] = ends[i];
      }
      squares.turn(
          height, [&](Size i, Size) { return places[i]; },
          [&](Size i, Vector line) { V::template store_lane<0>(made[i], line); });
      with_short_copy(bytes, [&](auto copy) {
        for (Size i = 0; i < height; ++i) copy(out + t.row_offsets[row + i], made[i]);
      });
    }
  }

  // The last strip, and the last squares of each, step back to fit.
  template <Size Registers>
  static void write_strips(const Turn& t, Byte* out, const Byte* source, Ahead ahead) {
    constexpr Size kWidth = width_of(Registers), kHeight = height_of(Registers);
    // The rows before these can be loaded, and stored, in whole registers. A store may run on over
    // what is written later: the next strip, or else the next rows.
    const Size room = t.source_end - source - t.furthest_column - 16;
    const Size readable = room >= t.rows * t.row_step ? t.rows
                          : room < 0                  ? 0
                                                      : least(t.rows, room / t.row_step + kSide);
    const Size followed = t.rows_touch && t.columns <= kSide ? t.rows - 16 : 0;
    const Size stored = (kWidth - kSide) * t.column_step + 16;
    for (Size next = 0; next < t.columns; next += kWidth) {
      const Size column = least(next, t.columns - least(t.columns, kWidth));
      const bool overruns = stored > (t.columns - column) * t.column_step;
      const Size plain = overruns ? least(readable, followed) : readable;
      const Size whole = plain < kHeight ? 0 : plain / kHeight * kHeight;
      const Size stint = ahead.source ? 2 * kCacheLine / N : whole;
      for (Size row = 0; row < whole; row += stint) {
        const Size end = least(row + stint, whole);
        if (ahead.source) {
          for (Size i = 0; i < least(kWidth, t.columns); ++i) {
            const Byte* const coming = source + ahead.source + t.column_offsets[column + i];
            V::prefetch_far(coming + row * N), V::prefetch_far(coming + row * N + kCacheLine);
          }
          for (Size i = row; ahead.out && next * N % kCacheLine == 0 && i < end; ++i)
            V::prefetch_far(out + ahead.out + t.row_offsets[i] + column * t.column_step);
        }
        write_squares<Registers>(t, out, source, column, row, end);
      }
      if (whole == t.rows) continue;
      if (plain == t.rows && whole) {
        write_squares<Registers>(t, out, source, column, t.rows - kHeight, t.rows);
      } else {
        for (Size left = 0; left < least(kWidth, t.columns); left += kSide)
          write_with_care(t, out, source, column + left, whole);
      }
    }
  }

  const Vector before_, after_;
};

template <class V, bool Before, bool After>
void turn_slots(const Turn& turn, Byte* out, const Byte* source, Ahead ahead) {
  switch (turn.slot) {
    case 2: return Squares<V, 2, Before, After>::write(turn, out, source, ahead);
    case 4: return Squares<V, 4, Before, After>::write(turn, out, source, ahead);
    case 8: return Squares<V, 8, Before, After>::write(turn, out, source, ahead);
  }
  if constexpr (Before == After) Squares<V, 16, Before, After>::write(turn, out, source, ahead);
}

template <class V>
void write_turned(const Turn& turn, Byte* out, const Byte* source, Ahead ahead) {
  if constexpr (V::kShuffles) {
    if (turn.shuffles_before && turn.shuffles_after)
      return turn_slots<V, true, true>(turn, out, source, ahead);
    if (turn.shuffles_before) return turn_slots<V, true, false>(turn, out, source, ahead);
    if (turn.shuffles_after) return turn_slots<V, false, true>(turn, out, source, ahead);
  }
  turn.slot == 1 ? Squares<V, 1>::write(turn, out, source, ahead)
                 : turn_slots<V, false, false>(turn, out, source, ahead);
}

}  // namespace
}  // namespace tilefill
