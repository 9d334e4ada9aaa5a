#include "isa/x86_lanes.h"

namespace tilefill {
namespace {

struct Sse2 : X86Lanes {
  using Vector = Lane;
  static constexpr Size kBytes = 16;
  static constexpr bool kShuffles = false;

  static Vector load(const Byte* source) { return load_lane(source); }
  static void store(Byte* out, Vector vector) { store_lane(out, vector); }
  static void stream(Byte* out, Vector vector) {
    _mm_stream_si128(reinterpret_cast<Vector*>(out), vector);
  }
  static Vector pair(uint64_t low, uint64_t high) { return _mm_set_epi64x(high, low); }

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
