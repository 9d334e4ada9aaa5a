// What Linux and macOS share.
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>

#include "core/platform.h"

namespace tilefill::platform {

void* map_pages(size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return address == MAP_FAILED ? nullptr : address;
}
void unmap_pages(void* address, size_t bytes) { munmap(address, bytes); }

static const pthread_key_t pointer_key = [] {
  pthread_key_t key;
  if (pthread_key_create(&key, nullptr)) std::abort();  // the process has used up hundreds
  return key;
}();
void* thread_pointer() { return pthread_getspecific(pointer_key); }
void set_thread_pointer(void* pointer) { pthread_setspecific(pointer_key, pointer); }

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace tilefill::platform
