#include <emmintrin.h>

#include <cstring>
#include <initializer_list>

#include "core/platform.h"
#include "isa/kernels.h"
#include "isa/processor.h"

namespace tilefill {
namespace {

bool has_bits(uint32_t word, std::initializer_list<int> bits) {
  for (int bit : bits)
    if (!(word >> bit & 1)) return false;
  return true;
}

// With what comes along on every real processor, but a virtual machine may hide: the kernels use
// F16C, and MSVC's option for AVX2 lets it use FMA and BMI.
bool has_avx2() {
  enum { kFma = 12, kOsxsave = 27, kAvx = 28, kF16c = 29 };
  enum { kBmi1 = 3, kAvx2 = 5, kBmi2 = 8 };
  enum { kXmm = 1, kYmm = 2 };
  return cpuid(0).eax >= 7 && has_bits(cpuid(1).ecx, {kFma, kOsxsave, kAvx, kF16c}) &&
         has_bits(cpuid(7).ebx, {kBmi1, kAvx2, kBmi2}) && has_bits(saved_registers(), {kXmm, kYmm});
}

// With VBMI: from Ice Lake and Zen 4 on.
bool has_avx512() {
  enum { kF = 16, kDq = 17, kCd = 28, kBw = 30, kVl = 31 };
  enum { kVbmi = 1 };
  enum { kMasks = 5, kLowerZmm = 6, kUpperZmm = 7 };
  return platform::kMayUseAvx512 && has_avx2() &&
         has_bits(cpuid(7).ebx, {kF, kDq, kCd, kBw, kVl}) && has_bits(cpuid(7).ecx, {kVbmi}) &&
         has_bits(saved_registers(), {kMasks, kLowerZmm, kUpperZmm});
}

// The family of an AMD processor, or 0 for another maker's.
unsigned amd_family() {
  const CpuidLeaf first = cpuid(0);
  const uint32_t maker[] = {first.ebx, first.edx, first.ecx}, signature = cpuid(1).eax;
  if (std::memcmp(maker, "AuthenticAMD", sizeof maker)) return 0;
  return (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
}

const bool kIsAmd = amd_family() != 0, kIsZen5OrLater = amd_family() >= 0x1a;

}  // namespace

const bool processor::kHasFastMemcpy = !kIsAmd || kIsZen5OrLater;
const bool processor::kHasFastWideShuffles = kIsZen5OrLater;
const bool processor::kFollowsBackwardRows = kIsZen5OrLater;
const std::ptrdiff_t processor::kPrefetchBytes = kIsAmd && has_avx512() ? 0 : 2048;

void processor::relax() { _mm_pause(); }

extern const Kernels kAvx2, kSse2, kPortable;
const Kernels* avx512_kernels();

const Kernels* const* supported_kernels() {
  static const Kernels* const tables[] = {has_avx512() ? avx512_kernels() : nullptr, &kAvx2, &kSse2,
                                          &kPortable, nullptr};
  static const int best = tables[0] ? 0 : has_avx2() ? 1 : 2;  // cpuid is slow in a virtual machine
  return tables + best;
}

}  // namespace tilefill
