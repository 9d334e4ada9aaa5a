// The intrinsics of x86-64.
#pragma once

#include "core/compiler.h"
#include "isa/processor.h"

// GCC 12 warns of the undefined vectors in its own header.
TILEFILL_BEGIN_UNINITIALIZED
#include <immintrin.h>
TILEFILL_END_UNINITIALIZED

namespace tilefill {
namespace {

// Fetches the line that a loop will come to kPrefetchBytes after `place`. This never faults.
TILEFILL_INLINE void prefetch_ahead(const void* place) {
  if (const std::ptrdiff_t ahead = processor::kPrefetchBytes)
    _mm_prefetch(static_cast<const char*>(place) + ahead, _MM_HINT_T0);
}

}  // namespace
}  // namespace tilefill
