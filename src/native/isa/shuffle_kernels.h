// Runs the tables that core/shuffle.cpp makes. The rules in row_kernels.h hold here too.
#pragma once

#include "isa/copies.h"

namespace tilefill {
namespace {

template <class V>
struct ShuffleKernels {
  using Vector = typename V::Vector;
  static constexpr Size kVector = V::kBytes;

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
      prepare_to_write<V>(to, 32 * Vectors);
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
        prepare_to_write<V>(to + 32 * i, 64);
        write(i, 32 * i), write(i + 1, 32 * i + 32);
      }
      prepare_to_write<V>(to + 32 * i, 64);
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
        prepare_to_write<V>(to + s.moves[i].out, 64);
        move(i), move(i + 1), move(i + 2), move(i + 3);
      }
      for (; i < s.move_count; ++i) move(i);
      for (const Stretch* next = s.stretches; next < s.stretches + s.stretch_count; ++next) {
        const Size length = next->bytes;
        Byte* const at = to + next->out;
        const Byte* const own = from + next->source;
        for (Size done = 0; done + 64 < length; done += 64) {
          prepare_to_write<V>(at + done, 64);
          V::prefetch(own + done + kAhead);
          copy_vectors<V, 64>(at + done, own + done);
        }
        const Size rest = length > 64 ? length - 64 : 0;
        prepare_to_write<V>(at + rest, 64);
        V::prefetch(own + rest + kAhead);
        copy_vectors<V, 32>(at + rest, own + rest);
        copy_vectors<V, 32>(at + length - 32, own + length - 32);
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
};

}  // namespace
}  // namespace tilefill
