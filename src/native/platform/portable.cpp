// For a processor that has no kernels of its own.
#include "isa/kernels.h"
#include "isa/processor.h"

namespace tilefill {

const bool processor::kHasFastMemcpy = true;
const bool processor::kHasFastWideShuffles = false;
const bool processor::kFollowsBackwardRows = false;
const std::ptrdiff_t processor::kPrefetchBytes = 2048;

void processor::relax() {}

extern const Kernels kPortable;

const Kernels* const* supported_kernels() {
  static const Kernels* const tables[] = {&kPortable, nullptr};
  return tables;
}

}  // namespace tilefill
