// The 16-byte operations that SSE2 and AVX2 share.
#pragma once

#include <immintrin.h>

#include "isa/row_kernels.h"

namespace tilefill {
namespace {

struct X86Lanes {
  using Lane = __m128i;
  static constexpr bool kZips = true;

  static Lane load_lane(const Byte* source) {
    return _mm_loadu_si128(reinterpret_cast<const Lane*>(source));
  }
  static void store_lane(Byte* out, Lane lane) {
    _mm_storeu_si128(reinterpret_cast<Lane*>(out), lane);
  }
  static void prefetch(const Byte* address) {
    _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T0);
  }
  // Into the second-level cache, which can wait for more lines at once.
  static void prefetch_far(const Byte* address) {
    _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1);
  }
  static void fence() { _mm_sfence(); }

  template <Size N>
  static void zip(Lane a, Lane b, Lane& low, Lane& high) {
    if constexpr (N == 1) low = _mm_unpacklo_epi8(a, b), high = _mm_unpackhi_epi8(a, b);
    if constexpr (N == 2) low = _mm_unpacklo_epi16(a, b), high = _mm_unpackhi_epi16(a, b);
    if constexpr (N == 4) low = _mm_unpacklo_epi32(a, b), high = _mm_unpackhi_epi32(a, b);
    if constexpr (N == 8) low = _mm_unpacklo_epi64(a, b), high = _mm_unpackhi_epi64(a, b);
  }
};

}  // namespace
}  // namespace tilefill
