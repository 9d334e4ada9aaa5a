#include "core/platform.h"

#include <atomic>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>

#if defined(_WIN32)
#include <intrin.h>
#else
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#if defined(__linux__)
#include <dlfcn.h>
#include <sys/syscall.h>
#include <time.h>
#endif
#if defined(TILEFILL_X86_64)
#include <immintrin.h>
#endif

namespace tilefill::platform {

bool has_avx2() {
#if !defined(TILEFILL_X86_64)
  return false;
#elif defined(_MSC_VER)
  int features[4], extended[4];
  __cpuid(features, 1);
  __cpuidex(extended, 7, 0);
  const bool system_saves_vectors = (features[2] >> 27 & 1) && (_xgetbv(0) & 6) == 6;
  return system_saves_vectors && (extended[1] >> 5 & 1);
#else
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2");
#endif
}

void relax() {
#if defined(TILEFILL_X86_64)
  _mm_pause();
#elif defined(TILEFILL_ARM64) && !defined(_MSC_VER)
  __asm__ __volatile__("yield");
#endif
}

void advise_huge_pages([[maybe_unused]] void* address, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  const uintptr_t into_page = reinterpret_cast<uintptr_t>(address) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(address) - into_page, bytes + into_page, MADV_HUGEPAGE);
#endif
}

void at_fork([[maybe_unused]] void (*before)(), [[maybe_unused]] void (*in_parent)(),
             [[maybe_unused]] void (*in_child)()) {
#if !defined(_WIN32)
  pthread_atfork(before, in_parent, in_child);
#endif
}

#if defined(__linux__)
namespace {

struct OpenMp {
  std::atomic<bool> allowed{false};
  void (*parallel)(void (*)(void*), void*, unsigned threads, unsigned flags);
  int (*thread_number)();
  int (*team_size)();
  bool knows_a_member;
  clockid_t member_clock;
} openmp;

// libgomp waits for ever for the threads that a fork left behind.
bool was_forked() {
  constexpr unsigned long kForkedWithoutExec = 0x40;
  std::string line, field;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int skipped = 0; skipped < 6; ++skipped) fields >> field;
  unsigned long flags;
  return !(fields >> flags) || (flags & kForkedWithoutExec);
}

// A thread's clock advances between two readings only while it is on a core.
bool team_is_spinning() {
  timespec first, second;
  if (clock_gettime(openmp.member_clock, &first) || clock_gettime(openmp.member_clock, &second)) {
    return openmp.knows_a_member = false;
  }
  return first.tv_nsec != second.tv_nsec;
}

}  // namespace

void allow_openmp_team() {
  if (openmp.allowed) return;
  const auto find = [](auto& function, const char* name) {
    return function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
               dlsym(RTLD_DEFAULT, name));
  };
  at_fork(nullptr, nullptr, [] { openmp.allowed = false; });
  openmp.allowed = find(openmp.parallel, "GOMP_parallel") &&
                   find(openmp.thread_number, "omp_get_thread_num") &&
                   find(openmp.team_size, "omp_get_max_threads") && !was_forked();
}

bool run_on_spinning_team(void (*body)(void*, int), void* context) {
  // Any other thread would get a new team of its own.
  if (!openmp.allowed || syscall(SYS_gettid) != getpid() || openmp.team_size() < 2) return false;
  if (openmp.knows_a_member && !team_is_spinning()) return false;
  std::pair call{body, context};
  const auto member = [](void* pointer) {
    const int number = openmp.thread_number();
    if (number == 1)
      openmp.knows_a_member = !pthread_getcpuclockid(pthread_self(), &openmp.member_clock);
    const auto& [body, context] = *static_cast<decltype(call)*>(pointer);
    body(context, number);
  };
  openmp.parallel(member, &call, 0, 0);
  return true;
}
#else
void allow_openmp_team() {}
bool run_on_spinning_team(void (*)(void*, int), void*) { return false; }
#endif

}  // namespace tilefill::platform
