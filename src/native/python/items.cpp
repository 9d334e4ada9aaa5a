// The table of a padded batch's items, read from arrays, buffers or tensors.
#include <cstring>

#include "python/bindings.h"

namespace tilefill {
namespace {

OwnedItems start_table(nb::handle owner, nb::handle dtype, Size count, Size rank) {
  OwnedItems owned{
      nb::borrow(owner), nb::borrow(dtype), {count, rank, PyDataType_ELSIZE(as_dtype(dtype)), {}}};
  owned.items.table.reserve(count * (1 + 2 * rank));
  return owned;
}

template <class Length>
void add_row(Items& items, const void* address, const Length* shape, const Length* strides) {
  items.table.push_back(reinterpret_cast<Size>(address));
  for (Size axis = 0; axis < items.rank; ++axis) items.table.push_back(shape[axis]);
  for (Size axis = 0; axis < items.rank; ++axis) items.table.push_back(strides[axis]);
}

// The readers return None when an item differs from the first, and the Python side finds out how.
nb::object read_arrays(const nb::tuple& arrays) {
  if (arrays.size() == 0) return nb::none();
  PyArrayObject* first = as_array(arrays[0]);
  PyArray_Descr* dtype = PyArray_DESCR(first);
  OwnedItems owned =
      start_table(arrays, reinterpret_cast<PyObject*>(dtype), arrays.size(), PyArray_NDIM(first));
  for (nb::handle item : arrays) {
    PyArrayObject* array = as_array(item);
    const bool same_dtype =
        PyArray_DESCR(array) == dtype || PyArray_EquivTypes(PyArray_DESCR(array), dtype);
    if (!same_dtype || PyArray_NDIM(array) != owned.items.rank) return nb::none();
    add_row(owned.items, PyArray_DATA(array), PyArray_DIMS(array), PyArray_STRIDES(array));
  }
  return nb::cast(std::move(owned));
}

// Holding a memoryview stops another thread from resizing an array.array under the kernels.
nb::object read_buffers(const nb::tuple& buffers, nb::handle dtype) {
  nb::list views;
  OwnedItems owned = start_table(views, dtype, buffers.size(), 1);
  const char* format = nullptr;
  for (nb::handle item : buffers) {
    const nb::object view = checked(PyMemoryView_FromObject(item.ptr()));
    views.append(view);
    const Py_buffer* buffer = PyMemoryView_GET_BUFFER(view.ptr());
    if (!format) format = buffer->format;
    if (buffer->ndim != 1 || buffer->itemsize != owned.items.itemsize ||
        std::strcmp(format, buffer->format)) {
      return nb::none();
    }
    add_row(owned.items, buffer->buf, buffer->shape, buffer->strides);
  }
  return nb::cast(std::move(owned));
}

nb::object read_tensors(const TensorReader& reader, const nb::tuple& tensors, nb::handle dtype,
                        bool on_host) {
  if (tensors.size() == 0) return nb::none();
  Layout layout;
  const Size itemsize = PyDataType_ELSIZE(as_dtype(dtype));
  const uint64_t kind = reader.read(tensors[0], itemsize, layout);
  OwnedItems owned = start_table(tensors, dtype, tensors.size(), layout.rank);
  owned.on_host = on_host;
  for (nb::handle tensor : tensors) {
    if (reader.read(tensor, itemsize, layout) != kind || layout.rank != owned.items.rank)
      return nb::none();
    add_row(owned.items, reinterpret_cast<void*>(layout.address), layout.shape, layout.strides);
  }
  return nb::cast(std::move(owned));
}

const Size* int64_data(PyArrayObject* array, int rank) {
  if (PyArray_NDIM(array) != rank || !PyArray_ISCARRAY_RO(array) || !PyArray_ISSIGNED(array) ||
      PyArray_ITEMSIZE(array) != 8) {
    throw nb::type_error("expected a contiguous int64 array");
  }
  return static_cast<const Size*>(PyArray_DATA(array));
}

// Slices of one vector: back to back, or all from its start.
OwnedItems read_slices(nb::handle vector, nb::handle lengths, bool back_to_back) {
  PyArrayObject* array = as_array(vector);
  if (PyArray_NDIM(array) != 1) throw nb::value_error("expected a vector");
  const Size* length = int64_data(as_array(lengths), 1);
  const Size stride = PyArray_STRIDE(array, 0);
  OwnedItems owned = start_table(vector, reinterpret_cast<PyObject*>(PyArray_DESCR(array)),
                                 PyArray_SIZE(as_array(lengths)), 1);
  for (Size item = 0, start = 0; item < owned.items.count; ++item, ++length) {
    if (*length < 0 || *length > PyArray_DIM(array, 0) - start)
      throw nb::value_error("a slice is out of range");
    add_row(owned.items, PyArray_BYTES(array) + start * stride, length, &stride);
    if (back_to_back) start += *length;
  }
  return owned;
}

OwnedItems read_device_table(nb::handle table, nb::handle dtype, nb::handle owner) {
  PyArrayObject* array = as_array(table);
  const Size* values = int64_data(array, 2);
  OwnedItems owned = start_table(owner, dtype, PyArray_DIM(array, 0), PyArray_DIM(array, 1) / 2);
  if (PyArray_DIM(array, 1) % 2 == 0)
    throw nb::value_error("expected an address, lengths and strides in each row");
  owned.items.table.assign(values, values + PyArray_SIZE(array));
  owned.on_host = false;
  return owned;
}

// The longest length on each axis; the first axis from which all items lie alike; their strides.
nb::tuple survey(const OwnedItems& owned) {
  const Items& items = owned.items;
  std::vector<Size> longest(items.rank), strides(items.rank);
  const Size* model = nullptr;
  Size alike_from = 0;
  for (Size item = 0; item < items.count; ++item) {
    const Size* lengths = items.row(item) + 1;
    const bool is_empty = std::count(lengths, lengths + items.rank, 0);
    if (!model && !is_empty) model = lengths;
    for (Size axis = 0, stride = items.rank; axis < items.rank; ++axis, ++stride) {
      longest[axis] = std::max(longest[axis], lengths[axis]);
      const bool strides_differ =
          !is_empty && lengths[axis] > 1 && lengths[stride] != model[stride];
      if (lengths[axis] != items.row(0)[1 + axis] || lengths[axis] == 0 || strides_differ) {
        alike_from = std::max(alike_from, axis + 1);
      }
    }
  }
  if (model) strides.assign(model + items.rank, model + 2 * items.rank);
  return nb::make_tuple(to_tuple(longest.data(), items.rank), alike_from,
                        to_tuple(strides.data(), items.rank));
}

nb::object table_of(const OwnedItems& owned) {
  const npy_intp shape[] = {owned.items.count, 1 + 2 * owned.items.rank};
  nb::object table = checked(PyArray_SimpleNew(2, shape, NPY_INT64));
  std::copy(owned.items.table.begin(), owned.items.table.end(),
            static_cast<Size*>(PyArray_DATA(as_array(table))));
  return table;
}

nb::object item_at(nb::pointer_and_handle<OwnedItems> self, Size index) {
  const Items& items = self.p->items;
  if (index < 0 || index >= items.count) throw nb::index_error("no such item");
  if (!self.p->on_host)
    throw nb::type_error("the items are on a device; read them through table()");
  // Each array of strings has its own allocator, so it cannot be viewed through another's dtype.
  const nb::handle owner = self.p->owner;
  if (nb::isinstance<nb::tuple>(owner) && PyArray_Check(owner[index].ptr())) return owner[index];
  const Size* row = items.row(index);
  Layout layout{*row, int(items.rank), {}, {}};
  std::copy_n(row + 1, items.rank, layout.shape);
  std::copy_n(row + 1 + items.rank, items.rank, layout.strides);
  return view_of(layout, as_dtype(self.p->dtype), self.h);
}

// Whether any item may have a byte from address `low` up to `high`.
bool touches(const OwnedItems& owned, Size low, Size high) {
  const Items& items = owned.items;
  for (Size item = 0; item < items.count; ++item) {
    const Size* row = items.row(item);
    Extent extent{*row, *row + items.itemsize};
    for (Size axis = 1; axis <= items.rank; ++axis)
      extent.add_axis(row[axis], row[items.rank + axis]);
    if (extent.low < high && low < extent.high) return true;
  }
  return false;
}

}  // namespace

void bind_items(nb::module_& module) {
  nb::class_<OwnedItems>(module, "Items")
      .def_static("from_arrays", read_arrays)
      .def_static("from_buffers", read_buffers)
      .def_static("from_tensors", read_tensors)
      .def_static("from_slices", read_slices)
      .def_static("from_device_table", read_device_table)
      .def_ro("dtype", &OwnedItems::dtype)
      .def("__len__", [](const OwnedItems& owned) { return owned.items.count; })
      .def("__getitem__", item_at)
      .def("survey", survey)
      .def("table", table_of)
      .def("touches", touches);

  nb::class_<OwnedCounts>(module, "Counts")
      .def("__init__",
           [](OwnedCounts* self, nb::handle values) {
             PyArrayObject* array = as_array(values);
             new (self)
                 OwnedCounts{nb::borrow(values), Counts(int64_data(array, 1), PyArray_SIZE(array))};
           })
      .def_ro("values", &OwnedCounts::owner)
      .def_prop_ro("total", [](const OwnedCounts& owned) { return owned.counts.total; });
}

}  // namespace tilefill
