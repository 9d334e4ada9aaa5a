// What the instruction sets of x86-64 share.
#pragma once

#include "isa/intrinsics.h"
#include "isa/row_kernels.h"

namespace tilefill {
namespace {

struct X86 {
  static constexpr bool kZips = true;

  static __m128i load_lane(const Byte* source) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(source));
  }
  static void prefetch(const Byte* place) { prefetch_ahead(place); }
  // Into the second-level cache, which can wait for more lines at once.
  static void prefetch_far(const Byte* address) {
    _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1);
  }
  static void fence() { _mm_sfence(); }
};

}  // namespace
}  // namespace tilefill
