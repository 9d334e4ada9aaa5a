#include <arm_neon.h>

#include "isa/row_kernels.h"

namespace tilefill {
namespace {

struct Neon {
  using Vector = uint8x16_t;
  static constexpr Size kBytes = 16;
  static constexpr bool kShuffles = true;
  static constexpr bool kZips = true;

  static Vector load(const Byte* source) { return vld1q_u8(source); }
  static void store(Byte* out, Vector vector) { vst1q_u8(out, vector); }
  // Arm cores notice runs of whole-line stores and stop allocating for them, with no hint.
  static void stream(Byte* out, Vector vector) { store(out, vector); }
  static void prefetch(const Byte*) {}
  static void prefetch_far(const Byte*) {}
  static void fence() {}
  template <class AddressOf>
  static Vector load_lanes(AddressOf lane) {
    return load(lane(0));
  }
  template <Size>
  static void store_lane(Byte* out, Vector vector) {
    store(out, vector);
  }
  static Vector pair(uint64_t low, uint64_t high) {
    return vcombine_u8(vcreate_u8(low), vcreate_u8(high));
  }
  static Vector shuffle(Vector bytes, Vector mask) { return vqtbl1q_u8(bytes, mask); }
  static Vector words(uint64_t word) { return pair(word, word); }
  static bool pack_counts(const Size* counts, uint64_t& word) {
    uint64_t bits = word = 0;
    for (Size i = 0; i < 8; ++i) {
      const uint64_t count = static_cast<const volatile Size*>(counts)[i];
      bits |= count, word |= count << 8 * i;
    }
    return bits < 32;
  }
  static Vector add(Vector a, Vector b) { return vaddq_u8(a, b); }
  static Vector keep_unless_above(Vector a, Vector b, Vector kept) {
    return vandq_u8(vcleq_u8(a, b), kept);
  }
  static Vector merge(Vector a, Vector b) { return vorrq_u8(a, b); }

  template <Size N>
  static Vector splat(const Byte* source) {
    if constexpr (N == 1) return vdupq_n_u8(*source);
    if constexpr (N == 2) return vreinterpretq_u8_u16(vdupq_n_u16(uint16_t(load_word<2>(source))));
    if constexpr (N == 4) return vreinterpretq_u8_u32(vdupq_n_u32(uint32_t(load_word<4>(source))));
    if constexpr (N == 8) return vreinterpretq_u8_u64(vdupq_n_u64(load_word<8>(source)));
    if constexpr (N == 16) return load(source);
  }

  template <Size N>
  static void zip(Vector a, Vector b, Vector& low, Vector& high) {
    if constexpr (N == 1) {
      low = vzip1q_u8(a, b);
      high = vzip2q_u8(a, b);
    } else if constexpr (N == 2) {
      low = vreinterpretq_u8_u16(vzip1q_u16(vreinterpretq_u16_u8(a), vreinterpretq_u16_u8(b)));
      high = vreinterpretq_u8_u16(vzip2q_u16(vreinterpretq_u16_u8(a), vreinterpretq_u16_u8(b)));
    } else if constexpr (N == 4) {
      low = vreinterpretq_u8_u32(vzip1q_u32(vreinterpretq_u32_u8(a), vreinterpretq_u32_u8(b)));
      high = vreinterpretq_u8_u32(vzip2q_u32(vreinterpretq_u32_u8(a), vreinterpretq_u32_u8(b)));
    } else {
      low = vcombine_u8(vget_low_u8(a), vget_low_u8(b));
      high = vcombine_u8(vget_high_u8(a), vget_high_u8(b));
    }
  }
};

}  // namespace

extern const Converters kNeonConverters;
extern const Kernels kNeon = RowKernels<Neon>::table("neon", &kNeonConverters);

}  // namespace tilefill
