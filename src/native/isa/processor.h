// What differs between processors. Each family has a file in platform/, which also lists its
// kernels.
#pragma once

#include <cstddef>

namespace tilefill::processor {

// Whether memcpy is the best way to copy a long row. On AMD's processors before Zen 5 it uses an
// instruction that runs at half speed for many distances between the two addresses.
extern const bool kHasFastMemcpy;
// Whether shuffling 64 bytes costs little more than shuffling 32. Zen 4 does it in two halves.
extern const bool kHasFastWideShuffles;
// Whether the processor itself prefetches rows that are each read backwards.
extern const bool kFollowsBackwardRows;
// How far ahead of a loop that walks memory in order to prefetch. It is 0, for not at all, from
// Zen 4 on: there it only gets in the way of the processor's own prefetching.
extern const std::ptrdiff_t kPrefetchBytes;
// A hint inside a spin loop.
void relax();

}  // namespace tilefill::processor
