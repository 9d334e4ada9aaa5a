#include "core/platform.h"

#include <cstdint>
#include <cstdlib>

#if defined(_WIN32)
#include <intrin.h>
#else
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#if defined(__GLIBC__)
#include <malloc.h>
#endif
#if defined(TILEFILL_X86_64)
#include <immintrin.h>
#endif
#if defined(TILEFILL_X86_64) && !defined(_MSC_VER)
#include <cpuid.h>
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

bool has_avx512() {
#if defined(TILEFILL_X86_64) && !defined(_MSC_VER)
  return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vbmi");
#else
  return false;
#endif
}

// The family of an AMD processor, or 0 for another maker's.
static unsigned amd_family() {
#if defined(TILEFILL_X86_64) && !defined(_MSC_VER)
  unsigned signature, unused;
  __builtin_cpu_init();
  if (__builtin_cpu_is("amd") && __get_cpuid(1, &signature, &unused, &unused, &unused))
    return (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
#endif
  return 0;
}

static const bool kIsAmd = amd_family() != 0, kIsZen5OrLater = amd_family() >= 0x1a;
const bool kHasFastMemcpy = !kIsAmd || kIsZen5OrLater;
const bool kHasFastWideShuffles = kIsZen5OrLater;
const bool kFollowsBackwardRows = kIsZen5OrLater;
const std::ptrdiff_t kPrefetchBytes = kIsAmd && has_avx512() ? 0 : 2048;

void relax() {
#if defined(TILEFILL_X86_64)
  _mm_pause();
#elif defined(TILEFILL_ARM64) && !defined(_MSC_VER)
  __asm__ __volatile__("yield");
#endif
}

#if defined(_WIN32)
void* map_pages(size_t bytes) { return std::calloc(bytes, 1); }
void unmap_pages(void* address, size_t) { std::free(address); }
#else
void* map_pages(size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return address == MAP_FAILED ? nullptr : address;
}
void unmap_pages(void* address, size_t bytes) { munmap(address, bytes); }
#endif

#if defined(_WIN32)
static thread_local void* own_pointer;
void* thread_pointer() { return own_pointer; }
void set_thread_pointer(void* pointer) { own_pointer = pointer; }
#else
static const pthread_key_t pointer_key = [] {
  pthread_key_t key;
  if (pthread_key_create(&key, nullptr)) std::abort();  // the process has used up a thousand
  return key;
}();
void* thread_pointer() { return pthread_getspecific(pointer_key); }
void set_thread_pointer(void* pointer) { pthread_setspecific(pointer_key, pointer); }
#endif

void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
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

}  // namespace tilefill::platform
