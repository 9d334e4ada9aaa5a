// Every call that depends on the operating system or the compiler.
#pragma once

#include <cstddef>

namespace tilefill::platform {

bool has_avx2();
// With BW, VL and VBMI: from Ice Lake and Zen 4 on.
bool has_avx512();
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
// Zeroed memory straight from the system, or null.
void* map_pages(size_t bytes);
void unmap_pages(void* address, size_t bytes);
// Gives back the pages that malloc holds free.
void trim_heap();
void advise_huge_pages(void* address, size_t bytes);
// A pointer for each thread, null at first. The first use of a `thread_local` would call malloc,
// and glibc then reserves 64 MiB of address space for that thread.
void* thread_pointer();
void set_thread_pointer(void* pointer);
// Any of the three may be null.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace tilefill::platform
