#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

#include <algorithm>
#include <vector>

#include "core/compiler.h"
#include "core/platform.h"

namespace tilefill::platform {

// A container's limits are those of the job that the process is in. All zero if it is in none.
template <class Limits>
static Limits job_limits(JOBOBJECTINFOCLASS kind) {
  Limits limits;
  const bool is_known = QueryInformationJobObject(nullptr, kind, &limits, sizeof limits, nullptr);
  return is_known ? limits : Limits{};
}

int usable_cores() {
  const int all = int(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
  int cores = all;
  // The mask is of one group of up to 64 cores, and is 0 if the process has threads in several.
  DWORD_PTR allowed, existing;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &existing) && allowed)
    cores = count_ones(allowed);
  const auto quota =
      job_limits<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation);
  if (quota.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP &&
      !(quota.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED))
    cores = std::min(cores, all * int(quota.CpuRate) / 10000);
  return std::max(cores, 1);
}

size_t memory_limit() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  size_t limit = status.ullTotalPhys;
  const auto job =
      job_limits<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  const DWORD flags = job.BasicLimitInformation.LimitFlags;
  if (flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) limit = std::min(limit, job.ProcessMemoryLimit);
  if (flags & JOB_OBJECT_LIMIT_JOB_MEMORY) limit = std::min(limit, job.JobMemoryLimit);
  return limit;
}

size_t last_level_cache_bytes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);  // fails, and says how much room it needs
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 0;
  DWORD largest = 0;
  for (const auto& part : parts)
    if (part.Relationship == RelationCache) largest = std::max(largest, part.Cache.Size);
  return largest;
}

const bool kMayUseAvx512 = true;

void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}
void unmap_pages(void* address, size_t) { VirtualFree(address, 0, MEM_RELEASE); }

void trim_heap() { _heapmin(); }

// Large pages need a privilege that users do not have, and must be asked for when memory is mapped.
void advise_huge_pages(void*, size_t) {}

static thread_local void* own_pointer;
void* thread_pointer() { return own_pointer; }
void set_thread_pointer(void* pointer) { own_pointer = pointer; }

// Windows has no fork.
void at_fork(void (*)(), void (*)(), void (*)()) {}

}  // namespace tilefill::platform
