// Everything that differs between compilers. GCC, clang and clang-cl share one form. The other is
// for MSVC, on x86-64.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilefill {

#if defined(__aarch64__)
constexpr bool kIsArm64 = true;
#else
constexpr bool kIsArm64 = false;
#endif

struct CpuidLeaf {
  uint32_t eax, ebx, ecx, edx;
};

}  // namespace tilefill

// Around code that leaves a variable unset on purpose. Only GCC warns inside a system's headers.
#if defined(__GNUC__) && !defined(__clang__)
#define TILEFILL_BEGIN_UNINITIALIZED                                                   \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#define TILEFILL_END_UNINITIALIZED _Pragma("GCC diagnostic pop")
#else
#define TILEFILL_BEGIN_UNINITIALIZED
#define TILEFILL_END_UNINITIALIZED
#endif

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
TILEFILL_INLINE bool sum_overflows(std::ptrdiff_t a, std::ptrdiff_t b, std::ptrdiff_t& result) {
  return __builtin_add_overflow(a, b, &result);
}
TILEFILL_INLINE bool product_overflows(std::ptrdiff_t a, std::ptrdiff_t b, std::ptrdiff_t& result) {
  return __builtin_mul_overflow(a, b, &result);
}

TILEFILL_INLINE int count_ones(uint64_t bits) { return __builtin_popcountll(bits); }
// `bits` is not 0.
TILEFILL_INLINE int trailing_zeros(uint64_t bits) { return __builtin_ctzll(bits); }

// Asks for the cache line that holds `place`. This never faults.
TILEFILL_INLINE void prefetch_line(const void* place) { __builtin_prefetch(place); }

#if defined(__x86_64__)
inline CpuidLeaf cpuid(uint32_t leaf) {
  CpuidLeaf r;
  __asm__ volatile("cpuid"
                   : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx)
                   : "a"(leaf), "c"(0));
  return r;
}
// The kinds of register that the system saves for each thread. This faults without OSXSAVE.
inline uint32_t saved_registers() {
  uint32_t low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#elif defined(__aarch64__)
inline void yield_hint() { __asm__ volatile("yield"); }
#endif

}  // namespace tilefill

#else

#include <intrin.h>

// A conversion rounds after every step. The other compilers have an option for that.
#pragma fp_contract(off)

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

TILEFILL_INLINE bool sum_overflows(std::ptrdiff_t a, std::ptrdiff_t b, std::ptrdiff_t& result) {
  result = std::ptrdiff_t(uint64_t(a) + uint64_t(b));
  return ((a ^ result) & (b ^ result)) < 0;
}
TILEFILL_INLINE bool product_overflows(std::ptrdiff_t a, std::ptrdiff_t b, std::ptrdiff_t& result) {
  result = std::ptrdiff_t(uint64_t(a) * uint64_t(b));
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

inline CpuidLeaf cpuid(uint32_t leaf) {
  int r[4];
  __cpuidex(r, int(leaf), 0);
  return {uint32_t(r[0]), uint32_t(r[1]), uint32_t(r[2]), uint32_t(r[3])};
}
inline uint32_t saved_registers() { return uint32_t(_xgetbv(0)); }

}  // namespace tilefill

#endif
