#include "core/buffers.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "core/platform.h"

namespace tilefill::buffers {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLarge = 256 << 10;  // below this, malloc reuses memory well
constexpr size_t kPage = 4096, kHugePage = 2 << 20;
constexpr size_t kHuge = 32 << 20;  // from here, malloc never reuses memory
constexpr size_t kMaxBlocks = 256;
constexpr size_t kLeastFitted = 16 << 20;  // room for small results of many sizes

// Stored just before the data.
struct Header {
  void* allocation;
  size_t mapped_bytes;  // 0 for a block from malloc
  size_t capacity;
  bool is_cacheable;
};

Header& header_of(void* data) { return static_cast<Header*>(data)[-1]; }

void give_back(void* data) {
  const Header header = header_of(data);
  header.mapped_bytes ? platform::unmap_pages(header.allocation, header.mapped_bytes)
                      : std::free(header.allocation);
}

// Oldest first, in a fixed array so that releasing never allocates.
struct Cache {
  std::mutex mutex;
  void* blocks[kMaxBlocks] = {};
  Statistics now = {};
  size_t used = 0, most_used = 0;  // bytes in results whose blocks it may keep
  bool is_fitted = false;

  void count_used(size_t bytes) { most_used = std::max(most_used, used += bytes); }

  void* remove(size_t index) {
    void* data = blocks[index];
    std::copy(blocks + index + 1, blocks + now.blocks, blocks + index);
    --now.blocks;
    now.bytes -= header_of(data).capacity;
    return data;
  }

  void shrink_to(size_t bytes) {
    while (now.bytes > bytes || now.blocks == kMaxBlocks) give_back(remove(0));
  }

  // The tightest fit, and of those the latest, which the processor's caches may still hold.
  void* take(size_t bytes) {
    std::lock_guard lock(mutex);
    size_t best = now.blocks, best_capacity = bytes + bytes / 2;
    for (size_t i = 0; i < now.blocks; ++i) {
      const size_t capacity = header_of(blocks[i]).capacity;
      if (capacity >= bytes && capacity <= best_capacity) best = i, best_capacity = capacity;
    }
    if (best == now.blocks) return ++now.misses, nullptr;
    count_used(best_capacity);
    return ++now.hits, remove(best);
  }

  bool keep(void* data) {
    const size_t capacity = header_of(data).capacity;
    std::lock_guard lock(mutex);
    used -= std::min(used, capacity);  // it was not counted if it came through a fork
    const size_t limit =
        std::min(now.limit, is_fitted ? std::max(most_used, kLeastFitted) : SIZE_MAX);
    if (capacity > limit) return false;
    shrink_to(limit - capacity);
    blocks[now.blocks++] = data;
    now.bytes += capacity;
    return true;
  }
};

// Never freed: arrays may be released during interpreter shutdown.
Cache* const cache = [] {
  // A child would have to copy each page of its parent's blocks that it wrote.
  const auto start_anew = [] {
    cache->shrink_to(0);
    cache->used = cache->most_used = 0;
    cache->mutex.unlock();
  };
  platform::at_fork([] { cache->mutex.lock(); }, [] { cache->mutex.unlock(); }, start_anew);
  return new Cache;
}();

std::atomic<const void*> latest_fresh{nullptr};

void* allocate_new(size_t bytes, bool zeroed) {
  // Zeroed blocks are never taken from the cache, so a loop of them would only fill it.
  const bool is_cacheable = bytes >= kLarge && !zeroed && bytes <= statistics().limit;
  // What leaves the cache must reach the system, and malloc keeps freed blocks that lie below a
  // live one. A malloc that fails may also reserve 64 MiB of address space for a new arena.
  const bool is_mapped = is_cacheable || bytes >= kHuge;
  // The slack is never touched. NumPy's large arrays start 16 bytes into a page, and a copy to a
  // little further into another page is slow: its loads seem to depend on its stores.
  const size_t alignment = bytes >= kHuge ? kHugePage : is_mapped ? kPage : kAlignment;
  const size_t total = bytes + alignment + sizeof(Header);
  if (total < bytes) return nullptr;
  void* allocation = is_mapped ? platform::map_pages(total)
                     : zeroed  ? std::calloc(total, 1)
                               : std::malloc(total);
  if (!allocation) return nullptr;
  const uintptr_t first = reinterpret_cast<uintptr_t>(allocation) + sizeof(Header);
  void* data = reinterpret_cast<void*>((first + alignment - 1) & ~(alignment - 1));
  header_of(data) = {allocation, is_mapped ? total : 0, bytes, is_cacheable};
  if (bytes >= 2 * kHugePage) platform::advise_huge_pages(data, bytes);
  if (is_cacheable) {
    std::lock_guard lock(cache->mutex);
    cache->count_used(bytes);
  }
  return data;
}

void* allocate_or_make_room(size_t bytes, bool zeroed) {
  if (void* data = allocate_new(bytes, zeroed)) return data;
  empty_cache();
  return allocate_new(bytes, zeroed);
}

}  // namespace

void* allocate(size_t bytes) {
  if (bytes < kLarge) return allocate_or_make_room(bytes, false);
  void* cached = cache->take(bytes);
  void* data = cached ? cached : allocate_or_make_room(bytes, false);
  latest_fresh.store(cached ? nullptr : data, std::memory_order_relaxed);
  return data;
}

void* allocate_zeroed(size_t bytes) { return allocate_or_make_room(bytes, true); }

void* reallocate(void* data, size_t bytes) {
  void* moved = allocate(bytes);
  if (moved && data) {
    std::memcpy(moved, data, std::min(bytes, header_of(data).capacity));
    release(data);
  }
  return moved;
}

void release(void* data) {
  if (data && (!header_of(data).is_cacheable || !cache->keep(data))) give_back(data);
}

bool is_fresh(const void* data) { return latest_fresh.load(std::memory_order_relaxed) == data; }

bool take_if_fresh(const void* data) {
  return latest_fresh.compare_exchange_strong(data, nullptr, std::memory_order_relaxed);
}

void set_cache_limit(size_t bytes) {
  std::lock_guard lock(cache->mutex);
  cache->now.limit = bytes;
  cache->shrink_to(bytes);
}

void fit_cache_to_use() {
  std::lock_guard lock(cache->mutex);
  cache->is_fitted = true;
}

void empty_cache() {
  std::lock_guard lock(cache->mutex);
  cache->shrink_to(0);
  platform::trim_heap();  // for the results that were never the cache's: zeros, and small ones
}

Statistics statistics() {
  std::lock_guard lock(cache->mutex);
  return cache->now;
}

}  // namespace tilefill::buffers
