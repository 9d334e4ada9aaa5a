#include "python/counts.h"

#include "python/shared.h"

namespace tilefill {

static Counts summed(const Memory& vector) {
  const Size length = vector.shape.product();
  const Schedule schedule = schedule_for(length * sizeof(Size));  // which may run Python code
  vector.anchor.check();
  if (length > 1 && vector.strides != Sizes(1, sizeof(Size)))
    throw nb::value_error("expected a gapless vector of counts");
  return {reinterpret_cast<const Size*>(vector.address), length, schedule};
}

OwnedCounts::OwnedCounts(nb::handle values)
    : memory(converted(values, NPY_INT64)), counts(summed(memory)) {}

void bind_counts(nb::module_& module) {
  nb::class_<OwnedCounts>(module, "Counts")
      .def(nb::init<nb::handle>())
      .def_prop_ro("values", [](const OwnedCounts& owned) { return owned.memory.array; })
      .def_prop_ro("total", [](const OwnedCounts& owned) { return owned.counts.total; });
}

}  // namespace tilefill
