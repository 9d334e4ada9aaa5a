#include "core/scratch.h"

#include <memory>

#include "core/platform.h"

namespace tilefill {

Scratch& thread_scratch() {
  if (void* known = platform::thread_pointer()) return *static_cast<Scratch*>(known);
  thread_local const std::unique_ptr<Scratch> allocated(new Scratch);
  use_as_thread_scratch(*allocated);
  return *allocated;
}

void use_as_thread_scratch(Scratch& scratch) { platform::set_thread_pointer(&scratch); }

}  // namespace tilefill
