#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "core/platform.h"

namespace tilefill::platform {

int usable_cores() {
  cpu_set_t allowed[8];  // the call fails without room for every core, and a kernel has up to 8192
  if (sched_getaffinity(0, sizeof allowed, allowed)) return int(sysconf(_SC_NPROCESSORS_ONLN));
  return CPU_COUNT_S(sizeof allowed, allowed);
}

size_t memory_limit() { return size_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

// From the kernel, since sysconf does not know the caches of every processor.
size_t last_level_cache_bytes() {
  size_t largest = 0;
  for (int index = 0; index < 5; ++index) {
    char path[64];
    std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
    if (std::FILE* file = std::fopen(path, "re")) {
      size_t kibibytes;
      if (std::fscanf(file, "%zuK", &kibibytes) == 1) largest = std::max(largest, kibibytes << 10);
      std::fclose(file);
    }
  }
  return largest;
}

const bool kMayUseAvx512 = true;

void trim_heap() {
#if defined(__GLIBC__)  // musl has no such call
  malloc_trim(0);
#endif
}

void advise_huge_pages(void* address, size_t bytes) {
  const uintptr_t into_page = reinterpret_cast<uintptr_t>(address) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(address) - into_page, bytes + into_page, MADV_HUGEPAGE);
}

}  // namespace tilefill::platform
