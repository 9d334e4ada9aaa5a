// A Batch as Python sees it: it never changes, and looks like one array whose first axis counts the
// items.
#include <nanobind/stl/optional.h>

#include "convert/ranges.h"
#include "python/batch.h"
#include "python/shared.h"

namespace tilefill {
namespace {

Sizes sizes(nb::handle given) { return Argument(given).integers(); }

nb::object after(Size first, const Sizes& others) {
  Sizes all(others.count() + 1, first);
  std::copy(others.begin(), others.end(), all.begin() + 1);
  return to_tuple(all);
}

// A copy of `count` columns of the table.
nb::object columns(const Items& items, Size first, Size count) {
  Sizes shape(2, count);
  shape[0] = items.count;
  nb::object result = new_array(shape, dtype_numbered(NPY_INT64));
  auto* next = static_cast<Size*>(PyArray_DATA(as_array(result)));
  for (Size item = 0; item < items.count; ++item)
    next = std::copy_n(items.table.data() + item * items.width() + first, count, next);
  return result;
}

// Whether every element is below 2^bits, and not below 0 or, if `is_signed`, -2^bits.
bool fit(const Batch& batch, nb::handle type_name, int bits, bool is_signed) {
  const std::optional<Type> type = type_named(type_name);
  if (!batch.on_host || bits < 1 || bits > 64 - is_signed || !type ||
      kSizeOf[int(*type)] != batch.items.itemsize) {
    throw nb::value_error("expected the type of host items, and a range of integers");
  }
  batch.check_in_place();
  const Kernels* kernels = shared()->tuning.kernels;
  return surely_fit(batch.items, *type, {bits, is_signed}, *kernels->converters);
}

nb::tuple runs_of(nb::handle mask) {
  const Runs runs = Runs::of(mask).value();
  const auto as_vector = [](const std::vector<Size>& values) {
    nb::object array = new_array(Sizes(1, values.size()), dtype_numbered(NPY_INT64));
    std::copy(values.begin(), values.end(), static_cast<Size*>(PyArray_DATA(as_array(array))));
    return array;
  };
  return nb::make_tuple(as_vector(runs.starts), as_vector(runs.ends), runs.offsets);
}

}  // namespace

void bind_batch(nb::module_& module) {
  using Given = nb::handle;
  using Self = const Batch&;
  module.def("runs_of", runs_of);
  nb::class_<Batch>(module, "Batch")
      .def_static("of_arrays",
                  [](const nb::tuple& arrays) {
                    Opener opener;
                    return Batch::of_arrays(arrays, opener);
                  })
      .def_static("of_tensors", Batch::of_tensors)
      .def_static("of_buffers", Batch::of_buffers)
      .def_static("of_views", Batch::of_views)
      .def_static("of_blocks", Batch::of_blocks)
      .def_static("of_rows", [](Given stacked) { return Batch::of_rows(Memory(stacked)); })
      .def_prop_ro("items", [](Given self) { return self; })  // as registered kernels know it
      .def_prop_ro("dtype", [](Self self) { return self.elements.dtype; })
      .def_prop_ro("shape", [](Self self) { return after(self.items.count, self.longest); })
      .def_prop_ro("strides", [](Self self) { return after(0, self.strides); })
      .def_ro("ragged_axes", &Batch::ragged_axes)
      .def_ro("on_host", &Batch::on_host)
      .def("__len__", [](Self self) { return self.items.count; })
      .def("__getitem__", &Batch::item)
      .def("table", [](Self self) { return columns(self.items, 0, 1 + 2 * self.items.rank); })
      .def("lengths", [](Self self) { return columns(self.items, 1, self.items.rank); })
      .def("starts",
           [](Self self) { return columns(self.items, 1 + 2 * self.items.rank, self.items.rank); })
      .def("slices", nb::overload_cast<Given, Given>(&Batch::slices, nb::const_))
      .def("marks", [](Self self, Given one, Given axes) { return self.marks(one, sizes(axes)); })
      .def("part", &Batch::part)
      .def("emptied", &Batch::emptied)
      .def("aligned",
           [](Batch copy, Given slot, Given padding, Given cuts) {
             return copy.align(sizes(slot), sizes(padding), sizes(cuts)), copy;
           })
      .def("placed", [](Batch copy, Given starts) { return copy.place(starts), copy; })
      .def("shortened", [](Batch copy, Given lengths) { return copy.shorten(lengths), copy; })
      .def("cut", [](Batch copy, Given slot) { return copy.cut(sizes(slot)), copy; })
      .def("packed", [](Batch copy) { return copy.pack(), copy; })
      .def("packed_length", &Batch::packed_length)
      .def("is_uneven", &Batch::is_uneven)
      .def("surely_fit", fit);
}

}  // namespace tilefill
