#include "convert/row_kernels.h"
#include "isa/intrinsics.h"

namespace tilefill {
namespace {

struct Sse2Floats {
  using Reals = __m128;
  using CloseBytes = void;
  static constexpr Type kWorking = Type::F32;
  static constexpr Size kLanes = 4;
  static constexpr bool kStreams = true, kStoresTwo = false;
  static constexpr bool has(Type type) {
    return (type >= Type::I8 && type <= Type::I32) || type == Type::F32;
  }

  template <Type S>
  static Reals load(const Byte* source) {
    if constexpr (S == Type::F32) {
      return _mm_loadu_ps(reinterpret_cast<const float*>(source));
    } else {
      // Each integer is repeated to fill its lane, and then shifted down.
      __m128i lanes = _mm_setzero_si128();
      std::memcpy(&lanes, source, kLanes * kSize<S>);
      if constexpr (kSize<S> == 1) lanes = _mm_unpacklo_epi8(lanes, lanes);
      if constexpr (kSize<S> <= 2) lanes = _mm_unpacklo_epi16(lanes, lanes);
      constexpr int kShift = 32 - 8 * kSize<S>;
      return _mm_cvtepi32_ps(std::is_signed_v<Stored<S>> ? _mm_srai_epi32(lanes, kShift)
                                                         : _mm_srli_epi32(lanes, kShift));
    }
  }

  template <Type, bool Stream>
  static void store(Byte* out, Reals reals) {
    auto* const to = reinterpret_cast<float*>(out);
    Stream ? _mm_stream_ps(to, reals) : _mm_storeu_ps(to, reals);
  }

  static void prefetch(const Byte* place) { prefetch_ahead(place); }
  static Reals splat(float real) { return _mm_set1_ps(real); }
  static Reals multiply(Reals a, Reals b) { return _mm_mul_ps(a, b); }
  static Reals subtract(Reals a, Reals b) { return _mm_sub_ps(a, b); }
  static Reals divide(Reals a, Reals b) { return _mm_div_ps(a, b); }
};

}  // namespace

extern const Converters kSse2Converters = converters<Sse2Floats>();

}  // namespace tilefill
