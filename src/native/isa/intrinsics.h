// The intrinsics of x86-64.
#pragma once

// GCC 12 warns of the undefined vectors in its own header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "core/platform.h"

namespace tilefill {
namespace {

// Fetches the line that a loop will come to kPrefetchBytes after `place`. This never faults.
[[gnu::always_inline]] inline void prefetch_ahead(const void* place) {
  if (const std::ptrdiff_t ahead = platform::kPrefetchBytes)
    _mm_prefetch(static_cast<const char*>(place) + ahead, _MM_HINT_T0);
}

}  // namespace
}  // namespace tilefill
