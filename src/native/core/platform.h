// What differs between operating systems. Each has a file in platform/.
#pragma once

#include <cstddef>

namespace tilefill::platform {

// The cores that this process may run on, 1 or more. On Linux, its control groups may allow it
// fewer cores and less memory than these two say; _run/system.py reads those.
int usable_cores();
size_t memory_limit();
// 0 if the system does not say.
size_t last_level_cache_bytes();
// False where the system may lose AVX-512's registers, whatever the processor reports.
extern const bool kMayUseAvx512;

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
