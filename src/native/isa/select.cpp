#include "core/platform.h"
#include "isa/kernels.h"

namespace tilefill {

extern const Kernels kAvx2, kSse2, kNeon, kPortable;
const Kernels* avx512_kernels();

const Kernels* const* supported_kernels() {
#if defined(TILEFILL_X86_64)
  static const Kernels* const tables[] = {platform::has_avx512() ? avx512_kernels() : nullptr,
                                          &kAvx2, &kSse2, &kPortable, nullptr};
  return tables + (tables[0] ? 0 : platform::has_avx2() ? 1 : 2);
#elif defined(TILEFILL_ARM64)
  static const Kernels* const tables[] = {&kNeon, &kPortable, nullptr};
  return tables;
#else
  static const Kernels* const tables[] = {&kPortable, nullptr};
  return tables;
#endif
}

}  // namespace tilefill
