#define TILEFILL_IMPORTS_NUMPY
#include "python/bindings.h"

#define TILEFILL_BIND(file)                    \
  void bind_##file(nanobind::module_& module); \
  bind_##file(module)

namespace tilefill {

static void bind_all(nb::module_& module) {
  TILEFILL_BIND(interpreter);
  TILEFILL_BIND(shared);
  TILEFILL_BIND(machine);
  TILEFILL_BIND(arrays);
  TILEFILL_BIND(memory);
  TILEFILL_BIND(tensors);
  TILEFILL_BIND(counts);
  TILEFILL_BIND(batch);
  TILEFILL_BIND(lists);
  TILEFILL_BIND(nesting);
  TILEFILL_BIND(jobs);
  TILEFILL_BIND(readers);
  TILEFILL_BIND(drafts);
  TILEFILL_BIND(samples);
  TILEFILL_BIND(explain);
}

}  // namespace tilefill

NB_MODULE(_tilefill_native, module) {
  if (_import_array() < 0) throw nanobind::python_error();
  // Cached objects may outlive the interpreter's last collection, which is no leak.
  nanobind::set_leak_warnings(false);
  tilefill::bind_all(module);
}
