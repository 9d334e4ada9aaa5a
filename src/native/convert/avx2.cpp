// Also uses F16C, which every processor with AVX2 has.
#include <cfloat>

#include "convert/row_kernels.h"
#include "isa/intrinsics.h"

namespace tilefill {
namespace {

// Reads eight bytes that lie `step` apart. Each half of the vector has a load of `Width` bytes, one
// from either end of their span, so nothing outside the span is read.
template <Size Width>
class SpacedBytes {
 public:
  explicit SpacedBytes(Size step) : step(step) {
    const Size back = Width - 1;
    first_ = step > 0 ? 0 : -back;
    second_ = 7 * step - (step > 0 ? back : 0);
    const __m256i offsets =
        _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(int(step)));
    const __m256i loads =
        _mm256_setr_m128i(_mm_set1_epi32(int(first_)), _mm_set1_epi32(int(second_)));
    const __m256i zero_the_rest = _mm256_set1_epi32(int(0x80808000));
    mask_ = _mm256_or_si256(_mm256_sub_epi32(offsets, loads), zero_the_rest);
  }

  __m256 operator()(const Byte* source) const {
    const auto* const first = reinterpret_cast<const __m128i*>(source + first_);
    const auto* const second = reinterpret_cast<const __m128i*>(source + second_);
    const __m256i bytes = Width == 16
                              ? _mm256_setr_m128i(_mm_loadu_si128(first), _mm_loadu_si128(second))
                              : _mm256_setr_m128i(_mm_loadl_epi64(first), _mm_loadl_epi64(second));
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, mask_));
  }

  Size step;

 private:
  Size first_, second_;  // where the loads start
  __m256i mask_;
};

struct Avx2Floats {
  using Reals = __m256;
  using CloseBytes = SpacedBytes<8>;  // for steps up to 2
  using FarBytes = SpacedBytes<16>;
  static constexpr Type kWorking = Type::F32;
  static constexpr Size kLanes = 8;
  static constexpr bool kStreams = true;
  static constexpr bool kStoresTwo = true;  // vectors of 16-bit floats at once
  static constexpr bool has(Type type) {
    return type <= Type::I32 || (type >= Type::F16 && type <= Type::F32);
  }

  template <Type S>
  static Reals load(const Byte* source) {
    if constexpr (S == Type::F32) {
      return _mm256_loadu_ps(reinterpret_cast<const float*>(source));
    } else if constexpr (S == Type::F16) {
      return from_halves(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
    } else if constexpr (S == Type::BF16) {
      return _mm256_castsi256_ps(_mm256_slli_epi32(load_integers<Type::U16>(source), 16));
    } else {
      return _mm256_cvtepi32_ps(load_integers<S>(source));
    }
  }

  template <Type D, bool Stream>
  static void store(Byte* out, Reals reals) {
    if constexpr (D == Type::F32) {
      auto* const to = reinterpret_cast<float*>(out);
      Stream ? _mm256_stream_ps(to, reals) : _mm256_storeu_ps(to, reals);
    } else {
      put<Stream>(out, D == Type::F16 ? to_halves(reals) : to_bfloats(reals));
    }
  }

  // The two share one test for the rare numbers that need more than rounding.
  template <Type D, bool Stream>
  static void store(Byte* out, Reals first, Reals second) {
    const __m256i larger = _mm256_max_epu32(doubled(first), doubled(second));
    const uint32_t unusual = same_bits<uint32_t>(kBeyondBfloat) << 1;
    const Reals is_unusual = D == Type::F16 ? _mm256_cmp_ps(first, second, _CMP_UNORD_Q)
                                            : _mm256_castsi256_ps(_mm256_cmpeq_epi32(
                                                  _mm256_max_epu32(larger, all(unusual)), larger));
    if (TILEFILL_UNLIKELY(_mm256_movemask_ps(is_unusual))) {
      store<D, Stream>(out, first), store<D, Stream>(out + 16, second);
    } else if constexpr (D == Type::F16) {
      put<Stream>(out, _mm256_cvtps_ph(first, _MM_FROUND_TO_NEAREST_INT));
      put<Stream>(out + 16, _mm256_cvtps_ph(second, _MM_FROUND_TO_NEAREST_INT));
    } else {
      const __m256i mixed = _mm256_packus_epi32(_mm256_srli_epi32(round_to_bfloats(first), 16),
                                                _mm256_srli_epi32(round_to_bfloats(second), 16));
      const __m256i in_order = _mm256_permute4x64_epi64(mixed, 0xd8);
      auto* const to = reinterpret_cast<__m256i*>(out);
      Stream ? _mm256_stream_si256(to, in_order) : _mm256_storeu_si256(to, in_order);
    }
  }

  static void prefetch(const Byte* place) { prefetch_ahead(place); }
  static Reals splat(float real) { return _mm256_set1_ps(real); }
  static Reals multiply(Reals a, Reals b) { return _mm256_mul_ps(a, b); }
  static Reals subtract(Reals a, Reals b) { return _mm256_sub_ps(a, b); }
  static Reals divide(Reals a, Reals b) { return _mm256_div_ps(a, b); }

 private:
  static __m256i all(int bits) { return _mm256_set1_epi32(bits); }
  template <bool Stream>
  static void put(Byte* out, __m128i narrow) {
    auto* const to = reinterpret_cast<__m128i*>(out);
    Stream ? _mm_stream_si128(to, narrow) : _mm_storeu_si128(to, narrow);
  }
  // Their bits without the sign, which are in the order of their sizes.
  static __m256i doubled(Reals reals) { return _mm256_slli_epi32(_mm256_castps_si256(reals), 1); }
  static Reals nans(Reals reals) { return _mm256_cmp_ps(reals, reals, _CMP_UNORD_Q); }
  static __m128i packed(__m256i lanes) {
    return _mm_packus_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
  }

  template <Type S>
  static __m256i load_integers(const Byte* source) {
    const auto* const at = reinterpret_cast<const __m128i*>(source);
    if constexpr (S == Type::Bool) return _mm256_min_epu32(load_integers<Type::U8>(source), all(1));
    if constexpr (S == Type::I8) return _mm256_cvtepi8_epi32(_mm_loadl_epi64(at));
    if constexpr (S == Type::U8) return _mm256_cvtepu8_epi32(_mm_loadl_epi64(at));
    if constexpr (S == Type::I16) return _mm256_cvtepi16_epi32(_mm_loadu_si128(at));
    if constexpr (S == Type::U16) return _mm256_cvtepu16_epi32(_mm_loadu_si128(at));
    if constexpr (S == Type::I32) return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
  }

  // The two instructions for float16 quieten a signalling NaN, so a NaN's bits are moved by hand.
  static Reals from_halves(__m128i halves) {
    const Reals reals = _mm256_cvtph_ps(halves);
    if (!_mm256_movemask_ps(nans(reals))) return reals;
    const __m256i nan = _mm256_slli_epi32(_mm256_cvtepi16_epi32(halves), 13);
    const Reals exact = _mm256_castsi256_ps(_mm256_or_si256(nan, all(0x7f800000)));
    return _mm256_blendv_ps(reals, exact, nans(reals));
  }

  static __m128i to_halves(Reals reals) {
    const __m128i halves = _mm256_cvtps_ph(reals, _MM_FROUND_TO_NEAREST_INT);
    if (!_mm256_movemask_ps(nans(reals))) return halves;
    const __m256i wide = _mm256_cvtepu16_epi32(halves);
    const __m256i kept = _mm256_srli_epi32(_mm256_castps_si256(reals), 13);
    const __m256i payload = _mm256_max_epu32(_mm256_and_si256(kept, all(0x3ff)), all(1));
    const __m256i exact = _mm256_or_si256(_mm256_and_si256(wide, all(0xfc00)), payload);
    return packed(_mm256_blendv_epi8(wide, exact, _mm256_castps_si256(nans(reals))));
  }

  // They are the upper halves of the result.
  static __m256i round_to_bfloats(Reals reals) {
    const __m256i bits = _mm256_castps_si256(reals);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), all(1));
    return _mm256_add_epi32(_mm256_add_epi32(bits, all(0x7fff)), odd);
  }

  static __m128i to_bfloats(Reals reals) {
    const __m256i bits = _mm256_castps_si256(reals);
    __m256i rounded = round_to_bfloats(reals);
    const Reals sizes = _mm256_and_ps(reals, _mm256_castsi256_ps(all(INT32_MAX)));
    const Reals unusual = _mm256_cmp_ps(sizes, splat(kBeyondBfloat), _CMP_NLT_UQ);
    if (_mm256_movemask_ps(unusual)) {
      const Reals finite = _mm256_cmp_ps(sizes, splat(FLT_MAX), _CMP_LE_OQ);
      // Not `flag_overflow`: for the sake of a call, the loop would keep its vectors in memory.
      if (!_mm256_testz_ps(unusual, finite)) _mm_setcsr(_mm_getcsr() | _MM_EXCEPT_OVERFLOW);
      const __m256i nan = _mm256_or_si256(_mm256_and_si256(bits, all(INT32_MIN)), all(0x7fc00000));
      rounded = _mm256_blendv_epi8(rounded, nan, _mm256_castps_si256(nans(reals)));
    }
    return packed(_mm256_srli_epi32(rounded, 16));
  }
};

}  // namespace

extern const Converters kAvx2Converters = converters<Avx2Floats>();

}  // namespace tilefill
