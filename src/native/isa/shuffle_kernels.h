// Runs the tables that reorder/shuffle.cpp makes. The rules in row_kernels.h hold here too.
#pragma once

#include "isa/copies.h"
#include "isa/processor.h"

namespace tilefill {
namespace {

template <class V>
class ShuffleKernels {
 public:
  static void write_shuffled(const Shuffle& s, const Block& b, Bounds bounds) {
    if (!s.held) return from_table(s, b);
    if (stays_inside(s, b, bounds)) return held_kernel(s)(s, b);
    const auto part = [&](Size top, Size rows, Size left, Size columns) {
      Block some = b;
      some.out += top * b.out_pitch + left * b.out_step;
      some.source += top * b.source_pitch + left * b.source_step;
      some.rows = rows, some.columns = columns;
      return some;
    };
    if (b.rows > 2 && stays_inside(s, part(1, b.rows - 2, 0, b.columns), bounds)) {
      write_shuffled(s, part(0, 1, 0, b.columns), bounds);
      held_kernel(s)(s, part(1, b.rows - 2, 0, b.columns));
      return write_shuffled(s, part(b.rows - 1, 1, 0, b.columns), bounds);
    }
    // Only the first and the last round of a row may have no neighbour to reach into.
    if (b.columns < 3 * s.groups) return from_table(s, b);
    const Size last = b.columns - s.groups;
    from_table(s, part(0, b.rows, 0, s.groups));
    held_kernel(s)(s, part(0, b.rows, s.groups, last - s.groups));
    from_table(s, part(0, b.rows, last, s.groups));
  }

 private:
  using Vector = typename V::Vector;
  using Write = void (*)(const Shuffle&, const Block&);
  static constexpr bool kHasHalves = V::kBytes <= 32;
  static constexpr Size kVector = kHasHalves ? 32 : V::kBytes;  // of a table
  static constexpr Size kParts = kVector / V::kBytes;           // registers for one

  struct Round {
    Byte* out;
    const Byte* source;
  };

  // Whether all the loads of the held round would.
  static bool stays_inside(const Shuffle& s, const Block& b, Bounds bounds) {
    const Size across = (b.columns - s.groups) * b.source_step,
               down = (b.rows - 1) * b.source_pitch;
    const Size lowest = least(0, across) + least(0, down), highest = across + down - lowest;
    return lowest + s.low >= bounds.begin - b.source && highest + s.high <= bounds.end - b.source;
  }

  // What one tap gives to one register.
  template <Halves H>
  static Vector pick(const Byte* source, const Size* offsets, Size part, Vector mask) {
    const Byte* const first = source + offsets[0];
    if constexpr (!kHasHalves) {
      return V::shuffle_across(V::load(first), mask);
    } else {
      const auto anywhere = [&](Size lane) { return source + offsets[part + lane]; };
      return V::shuffle(H == Halves::Same       ? V::template splat<16>(first)
                        : H == Halves::Next     ? V::load(first + 16 * part)
                        : H == Halves::Previous ? V::load(first - (kParts == 1 ? 16 : 16 * part))
                                                : V::load_lanes(anywhere),
                        mask);
    }
  }

  // The last round of each row steps back to fit.
  template <class Body>
  static void for_each_round(const Shuffle& s, const Block& block, Body body) {
    const Block b = copy_of(block);
    const Size out_step = s.groups * b.out_step, source_step = s.groups * b.source_step;
    const Size last = b.columns - s.groups;
    for (Size row = 0; row < b.rows; ++row) {
      Round at{b.out + row * b.out_pitch, b.source + row * b.source_pitch};
      const Round end{at.out + last * b.out_step, at.source + last * b.source_step};
      for (; at.out < end.out; at.out += out_step, at.source += source_step) body(at);
      body(end);
    }
  }

  template <Size Vectors, Size Taps, Halves H>
  TILEFILL_FLATTEN static void from_registers(const Shuffle& s, const Block& block) {
    // A load of both halves has the lower one first, so those masks and results change places.
    constexpr bool kSwaps = kParts == 1 && H == Halves::Previous;
    Vector masks[Vectors * Taps][kParts];
    Size offsets[Vectors * Taps][2];
    for (Size i = 0; i < Vectors * Taps; ++i) {
      const Tap& tap = s.held[i];
      for (Size part = 0; part < kParts; ++part) masks[i][part] = V::load(tap.mask + 16 * part);
      if constexpr (kSwaps) masks[i][0] = V::swap_lanes(masks[i][0]);
      offsets[i][0] = tap.offset[0], offsets[i][1] = tap.offset[1];
    }
    const bool jumps = block.source_step < 0 && block.source_pitch > 0;
    const Size next_row = jumps && !processor::kFollowsBackwardRows ? block.source_pitch : 0;
    for_each_round(s, block, [&](Round at) {
      for (Size line = 0; next_row && line < Vectors * kVector; line += kCacheLine)
        V::prefetch_far(at.source + next_row - line);
      prepare_to_write<V>(at.out, Vectors * kVector);
      for (Size vector = 0; vector < Vectors; ++vector) {
        for (Size part = 0; part < kParts; ++part) {
          const auto tap = [&](Size i) {
            return pick<H>(at.source, offsets[i], part, masks[i][part]);
          };
          Vector made = tap(vector * Taps);
          for (Size i = 1; i < Taps; ++i) made = V::merge(made, tap(vector * Taps + i));
          if constexpr (kSwaps) made = V::swap_lanes(made);
          V::store(at.out + kVector * vector + 16 * part, made);
        }
      }
    });
  }

  template <Halves H>
  static constexpr Write kByTaps[Shuffle::kMostHeldTaps] = {
      from_registers<3, 1, H>, from_registers<3, 2, H>, from_registers<3, 3, H>,
      from_registers<3, 4, H>};

  static Write held_kernel(const Shuffle& s) {
    static_assert(Shuffle::kHeldVectors == 3 && Shuffle::kMostHeldVectors == 8);
    static constexpr Write kLonger[] = {
        from_registers<4, 1, Halves::Same>, from_registers<5, 1, Halves::Same>,
        from_registers<6, 1, Halves::Same>, from_registers<7, 1, Halves::Same>,
        from_registers<8, 1, Halves::Same>};
    if (s.vectors > Shuffle::kHeldVectors) return kLonger[s.vectors - 4];
    if constexpr (kHasHalves) {
      static constexpr const Write* kByHalves[] = {kByTaps<Halves::Same>, kByTaps<Halves::Next>,
                                                   kByTaps<Halves::Previous>,
                                                   kByTaps<Halves::Anywhere>};
      return kByHalves[int(s.halves)][s.held_taps - 1];
    }
    return kByTaps<Halves::Same>[s.held_taps - 1];
  }

  // Writes `Count` rounds at once, which then share the work of reading the table.
  template <Size Count, bool Pads, bool HasMore>
  static void write_rounds(const Round* rounds, const Tap* tap, const Byte* constants, Size last) {
    const auto write = [&](Size at, Size constant) {
      Vector made[Count][kParts];
      const auto add_tap = [&](bool is_first) {
        for (Size part = 0; part < kParts; ++part) {
          const Vector mask = V::load(tap->mask + 16 * part);
          for (Size i = 0; i < Count; ++i) {
            const Vector picked = pick<Halves::Anywhere>(rounds[i].source, tap->offset, part, mask);
            made[i][part] = !is_first ? V::merge(made[i][part], picked)
                            : Pads    ? V::merge(picked, V::load(constants + constant + 16 * part))
                                      : picked;
          }
        }
        return !tap++->is_last && HasMore;
      };
      for (bool has_more = add_tap(true); has_more;) has_more = add_tap(false);
      for (Size i = 0; i < Count; ++i) {
        for (Size part = 0; part < kParts; ++part)
          V::store(rounds[i].out + at + 16 * part, made[i][part]);
      }
    };
    Size at = 0;
    for (; at + kCacheLine - kVector < last; at += kCacheLine) {
      for (Size i = 0; i < Count; ++i) prepare_to_write<V>(rounds[i].out + at, kCacheLine);
      V::prefetch(rounds[0].source + tap->offset[0]);
      for (Size next = at; next < at + kCacheLine; next += kVector) write(next, next);
    }
    for (Size i = 0; i < Count; ++i) prepare_to_write<V>(rounds[i].out + at, kCacheLine);
    if (at < last) write(at, at), at += kVector;
    write(last, at);
  }

  template <Size Count, bool Pads, bool HasMore>
  TILEFILL_FLATTEN static void from_table(const Shuffle& s, const Block& block) {
    const auto write = [taps = s.taps, constants = s.constants,
                        last = s.groups * s.group_bytes - kVector](Round first, Round second) {
      const Round rounds[] = {first, second};
      write_rounds<Count, Pads, HasMore>(rounds, taps, constants, last);
    };
    Round waiting{};
    for_each_round(s, block, [&](Round at) {
      if (Count == 1) return write(at, at);
      if (waiting.out) write(waiting, at);
      waiting = waiting.out ? Round{} : at;
    });
    if (waiting.out) write(waiting, waiting);
  }

  static void from_table(const Shuffle& s, const Block& block) {
    static constexpr Write kWrites[3][2] = {
        {from_table<1, false, false>, from_table<1, true, false>},
        {from_table<1, false, true>, from_table<1, true, true>},
        {from_table<2, false, true>, from_table<2, true, true>}};
    // Two rounds at once store out of order, which only pays where each store has many loads.
    const bool pairs = s.tap_count >= 3 * s.vectors && block.rows * block.columns > s.groups;
    kWrites[pairs ? 2 : s.tap_count > s.vectors][s.constants != nullptr](s, block);
  }
};

}  // namespace
}  // namespace tilefill
