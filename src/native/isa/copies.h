// The steps that all row kernels share. The rules in row_kernels.h hold here too.
#pragma once

#include <cstring>

#include "isa/kernels.h"

namespace tilefill {
namespace {

constexpr Size kBurst = 128;  // bytes per turn of the long loops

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

template <class V, Size Bytes, bool Stream = false>
void copy_vectors(Byte* out, const Byte* source) {
  typename V::Vector vectors[Bytes / V::kBytes];
  for (Size i = 0; i < Bytes / V::kBytes; ++i) vectors[i] = V::load(source + i * V::kBytes);
  for (Size i = 0; i < Bytes / V::kBytes; ++i) {
    Stream ? V::stream(out + i * V::kBytes, vectors[i]) : V::store(out + i * V::kBytes, vectors[i]);
  }
}

// Stores miss the cache one after another, where prefetches miss it together.
template <class V>
TILEFILL_INLINE void prepare_to_write(const Byte* out, Size bytes) {
  for (Size line = 0; line < bytes; line += kCacheLine) V::prefetch(out + line);
}

// At least 64 bytes. The stores between the two ends are aligned.
template <class V>
void copy_row(Byte* out, const Byte* source, Size bytes) {
  copy_vectors<V, 32>(out, source);
  Size done = 32 - (reinterpret_cast<uintptr_t>(out) & 31);
  for (; done + 64 < bytes; done += 64) {
    V::prefetch(source + done);
    V::prefetch(out + done);
    copy_vectors<V, 64>(out + done, source + done);
  }
  V::prefetch(source + done);
  V::prefetch(out + done);
  copy_vectors<V, 64>(out + bytes - 64, source + bytes - 64);
}

// For rows so long that the processor prefetches the source itself.
template <class V>
void copy_lines(Byte* out, const Byte* source, Size bytes) {
  copy_vectors<V, kCacheLine>(out, source);
  for (Size done = bytes_to_boundary(out, kCacheLine); done + kBurst < bytes; done += kBurst) {
    prepare_to_write<V>(out + done, kBurst);
    copy_vectors<V, kBurst>(out + done, source + done);
  }
  copy_vectors<V, kBurst>(out + bytes - kBurst, source + bytes - kBurst);
}

template <class V, bool FromMemory>
void stream_lines(Byte* out, const Byte* source, Size bytes) {
  for (Size line = 0; line < bytes; line += kCacheLine) {
    if (FromMemory) V::prefetch_far(source + line + 8192);
    for (Size i = 0; i < kCacheLine; i += V::kBytes)
      V::stream(out + line + i, V::load(source + line + i));
  }
}

template <class V>
void stream_row(Byte* out, const Byte* source, Size bytes) {
  const Size head = bytes_to_boundary(out, kCacheLine);
  const Size tail = head + ((bytes - head) & -kCacheLine);
  std::memcpy(out, source, head);
  stream_lines<V, true>(out + head, source + head, tail - head);
  std::memcpy(out + tail, source + tail, bytes - tail);
}

// As with_copy, below, for less than 32 bytes.
template <class Body>
void with_short_copy(Size unit, Body body) {
  with_width(unit, [&](auto width) {
    constexpr Size N = decltype(width)::value;
    if (unit == N) return body([](Byte* out, const Byte* source) { std::memcpy(out, source, N); });
    if constexpr (N > 1)
      body([unit](Byte* out, const Byte* source) {
        std::memcpy(out, source, N);
        std::memcpy(out + unit - N, source + unit - N, N);
      });
  });
}

// Calls `body` with a function that copies `unit` bytes, chosen once and not for each unit.
template <class V, class Body>
void with_copy(Size unit, Body body) {
  if (unit > 128)
    return body([unit](Byte* out, const Byte* source) { copy_row<V>(out, source, unit); });
  if (unit == 32)
    return body([](Byte* out, const Byte* source) { copy_vectors<V, 32>(out, source); });
  const auto with_both_ends = [&](auto first, auto last) {
    body([unit](Byte* out, const Byte* source) {
      constexpr Size kFirst = decltype(first)::value, kLast = decltype(last)::value;
      copy_vectors<V, kFirst>(out, source);
      copy_vectors<V, kLast>(out + unit - kLast, source + unit - kLast);
    });
  };
  if (unit > 96) return with_both_ends(Width<96>{}, Width<32>{});
  if (unit > 64) return with_both_ends(Width<64>{}, Width<32>{});
  if (unit > 32) return with_both_ends(Width<32>{}, Width<32>{});
  with_short_copy(unit, body);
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
template <class V, class Body>
void with_splat(Size unit, Body body) {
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
      body(from_phase(0), from_phase(unit - V::kBytes % unit));
    }
  });
}

template <class Copy>
void for_each_unit(const Block& block, Copy copy) {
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

template <class V>
void move_units(const Block& block) {
  with_copy<V>(block.unit, [&](auto copy) { for_each_unit(block, copy); });
}

}  // namespace
}  // namespace tilefill
