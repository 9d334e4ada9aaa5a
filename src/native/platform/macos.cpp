#include <malloc/malloc.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <cstdint>

#include "core/platform.h"

namespace tilefill::platform {

// 0 if this machine has no such number. Some have 32 bits, and those fill the lower half.
static size_t number_named(const char* name) {
  uint64_t number = 0;
  size_t bytes = sizeof number;
  return sysctlbyname(name, &number, &bytes, nullptr, 0) ? 0 : number;
}

// A process has no affinity here, and no quota of cores or of memory.
int usable_cores() { return std::max(1, int(number_named("hw.activecpu"))); }
size_t memory_limit() { return number_named("hw.memsize"); }

// Apple's processors report no third level. Level 0 of performance is that of their fastest cores.
size_t last_level_cache_bytes() {
  return std::max({number_named("hw.l3cachesize"), number_named("hw.l2cachesize"),
                   number_named("hw.perflevel0.l2cachesize")});
}

// macOS saves those registers only for a thread that has used them, and before version 12.2 a
// signal could clear the masks among them.
const bool kMayUseAvx512 = false;

void trim_heap() { malloc_zone_pressure_relief(nullptr, 0); }

// madvise has no such advice here.
void advise_huge_pages(void*, size_t) {}

}  // namespace tilefill::platform
