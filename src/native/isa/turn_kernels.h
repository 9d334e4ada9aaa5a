// Transpositions. The rules in row_kernels.h hold here too.
#pragma once

#include "core/scratch.h"
#include "isa/copies.h"

namespace tilefill {
namespace {

template <class V>
struct TurnKernels {
  using Vector = typename V::Vector;
  static constexpr Size kVector = V::kBytes;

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
    with_copy<V>(given.unit, [t = given](auto copy) {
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
    static_assert(kRows * kPitch <= sizeof(Scratch::turned));
    Byte* const tile = thread_scratch().turned;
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
          move_units<V>({out, tile, rows, b.out_pitch, kPitch, 1, 0, 0, columns * N});
          continue;
        }
        for (Size row = 0; row < rows; ++row, out += b.out_pitch) {
          for (Size byte = 0; byte < kPitch; byte += kCacheLine) {
            V::prefetch(out + kPitch + kCacheLine + byte);
            copy_vectors<V, kCacheLine>(out + byte, tile + row * kPitch + byte);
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
};

}  // namespace
}  // namespace tilefill
