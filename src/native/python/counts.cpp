#include "python/counts.h"

#include "python/shared.h"

namespace tilefill {

OwnedCounts OwnedCounts::of(nb::handle given) {
  const nb::object values = converted(given, NPY_INT64);
  const Schedule schedule = schedule_for(PyArray_NBYTES(as_array(values)));
  Memory memory(values);
  memory.anchor.check();
  if (memory.strides != Sizes(1, sizeof(Size)) && memory.shape.product() > 1)
    throw nb::value_error("expected a gapless vector of counts");
  Counts counts(reinterpret_cast<const Size*>(memory.address), memory.shape.product(), schedule);
  return {std::move(memory), std::move(counts)};
}

void bind_counts(nb::module_& module) {
  nb::class_<OwnedCounts>(module, "Counts")
      .def(nb::new_(&OwnedCounts::of))
      .def_prop_ro("values", [](const OwnedCounts& owned) { return owned.memory.array; })
      .def_prop_ro("total", [](const OwnedCounts& owned) { return owned.counts.total; });
}

}  // namespace tilefill
