#include "isa/kernels.h"
#include "isa/processor.h"

namespace tilefill {

const bool processor::kHasFastMemcpy = true;
const bool processor::kHasFastWideShuffles = false;
const bool processor::kFollowsBackwardRows = false;
const std::ptrdiff_t processor::kPrefetchBytes = 2048;

void processor::relax() { yield_hint(); }

extern const Kernels kNeon, kPortable;

const Kernels* const* supported_kernels() {
  static const Kernels* const tables[] = {&kNeon, &kPortable, nullptr};
  return tables;
}

}  // namespace tilefill
