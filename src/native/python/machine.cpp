// What the system says of the machine, for _run/system.py.
#include "core/platform.h"
#include "python/bindings.h"

namespace tilefill {

void bind_machine(nb::module_& module) {
  module.def("usable_cores", platform::usable_cores);
  module.def("memory_limit", platform::memory_limit);
  module.def("last_level_cache_bytes", platform::last_level_cache_bytes);
}

}  // namespace tilefill
