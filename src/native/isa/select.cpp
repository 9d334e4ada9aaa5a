#include "core/platform.h"
#include "isa/kernels.h"

namespace tilefill {

extern const Kernels kAvx2, kSse2, kNeon, kPortable;

const Kernels* const* supported_kernels() {
#if defined(TILEFILL_X86_64)
  static const Kernels* const tables[] = {&kAvx2, &kSse2, &kPortable, nullptr};
  return platform::has_avx2() ? tables : tables + 1;
#elif defined(TILEFILL_ARM64)
  static const Kernels* const tables[] = {&kNeon, &kPortable, nullptr};
  return tables;
#else
  static const Kernels* const tables[] = {&kPortable, nullptr};
  return tables;
#endif
}

}  // namespace tilefill
