// Narrowing float32 reads twice what it writes, and wider loads keep more of that on its way from
// memory. Every other pair is left to AVX2.
#include <cfloat>

#include "convert/row_kernels.h"
#include "isa/intrinsics.h"

namespace tilefill {

extern const Converters kAvx2Converters;

namespace {

struct Avx512Floats {
  using Reals = __m512;
  static constexpr Type kWorking = Type::F32;
  static constexpr Size kLanes = 16;
  static constexpr bool kStreams = true, kStoresTwo = true;

  template <Type>
  static Reals load(const Byte* source) {
    return _mm512_loadu_ps(source);
  }

  template <Type D, bool Stream>
  static void store(Byte* out, Reals reals) {
    auto* const to = reinterpret_cast<__m256i*>(out);
    const __m256i narrow = D == Type::F16 ? to_halves(reals) : to_bfloats(reals);
    Stream ? _mm256_stream_si256(to, narrow) : _mm256_storeu_si256(to, narrow);
  }

  // The two share one test for the rare numbers that need more than rounding.
  template <Type D, bool Stream>
  static void store(Byte* out, Reals first, Reals second) {
    const __mmask16 unusual = D == Type::F16 ? _mm512_cmp_ps_mask(first, second, _CMP_UNORD_Q)
                                             : beyond_bfloats(first) | beyond_bfloats(second);
    if (TILEFILL_UNLIKELY(unusual))
      return store<D, Stream>(out, first), store<D, Stream>(out + 32, second);
    __m512i line;
    if constexpr (D == Type::F16) {
      line = _mm512_inserti64x4(_mm512_castsi256_si512(round_to_halves(first)),
                                round_to_halves(second), 1);
    } else {
      const __m512i odd_words =
          _mm512_set_epi16(63, 61, 59, 57, 55, 53, 51, 49, 47, 45, 43, 41, 39, 37, 35, 33, 31, 29,
                           27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
      line =
          _mm512_permutex2var_epi16(round_to_bfloats(first), odd_words, round_to_bfloats(second));
    }
    Stream ? _mm512_stream_si512(reinterpret_cast<__m512i*>(out), line)
           : _mm512_storeu_si512(out, line);
  }

  static void prefetch(const Byte* place) { prefetch_ahead(place); }

 private:
  static __m512i all(int bits) { return _mm512_set1_epi32(bits); }
  static __mmask16 nans(Reals reals) { return _mm512_cmp_ps_mask(reals, reals, _CMP_UNORD_Q); }

  static __mmask16 beyond_bfloats(Reals reals) {
    return _mm512_cmp_ps_mask(_mm512_abs_ps(reals), _mm512_set1_ps(kBeyondBfloat), _CMP_NLT_UQ);
  }

  static __m256i round_to_halves(Reals reals) {
    return _mm512_cvtps_ph(reals, _MM_FROUND_TO_NEAREST_INT);
  }
  // They are the upper halves of the result.
  static __m512i round_to_bfloats(Reals reals) {
    const __m512i bits = _mm512_castps_si512(reals);
    const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), all(1));
    return _mm512_add_epi32(_mm512_add_epi32(bits, all(0x7fff)), odd);
  }

  // Both round and treat a NaN as those of the same name in avx2.cpp do.
  static __m256i to_halves(Reals reals) {
    const __m256i halves = round_to_halves(reals);
    if (TILEFILL_LIKELY(!nans(reals))) return halves;
    const __m512i kept = _mm512_srli_epi32(_mm512_castps_si512(reals), 13);
    const __m512i payload = _mm512_max_epu32(_mm512_and_si512(kept, all(0x3ff)), all(1));
    const __m256i upper = _mm256_and_si256(halves, _mm256_set1_epi16(short(0xfc00)));
    const __m256i exact = _mm256_or_si256(upper, _mm512_cvtepi32_epi16(payload));
    return _mm256_mask_blend_epi16(nans(reals), halves, exact);
  }

  static __m256i to_bfloats(Reals reals) {
    __m512i rounded = round_to_bfloats(reals);
    if (const __mmask16 unusual = beyond_bfloats(reals); TILEFILL_UNLIKELY(unusual)) {
      if (_mm512_mask_cmp_ps_mask(unusual, _mm512_abs_ps(reals), _mm512_set1_ps(FLT_MAX),
                                  _CMP_LE_OQ))
        _mm_setcsr(_mm_getcsr() | _MM_EXCEPT_OVERFLOW);
      const __m512i sign = _mm512_and_si512(_mm512_castps_si512(reals), all(INT32_MIN));
      rounded = _mm512_mask_or_epi32(rounded, nans(reals), sign, all(0x7fc00000));
    }
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(rounded, 16));
  }
};

template <Type D>
void narrow(const Strip& strip) {
  using Reader = Neighbours<Avx512Floats, Type::F32>;
  if (strip.count < Avx512Floats::kLanes)
    return kAvx2Converters.cast[int(Type::F32)][int(D)](strip);
  VectorRows<Avx512Floats, Reader, D, Factors::None, false>::write(strip);
}

}  // namespace

// Only a processor that has these instructions may call this.
const Converters* avx512_converters() {
  static Converters converters = kAvx2Converters;
  converters.cast[int(Type::F32)][int(Type::F16)] = narrow<Type::F16>;
  converters.cast[int(Type::F32)][int(Type::BF16)] = narrow<Type::BF16>;
  return &converters;
}

}  // namespace tilefill
