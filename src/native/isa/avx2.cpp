#include "isa/x86.h"

namespace tilefill {
namespace {

struct Avx2 : X86 {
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
  static Vector words(uint64_t word) { return _mm256_set1_epi64x(word); }
  static Vector pair(uint64_t low, uint64_t high) {
    return _mm256_broadcastsi128_si256(_mm_set_epi64x(high, low));
  }
  static Vector shuffle(Vector bytes, Vector mask) { return _mm256_shuffle_epi8(bytes, mask); }
  // Eight counts as the bytes of a word. False unless all are below 32, so that their sum fits one.
  static bool pack_counts(const Size* counts, uint64_t& word) {
    const auto* const bytes = reinterpret_cast<const Byte*>(counts);
    const Vector first = load(bytes), second = load(bytes + 32);
    // Each half then has two of the first four counts, and the two that come four later.
    const Vector pairs = merge(first, _mm256_slli_epi64(second, 32));
    const __m128i four = _mm_or_si128(_mm256_castsi256_si128(pairs),
                                      _mm_slli_epi64(_mm256_extracti128_si256(pairs, 1), 16));
    word = _mm_cvtsi128_si64(_mm_or_si128(four, _mm_srli_si128(four, 7)));
    return _mm256_testz_si256(merge(first, second), words(~uint64_t(31)));
  }
  static Vector add(Vector a, Vector b) { return _mm256_add_epi8(a, b); }
  // For bytes below 128: each of `kept`, or zero where `a` is above `b`.
  static Vector keep_unless_above(Vector a, Vector b, Vector kept) {
    return _mm256_andnot_si256(_mm256_cmpgt_epi8(a, b), kept);
  }
  static Vector merge(Vector a, Vector b) { return _mm256_or_si256(a, b); }

  static Vector swap_lanes(Vector vector) { return _mm256_permute2x128_si256(vector, vector, 1); }
  template <class AddressOf>
  static Vector load_lanes(AddressOf lane) {
    return _mm256_set_m128i(load_lane(lane(1)), load_lane(lane(0)));
  }
  template <Size Index>
  static void store_lane(Byte* out, Vector vector) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_extracti128_si256(vector, Index));
  }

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
