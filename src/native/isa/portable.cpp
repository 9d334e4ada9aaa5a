#include "isa/row_kernels.h"

namespace tilefill {
namespace {

struct Portable {
  struct Vector {
    Byte bytes[16];
  };
  static constexpr Size kBytes = 16;
  static constexpr bool kShuffles = false;
  static constexpr bool kZips = false;

  static Vector load(const Byte* source) { return splat<16>(source); }
  static void store(Byte* out, Vector vector) { std::memcpy(out, vector.bytes, 16); }
  static void stream(Byte* out, Vector vector) { store(out, vector); }
  static void prefetch(const Byte*) {}
  static void prefetch_far(const Byte*) {}
  static void fence() {}

  static Vector pair(uint64_t low, uint64_t high) {
    const uint64_t words[] = {low, high};
    return load(reinterpret_cast<const Byte*>(words));
  }

  static Vector shuffle(Vector from, Vector picks) {
    for (Byte& pick : picks.bytes) pick = from.bytes[pick];
    return picks;
  }

  template <Size N>
  static Vector splat(const Byte* source) {
    Vector vector;
    for (Size i = 0; i < 16; i += N) std::memcpy(vector.bytes + i, source, N);
    return vector;
  }
};

}  // namespace

extern const Converters kPortableConverters;
extern const Kernels kPortable = RowKernels<Portable>::table("portable", &kPortableConverters);

}  // namespace tilefill
