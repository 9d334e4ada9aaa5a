// Everything that differs between compilers. GCC, clang and clang-cl share one form, and MSVC has
// the other.
#pragma once

#include <cstdint>

#if defined(__GNUC__) || defined(__clang__)

#define TILEFILL_INLINE [[gnu::always_inline]] inline
#define TILEFILL_NOINLINE [[gnu::noinline]]
// Inlines every call that the function makes. This and TILEFILL_COLD go before TILEFILL_NOINLINE.
#define TILEFILL_FLATTEN [[gnu::flatten]]
#define TILEFILL_COLD [[gnu::cold]]
#define TILEFILL_LIKELY(condition) __builtin_expect(condition, 1)
#define TILEFILL_UNLIKELY(condition) __builtin_expect(condition, 0)
#define TILEFILL_UNREACHABLE() __builtin_unreachable()
// Goes before a loop.
#define TILEFILL_NO_UNROLL _Pragma("GCC unroll 1")

namespace tilefill {

// These two store the result, wrapped around if they return true.
TILEFILL_INLINE bool sum_overflows(int64_t a, int64_t b, int64_t& result) {
  return __builtin_add_overflow(a, b, &result);
}
TILEFILL_INLINE bool product_overflows(int64_t a, int64_t b, int64_t& result) {
  return __builtin_mul_overflow(a, b, &result);
}

TILEFILL_INLINE int count_ones(uint64_t bits) { return __builtin_popcountll(bits); }
// `bits` is not 0.
TILEFILL_INLINE int trailing_zeros(uint64_t bits) { return __builtin_ctzll(bits); }

// Asks for the cache line that holds `place`. This never faults.
TILEFILL_INLINE void prefetch_line(const void* place) { __builtin_prefetch(place); }

}  // namespace tilefill

#else

#include <intrin.h>

#define TILEFILL_INLINE __forceinline
#define TILEFILL_NOINLINE __declspec(noinline)
#if __has_cpp_attribute(msvc::flatten)
#define TILEFILL_FLATTEN [[msvc::flatten]]
#else
#define TILEFILL_FLATTEN
#endif
#define TILEFILL_COLD
#define TILEFILL_LIKELY(condition) (condition)
#define TILEFILL_UNLIKELY(condition) (condition)
#define TILEFILL_UNREACHABLE() __assume(false)
#define TILEFILL_NO_UNROLL

namespace tilefill {

TILEFILL_INLINE bool sum_overflows(int64_t a, int64_t b, int64_t& result) {
  result = int64_t(uint64_t(a) + uint64_t(b));
  return ((a ^ result) & (b ^ result)) < 0;
}
TILEFILL_INLINE bool product_overflows(int64_t a, int64_t b, int64_t& result) {
  result = int64_t(uint64_t(a) * uint64_t(b));
  return __mulh(a, b) != result >> 63;
}

// MSVC's intrinsic for this needs an instruction that the first x86-64 processors lack.
TILEFILL_INLINE int count_ones(uint64_t bits) {
  int ones = 0;
  for (; bits; bits &= bits - 1) ++ones;
  return ones;
}
TILEFILL_INLINE int trailing_zeros(uint64_t bits) {
  unsigned long index;
  _BitScanForward64(&index, bits);
  return int(index);
}

TILEFILL_INLINE void prefetch_line(const void* place) {
  _mm_prefetch(static_cast<const char*>(place), _MM_HINT_T0);
}

}  // namespace tilefill

#endif
