// Byte shuffles for blocks of pixels, which are groups of a few small units. Like the row kernels,
// they are written once over a vector type V, and are blind to dtype.
#pragma once

#include <cstring>

#include "isa/copies.h"

namespace tilefill {
namespace {

template <class V>
struct PixelKernels {
  using Vector = typename V::Vector;
  using Lane = typename V::Lane;
  static constexpr Size kVector = V::kBytes;

  // Between `Channels` lanes of whole pixels and one lane of each plane, for units of 1 << n bytes.
  // A mask takes for lane `to` of the one kind the bytes that lane `from` of the other has for it.
  template <Size Channels>
  struct Masks {
    Byte split[4][Channels][Channels][16] = {}, merge[4][Channels][Channels][16] = {};
    constexpr Masks() {
      for (int n = 0; n < 4; ++n) {
        for (int plane = 0; plane < Channels; ++plane) {
          for (int i = 0; i < 16; ++i) {
            for (int lane = 0; lane < Channels; ++lane)
              split[n][plane][lane][i] = merge[n][lane][plane][i] = 0x80;
          }
          for (int i = 0; i < 16; ++i) {
            const int byte = (((i >> n) * Channels + plane) << n) + i % (1 << n);
            split[n][plane][byte / 16][i] = Byte(byte % 16);
            merge[n][byte / 16][plane][byte % 16] = Byte(i);
          }
        }
      }
    }
  };

  // Splits pixels into planes of `bytes` bytes that lie `pitch` apart, or merges them.
  template <Size Channels, bool Splits>
  static void regroup(Byte* out, const Byte* source, Size pitch, Size bytes, Size unit) {
    static constexpr Masks<Channels> kMasks;
    static constexpr Size kLanes[] = {0, 16 * Channels};
    const auto& table = (Splits ? kMasks.split : kMasks.merge)[unit == 8 ? 3 : unit / 2];
    Vector masks[Channels][Channels];
    for (Size to = 0; to < Channels; ++to) {
      for (Size from = 0; from < Channels; ++from)
        masks[to][from] = V::template splat<16>(table[to][from]);
    }
    for (Size next = 0; next < bytes; next += kVector) {
      const Size at = next + kVector <= bytes ? next : bytes - kVector;
      Vector given[Channels];
      for (Size from = 0; from < Channels; ++from) {
        given[from] = Splits ? V::load_lanes(source + at * Channels + 16 * from, kLanes)
                             : V::load(source + from * pitch + at);
      }
      for (Size to = 0; to < Channels; ++to) {
        Vector made = V::shuffle(given[0], masks[to][0]);
        for (Size from = 1; from < Channels; ++from)
          made = V::merge(made, V::shuffle(given[from], masks[to][from]));
        Splits ? V::store(out + to * pitch + at, made)
               : V::store_lanes(out + at * Channels + 16 * to, kLanes, made);
      }
    }
  }

  template <bool Splits>
  static bool try_regroup(Byte* out, const Byte* source, Size channels, Size pitch, Size bytes,
                          Size unit) {
    if (bytes < kVector) return false;
    switch (channels) {
      case 2: return regroup<2, Splits>(out, source, pitch, bytes, unit), true;
      case 3: return regroup<3, Splits>(out, source, pitch, bytes, unit), true;
      case 4: return regroup<4, Splits>(out, source, pitch, bytes, unit), true;
    }
    return false;
  }

  // Interleaved to planar, with the channels in either order, or planar to interleaved.
  static bool try_split_or_merge(const Block& b) {
    const Size unit = b.unit;
    if (unit & (unit - 1)) return false;
    if (b.source_step == b.rows * unit && (b.source_pitch == unit || b.source_pitch == -unit)) {
      const Size first = b.source_pitch < 0 ? b.rows - 1 : 0;
      return try_regroup<true>(b.out + first * b.out_pitch, b.source + first * b.source_pitch,
                               b.rows, first ? -b.out_pitch : b.out_pitch, b.columns * unit, unit);
    }
    return b.source_pitch == unit && b.out_pitch == b.columns * unit &&
           try_regroup<false>(b.out, b.source, b.columns, b.source_step, b.rows * unit, unit);
  }

  // Rows of pixels that are neighbours in the output, and close together in the source.
  struct Pixels {
    Size rows, out_pitch, source_pitch;
    Size count, step;  // in a row
    Size channels, channel_step;
  };

  // Makes a lane of pixels at a time from `Taps` loads, of which the last ends at `high`.
  template <Size Taps>
  static void pick(const Block& b, const Pixels& p, const int* offsets, Size low, Size high) {
    Lane masks[Taps];
    Size loads[Taps];
    for (Size tap = 0; tap < Taps; ++tap) {
      const bool is_last = tap == Taps - 1 && (Taps > 1 || p.step < 0);
      const int load = int(loads[tap] = is_last ? high - 16 : low + 16 * tap);
      Byte mask[16];
      for (int i = 0; i < 16; ++i)
        mask[i] = unsigned(offsets[i] - load) < 16 ? offsets[i] - load : 0x80;
      masks[tap] = V::load_lane(mask);
    }
    // If a load or a store reaches into the next pixel, the last one is left for plain moves.
    const Size unit = b.unit, bytes = p.channels * unit, each = 16 / bytes, step = p.step;
    const bool overhangs = each * bytes < 16 || high - low < 16;
    const Size last = p.count - overhangs - each;
    for (Size row = 0; row < p.rows; ++row) {
      Byte* const out = b.out + row * p.out_pitch;
      const Byte* const source = b.source + row * p.source_pitch;
      const auto write = [&](Byte* to, const Byte* from) {
        Lane made = V::shuffle(V::load_lane(from + loads[0]), masks[0]);
        for (Size tap = 1; tap < Taps; ++tap)
          made = V::merge(made, V::shuffle(V::load_lane(from + loads[tap]), masks[tap]));
        V::store_lane(to, made);
      };
      for (Size i = 0; i < last; i += each) {
        V::prefetch(source + i * step + (step < 0 ? -kAhead : kAhead));
        write(out + i * bytes, source + i * step);
      }
      write(out + last * bytes, source + last * step);
      for (Size i = 0; overhangs && i < bytes; ++i)
        out[(p.count - 1) * bytes + i] = source[(p.count - 1) * step + offsets[i]];
    }
  }

  static bool try_pick(const Block& b, const Pixels& p) {
    const Size bytes = p.channels * b.unit, each = 16 / bytes;
    const Size across = (p.channels - 1) * p.channel_step, along = (each - 1) * p.step;
    const Size low = (across < 0 ? across : 0) + (along < 0 ? along : 0);
    const Size high = (across > 0 ? across : 0) + (along > 0 ? along : 0) + b.unit;
    const Size taps = (high - low + 15) / 16;
    const bool stays_inside = high - low + (p.step < 0 ? -p.step : p.step) >= 16;
    if (taps > 4 || 2 * taps > each * p.channels || p.count <= each || !stays_inside) return false;
    int offsets[16] = {}, *next = offsets;  // in the source, of each byte of a lane
    for (Size pixel = 0; pixel < each; ++pixel) {
      for (Size channel = 0; channel < p.channels; ++channel) {
        for (Size byte = 0; byte < b.unit; ++byte)
          *next++ = int(pixel * p.step + channel * p.channel_step + byte);
      }
    }
    switch (taps) {
      case 1: return pick<1>(b, p, offsets, low, high), true;
      case 2: return pick<2>(b, p, offsets, low, high), true;
      case 3: return pick<3>(b, p, offsets, low, high), true;
      default: return pick<4>(b, p, offsets, low, high), true;
    }
  }

  // Takes a block that has planes or pixels for its rows, or that picks one unit from each pixel.
  static bool try_write(const Block& b) {
    if (b.out_step != b.unit || b.unit > 8 || b.rows * b.columns < 64) return false;
    if (try_split_or_merge(b)) return true;
    if (b.out_pitch == b.columns * b.unit && b.out_pitch <= 16 &&
        try_pick(b, {1, 0, 0, b.rows, b.source_pitch, b.columns, b.source_step})) {
      return true;
    }
    return try_pick(b, {b.rows, b.out_pitch, b.source_pitch, b.columns, b.source_step, 1, 0});
  }
};

}  // namespace
}  // namespace tilefill
