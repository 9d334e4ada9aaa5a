// Each thread's working memory. It is not on the stack, since a caller's may be as small as 32 KiB.
#pragma once

#include "isa/kernels.h"

namespace tilefill {

struct alignas(kCacheLine) Scratch {
  static constexpr Size kStageBytes = 8192;

  Byte factors[3][kStageBytes];              // a conversion's scales, means and deviations
  Byte lines[kStageBytes + 2 * kCacheLine];  // short rows, before they are streamed
  Byte turned[2 * kStageBytes];              // a tile of a transposition
  Byte constants[kStageBytes / 2];           // the padding of a shuffle table
  Byte numbers[2][kStageBytes];  // in a conversion; last, so that a sanitizer sees an overrun
};

// The first call on a thread may throw std::bad_alloc.
Scratch& thread_scratch();
// For a thread of our own, which has room on its stack and must not fail.
void use_as_thread_scratch(Scratch& scratch);

}  // namespace tilefill
