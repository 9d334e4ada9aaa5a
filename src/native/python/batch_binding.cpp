// A Batch as Python sees it: it never changes, and looks like one array whose first axis counts the
// items.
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
  std::vector<Size> values;
  values.reserve(items.count * count);
  for (Size item = 0; item < items.count; ++item) {
    for (Size i = first; i < first + count; ++i)
      values.push_back(items.table[item * items.width() + i]);
  }
  return table_of(values, items.count, count);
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

nb::object or_none(Batch batch) { return batch ? nb::cast(std::move(batch)) : nb::none(); }

Batch of_blocks(nb::handle vector, nb::handle given) {
  const Memory shapes(converted(given, NPY_INT64));
  if (shapes.shape.count() != 2) throw nb::value_error("expected a row for each item");
  return Batch::of_blocks(vector, reinterpret_cast<Size*>(shapes.address), shapes.shape[0],
                          shapes.shape[1]);
}

nb::tuple runs_of(nb::handle padded, nb::handle mask) {
  nb::object offsets = nb::none();
  const nb::object runs = or_none(Batch::of_runs(Memory(padded), mask, offsets));
  return nb::make_tuple(runs, offsets);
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
                    return or_none(Batch::of_arrays(arrays, opener));
                  })
      .def_static("of_tensors",
                  [](const nb::tuple& tensors, bool on_host) {
                    return or_none(Batch::of_tensors(tensors, on_host));
                  })
      .def_static("of_buffers",
                  [](const nb::tuple& buffers, Given dtype) {
                    return or_none(Batch::of_buffers(buffers, dtype));
                  })
      .def_static("of_views", Batch::of_views)
      .def_static("of_blocks", of_blocks)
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
      .def("slices", &Batch::slices)
      .def("marks",
           [](Self self, Given one, Given axes) { return self.marks(Memory(one), sizes(axes)); })
      .def("part", &Batch::part)
      .def("emptied", &Batch::emptied)
      .def("aligned",
           [](Batch copy, Given slot, Given padding, Given cuts) {
             Alignment alignment;
             for (Size axis = 0; axis < copy.items.rank; ++axis) {
               alignment.padding.set(axis, Argument(padding)[axis].integer());
               alignment.cuts.set(axis, Argument(cuts)[axis].integer());
             }
             return copy.align(sizes(slot), alignment), copy;
           })
      .def("placed", [](Batch copy, Given starts) { return copy.place(starts), copy; })
      .def("shortened", [](Batch copy, Given lengths) { return copy.shorten(lengths), copy; })
      .def("cut", [](Batch copy, Given slot,
                     bool extends) { return copy.cut(sizes(slot), extends), copy; })
      .def("flattened",
           [](Self self, Given order, Size count) { return self.flattened(sizes(order), count); })
      .def("packed", [](Batch copy) { return copy.pack(), copy; })
      .def("packed_length", &Batch::packed_length)
      .def("is_uneven", &Batch::is_uneven)
      .def("surely_fit", fit);
}

}  // namespace tilefill
