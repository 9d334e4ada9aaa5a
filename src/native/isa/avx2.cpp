#include "isa/x86_lanes.h"

namespace tilefill {
namespace {

struct Avx2 : X86Lanes {
  using Vector = __m256i;
  static constexpr Size kBytes = 32;
  static constexpr bool kShuffles = true;

  static Vector load(const Byte* source) {
    return _mm256_loadu_si256(reinterpret_cast<const Vector*>(source));
  }
  static void store(Byte* out, Vector vector) {
    _mm256_storeu_si256(reinterpret_cast<Vector*>(out), vector);
  }
  static void stream(Byte* out, Vector vector) {
    _mm256_stream_si256(reinterpret_cast<Vector*>(out), vector);
  }
  static Vector pair(uint64_t low, uint64_t high) {
    return _mm256_broadcastsi128_si256(_mm_set_epi64x(high, low));
  }
  static Vector shuffle(Vector bytes, Vector mask) { return _mm256_shuffle_epi8(bytes, mask); }
  static Vector merge(Vector a, Vector b) { return _mm256_or_si256(a, b); }
  static Lane shuffle(Lane bytes, Lane mask) { return _mm_shuffle_epi8(bytes, mask); }
  static Lane merge(Lane a, Lane b) { return _mm_or_si128(a, b); }

  static Vector load_lanes(const Byte* source, const Size* offsets) {
    return _mm256_set_m128i(load_lane(source + offsets[1]), load_lane(source + offsets[0]));
  }
  static void store_lanes(Byte* out, const Size* offsets, Vector vector) {
    store_lane(out + offsets[0], _mm256_castsi256_si128(vector));
    store_lane(out + offsets[1], _mm256_extracti128_si256(vector, 1));
  }

  using X86Lanes::zip;
  template <Size N>
  static void zip(Vector a, Vector b, Vector& low, Vector& high) {
    if constexpr (N == 1) low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
    if constexpr (N == 2) low = _mm256_unpacklo_epi16(a, b), high = _mm256_unpackhi_epi16(a, b);
    if constexpr (N == 4) low = _mm256_unpacklo_epi32(a, b), high = _mm256_unpackhi_epi32(a, b);
    if constexpr (N == 8) low = _mm256_unpacklo_epi64(a, b), high = _mm256_unpackhi_epi64(a, b);
  }

  template <Size N>
  static Vector splat(const Byte* source) {
    if constexpr (N == 1) return _mm256_set1_epi8(char(*source));
    if constexpr (N == 2) return _mm256_set1_epi16(short(load_word<2>(source)));
    if constexpr (N == 4) return _mm256_set1_epi32(int(load_word<4>(source)));
    if constexpr (N == 8) return _mm256_set1_epi64x(load_word<8>(source));
    if constexpr (N == 16) return _mm256_broadcastsi128_si256(load_lane(source));
  }
};

}  // namespace

extern const Converters kAvx2Converters;
extern const Kernels kAvx2 = RowKernels<Avx2>::table("avx2", &kAvx2Converters);

}  // namespace tilefill
