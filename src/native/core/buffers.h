// Memory for results: 64-byte aligned, on huge pages when large, and kept for reuse when freed.
#pragma once

#include <cstddef>

namespace tilefill::buffers {

struct Statistics {
  size_t bytes, blocks, limit, hits, misses;
};

// These three return null when memory runs out.
void* allocate(size_t bytes);
void* allocate_zeroed(size_t bytes);
void* reallocate(void* data, size_t bytes);
void release(void* data);

// Whether `data` is the latest large block that did not come from the cache.
bool is_fresh(const void* data);
// The same, but true only once.
bool take_if_fresh(const void* data);

void set_cache_limit(size_t bytes);
// From now on, the cache holds no more than its blocks have ever had in use at once.
void fit_cache_to_use();
void empty_cache();
Statistics statistics();

}  // namespace tilefill::buffers
