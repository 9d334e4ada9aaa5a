#include "isa/x86.h"

namespace tilefill {
namespace {

struct Sse2 : X86 {
  using Vector = __m128i;
  static constexpr Size kBytes = 16;
  static constexpr bool kShuffles = false;

  static Vector load(const Byte* source) { return load_lane(source); }
  static void store(Byte* out, Vector vector) {
    _mm_storeu_si128(reinterpret_cast<Vector*>(out), vector);
  }
  static void stream(Byte* out, Vector vector) {
    _mm_stream_si128(reinterpret_cast<Vector*>(out), vector);
  }
  static Vector pair(uint64_t low, uint64_t high) { return _mm_set_epi64x(high, low); }

  template <class AddressOf>
  static Vector load_lanes(AddressOf lane) {
    return load(lane(0));
  }
  template <Size>
  static void store_lane(Byte* out, Vector vector) {
    store(out, vector);
  }

  template <Size N>
  static void zip(Vector a, Vector b, Vector& low, Vector& high) {
    if constexpr (N == 1) low = _mm_unpacklo_epi8(a, b), high = _mm_unpackhi_epi8(a, b);
    if constexpr (N == 2) low = _mm_unpacklo_epi16(a, b), high = _mm_unpackhi_epi16(a, b);
    if constexpr (N == 4) low = _mm_unpacklo_epi32(a, b), high = _mm_unpackhi_epi32(a, b);
    if constexpr (N == 8) low = _mm_unpacklo_epi64(a, b), high = _mm_unpackhi_epi64(a, b);
  }

  static Vector shuffle(Vector bytes, Vector mask) {
    Byte from[16], picks[16];
    store(from, bytes);
    store(picks, mask);
    for (Byte& pick : picks) pick = from[pick];
    return load(picks);
  }

  template <Size N>
  static Vector splat(const Byte* source) {
    if constexpr (N == 1) return _mm_set1_epi8(char(*source));
    if constexpr (N == 2) return _mm_set1_epi16(short(load_word<2>(source)));
    if constexpr (N == 4) return _mm_set1_epi32(int(load_word<4>(source)));
    if constexpr (N == 8) return _mm_set1_epi64x(load_word<8>(source));
    if constexpr (N == 16) return load(source);
  }
};

}  // namespace

extern const Converters kSse2Converters;
extern const Kernels kSse2 = RowKernels<Sse2>::table("sse2", &kSse2Converters);

}  // namespace tilefill
