#define TILEFILL_IMPORTS_NUMPY
#include "python/bindings.h"

NB_MODULE(_tilefill_native, module) {
  if (_import_array() < 0) throw nanobind::python_error();
  // Cached programs may outlive the interpreter's last collection, which is no leak.
  nanobind::set_leak_warnings(false);
  tilefill::bind_arrays(module);
  tilefill::bind_anchors(module);
  tilefill::bind_tensors(module);
  tilefill::bind_items(module);
  tilefill::bind_lists(module);
  tilefill::bind_nesting(module);
  tilefill::bind_programs(module);
  tilefill::bind_cache_key(module);
  tilefill::bind_rules(module);
  tilefill::bind_fast_path(module);
  tilefill::bind_shortcuts(module);
  tilefill::bind_configured(module);
  tilefill::bind_bound(module);
}
