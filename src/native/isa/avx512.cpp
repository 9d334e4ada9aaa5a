// Needs AVX-512 with VBMI, whose byte shuffle crosses the whole register. It pays only where bytes
// change their order or floats are narrowed, so all else is left to AVX2.
#include "isa/x86.h"

namespace tilefill {

extern const Kernels kAvx2;
const Converters* avx512_converters();

namespace {

struct Avx512 : X86 {
  using Vector = __m512i;
  static constexpr Size kBytes = 64;

  static Vector load(const Byte* source) { return _mm512_loadu_si512(source); }
  static void store(Byte* out, Vector vector) { _mm512_storeu_si512(out, vector); }
  static Vector shuffle_across(Vector bytes, Vector mask) {
    return _mm512_maskz_permutexvar_epi8(_mm512_testn_epi8_mask(mask, _mm512_set1_epi8(-128)), mask,
                                         bytes);
  }
  static Vector merge(Vector a, Vector b) { return _mm512_or_si512(a, b); }

  template <class AddressOf>
  static Vector load_lanes(AddressOf lane) {
    const auto two = [&](Size i) {
      return _mm256_set_m128i(load_lane(lane(i + 1)), load_lane(lane(i)));
    };
    return _mm512_inserti64x4(_mm512_castsi256_si512(two(0)), two(2), 1);
  }
  template <Size Index>
  static void store_lane(Byte* out, Vector vector) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm512_extracti32x4_epi32(vector, Index));
  }

  template <Size N>
  static void zip(Vector a, Vector b, Vector& low, Vector& high) {
    if constexpr (N == 1) low = _mm512_unpacklo_epi8(a, b), high = _mm512_unpackhi_epi8(a, b);
    if constexpr (N == 2) low = _mm512_unpacklo_epi16(a, b), high = _mm512_unpackhi_epi16(a, b);
    if constexpr (N == 4) low = _mm512_unpacklo_epi32(a, b), high = _mm512_unpackhi_epi32(a, b);
    if constexpr (N == 8) low = _mm512_unpacklo_epi64(a, b), high = _mm512_unpackhi_epi64(a, b);
  }

  template <Size N>
  static Vector splat(const Byte* source) {
    static_assert(N == 16);
    return _mm512_broadcast_i32x4(load_lane(source));
  }
};

void turn(const Turn& turn, Byte* out, const Byte* source, Ahead ahead) {
  // Smaller pieces would take so many loads for a register that AVX2 is faster.
  const bool pays = turn.columns * turn.slot >= Avx512::kBytes && turn.slot > 1 &&
                    !turn.shuffles_before && !turn.shuffles_after;
  (pays ? turn_slots<Avx512, false, false> : kAvx2.write_turned)(turn, out, source, ahead);
}

void shuffle(const Shuffle& shuffle, const Block& block, Bounds bounds) {
  const bool is_wide = shuffle.vector_bytes == Avx512::kBytes;
  (is_wide ? ShuffleKernels<Avx512>::write_shuffled : kAvx2.write_shuffled)(shuffle, block, bounds);
}

}  // namespace

// Only a processor that has these instructions may call this.
const Kernels* avx512_kernels() {
  static Kernels kernels = kAvx2;
  kernels.name = "avx512", kernels.vector_bytes = Avx512::kBytes;
  kernels.converters = avx512_converters();
  kernels.write_turned = turn, kernels.write_shuffled = shuffle;
  return &kernels;
}

}  // namespace tilefill
