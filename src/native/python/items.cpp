// The table of a batch's items, read from arrays, buffers or tensors.
#include "python/items.h"

#include <cstring>

#include "convert/ranges.h"

namespace tilefill {
namespace {

constexpr Size kFurthest = Size(1) << 62;  // for a start, so that adding an index cannot overflow

OwnedItems start_table(nb::handle owner, nb::handle dtype, Size count, Size rank) {
  OwnedItems owned{nb::borrow(owner),
                   nb::borrow(dtype),
                   {count, rank, PyDataType_ELSIZE(as_dtype(dtype)), {}},
                   std::make_shared<std::vector<ItemAnchor>>()};
  owned.items.table.reserve(count * owned.items.width());
  return owned;
}

void add_anchor(OwnedItems& owned, Anchor anchor, Size item = -1) {
  if (anchor) owned.anchors->push_back({std::move(anchor), item});
}

template <class Length>
void add_row(Items& items, const void* address, const Length* shape, const Length* strides) {
  items.table.push_back(reinterpret_cast<Size>(address));
  for (Size axis = 0; axis < items.rank; ++axis) items.table.push_back(shape[axis]);
  for (Size axis = 0; axis < items.rank; ++axis) items.table.push_back(strides[axis]);
  for (Size axis = 0; axis < items.rank; ++axis) items.table.push_back(0);  // the starts
}

// The readers return None when an item differs from the first, and the Python side finds out how.
nb::object read_arrays(const nb::tuple& arrays) {
  if (arrays.size() == 0) return nb::none();
  PyArrayObject* first = as_array(arrays[0]);
  PyArray_Descr* dtype = PyArray_DESCR(first);
  OwnedItems owned =
      start_table(arrays, reinterpret_cast<PyObject*>(dtype), arrays.size(), PyArray_NDIM(first));
  owned.anchors->reserve(arrays.size());
  for (nb::handle item : arrays) {
    PyArrayObject* array = as_array(item);
    const bool same_dtype =
        PyArray_DESCR(array) == dtype || PyArray_EquivTypes(PyArray_DESCR(array), dtype);
    if (!same_dtype || PyArray_NDIM(array) != owned.items.rank) return nb::none();
    add_row(owned.items, PyArray_DATA(array), PyArray_DIMS(array), PyArray_STRIDES(array));
    add_anchor(owned, Anchor(item));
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
  const uint64_t kind = reader.describe(tensors[0], itemsize, layout);
  OwnedItems owned = start_table(tensors, dtype, tensors.size(), layout.rank);
  owned.on_host = on_host;
  owned.anchors->reserve(tensors.size());
  for (Size item = 0; item < owned.items.count; ++item) {
    const nb::handle tensor = PyTuple_GET_ITEM(tensors.ptr(), item);
    if (reader.describe(tensor, itemsize, layout) != kind || layout.rank != owned.items.rank)
      return nb::none();
    add_row(owned.items, reinterpret_cast<void*>(layout.address), layout.shape, layout.strides);
    add_anchor(owned, reader.anchor(tensor, itemsize, layout), item);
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

// Gapless arrays that lie back to back in one vector. `shapes` has a row for each.
OwnedItems read_blocks(nb::handle vector, nb::handle shapes) {
  PyArrayObject *array = as_array(vector), *rows = as_array(shapes);
  const Size* shape = int64_data(rows, 2);
  const Size rank = PyArray_DIM(rows, 1);
  if (PyArray_NDIM(array) != 1 || !PyArray_IS_C_CONTIGUOUS(array) || rank > NPY_MAXDIMS)
    throw nb::value_error("expected a gapless vector");
  OwnedItems owned = start_table(vector, reinterpret_cast<PyObject*>(PyArray_DESCR(array)),
                                 PyArray_DIM(rows, 0), rank);
  Size strides[NPY_MAXDIMS], used = 0;
  for (Size item = 0; item < owned.items.count; ++item, shape += rank) {
    Size bytes = owned.items.itemsize;
    for (Size axis = rank; axis-- > 0;) {
      strides[axis] = bytes;
      if (shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes)) bytes = INT64_MAX;
    }
    if (bytes > PyArray_NBYTES(array) - used) throw nb::value_error("a block is out of range");
    add_row(owned.items, PyArray_BYTES(array) + used, shape, strides);
    used += bytes;
  }
  return owned;
}

// `owner` must keep alive all the memory that the rows describe. It is another table, or a list of
// things, which may be what anchors are made from.
OwnedItems read_table(nb::handle table, nb::handle dtype, nb::handle owner, bool on_host) {
  PyArrayObject* array = as_array(table);
  const Size* values = int64_data(array, 2);
  OwnedItems owned = start_table(owner, dtype, PyArray_DIM(array, 0), PyArray_DIM(array, 1) / 2);
  if (PyArray_DIM(array, 1) % 2 == 0)
    throw nb::value_error("expected an address, lengths and strides in each row");
  for (Size item = 0; item < owned.items.count; ++item, values += PyArray_DIM(array, 1)) {
    const Size* lengths = values + 1;
    add_row(owned.items, reinterpret_cast<void*>(*values), lengths, lengths + owned.items.rank);
  }
  if (nb::isinstance<OwnedItems>(owner)) {
    owned.anchors = nb::cast<const OwnedItems&>(owner).anchors;
  } else {
    for (nb::handle each : nb::cast<nb::list>(owner)) add_anchor(owned, Anchor(each));
  }
  owned.on_host = on_host;
  return owned;
}

// The same items with other starts, given as an int64 array with a row for each item.
OwnedItems placed(const OwnedItems& owned, nb::handle starts) {
  PyArrayObject* array = as_array(starts);
  const Size* start = int64_data(array, 2);
  OwnedItems result = owned;
  Items& items = result.items;
  if (PyArray_DIM(array, 0) != items.count || PyArray_DIM(array, 1) != items.rank)
    throw nb::value_error("expected a start for each axis of each item");
  for (Size item = 0; item < items.count; ++item) {
    Size* row = items.starts(item);
    for (Size axis = 0; axis < items.rank; ++axis)
      row[axis] = std::clamp(*start++, -kFurthest, kFurthest);
  }
  return result;
}

// The same items, in slots of the given sizes. On each axis, `padding` halves of what an item lacks
// come before it, and `cuts` halves of what it has too much are cut from its beginning.
OwnedItems aligned(const OwnedItems& owned, const nb::tuple& slot, const nb::tuple& padding,
                   const nb::tuple& cuts) {
  OwnedItems result = owned;
  Items& items = result.items;
  for (Size axis = 0; axis < items.rank; ++axis) {
    const Size size = std::clamp<Size>(nb::cast<Size>(slot[axis]), 0, kFurthest);
    const Size halves[] = {nb::cast<Size>(padding[axis]), nb::cast<Size>(cuts[axis])};
    for (Size item = 0; item < items.count; ++item) {
      const Size excess = items.lengths(item)[axis] - size, share = halves[excess > 0];
      items.starts(item)[axis] = share == 0 ? 0 : share == 1 ? excess / 2 : excess;
    }
  }
  return result;
}

// Of each item, just the part that lies in its slot. No start is then above zero.
OwnedItems cut(const OwnedItems& owned, const nb::tuple& slot) {
  OwnedItems result = owned;
  Items& items = result.items;
  for (Size axis = 0; axis < items.rank; ++axis) {
    const Size size = std::clamp<Size>(nb::cast<Size>(slot[axis]), 0, kFurthest);
    for (Size item = 0; item < items.count; ++item) {
      Size* const row = items.table.data() + item * items.width();
      Size &address = row[0], &length = row[1 + axis], &start = items.starts(item)[axis];
      const Size first = std::clamp<Size>(-start, 0, size);
      length = std::clamp(length - start, first, size) - first;
      if (length && address) address += (first + start) * items.strides(item)[axis];
      start = -first;
    }
  }
  return result;
}

// The same items, one after another along their first axis.
OwnedItems packed(const OwnedItems& owned) {
  OwnedItems result = owned;
  Items& items = result.items;
  if (items.rank == 0) throw nb::value_error("no such axis");
  for (Size item = 0, end = 0; item < items.count; ++item) {
    items.starts(item)[0] = -end;
    if (items.lengths(item)[0] > kFurthest - end)
      throw std::overflow_error("the items are too long together; pack fewer at a time");
    end += items.lengths(item)[0];
  }
  return result;
}

Size packed_length(const OwnedItems& owned) {
  const Items& items = owned.items;
  return items.count && items.rank ? items.packed_end(items.count - 1) : 0;
}

// For packed items: their parts from each of `starts` up to each of `ends`, as new items. A caller
// may have changed those since they were checked, so they are copied and checked again.
OwnedItems slices(nb::pointer_and_handle<OwnedItems> self, nb::handle starts, nb::handle ends) {
  const auto copy_of = [](nb::handle given) {
    constexpr int kFlags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST | NPY_ARRAY_ENSURECOPY;
    PyObject* copy;  // a long one gives up the GIL
    park_if_python_exits([&] { copy = PyArray_FROM_OTF(given.ptr(), NPY_INT64, kFlags); });
    return checked(copy);
  };
  const nb::object copies[] = {copy_of(starts), copy_of(ends)};
  const Size* bounds[] = {int64_data(as_array(copies[0]), 1), int64_data(as_array(copies[1]), 1)};
  const Items& chunks = self.p->items;
  const Size count = PyArray_SIZE(as_array(copies[0]));
  if ((count && !chunks.count) || chunks.rank == 0 || PyArray_SIZE(as_array(copies[1])) != count)
    throw nb::value_error("expected items with axes, and an end for each start");
  std::vector<Size> found(count);
  chunks.find_packed(bounds[0], found.data(), count);
  OwnedItems owned = start_table(self.h, self.p->dtype, count, chunks.rank);
  owned.on_host = self.p->on_host;
  owned.anchors = self.p->anchors;
  std::vector<Size>& table = owned.items.table;
  const Size width = chunks.width();
  table.resize(count * width);
  for (Size i = 0; i < count; ++i) {
    const Size start = bounds[0][i], end = bounds[1][i], chunk = found[i];
    if (start < -chunks.starts(chunk)[0] || end < start || end > chunks.packed_end(chunk)) {
      PyErr_Format(PyExc_ValueError,
                   "row %lld now goes from %lld to %lld, which is not within the values; "
                   "make a new Ragged after changing its offsets or values",
                   (long long)i, (long long)start, (long long)end);
      throw nb::python_error();
    }
    Size* row = table.data() + i * width;
    const Size address = chunks.address(chunk), skipped = start + chunks.starts(chunk)[0];
    for (Size column = 2; column <= 2 * chunks.rank; ++column)
      row[column] = chunks.table[chunk * width + column];
    row[0] = address && end > start ? address + skipped * chunks.strides(chunk)[0] : address;
    row[1] = end - start;
    if (owned.on_host) __builtin_prefetch(reinterpret_cast<const void*>(row[0]));
  }
  return owned;
}

// Whether items differ in length on an axis, or one does not start at 0.
bool is_uneven(const OwnedItems& owned, Size axis) {
  const Items& items = owned.items;
  if (axis < 0 || axis >= items.rank) throw nb::value_error("no such axis");
  for (Size item = 0; item < items.count; ++item) {
    if (items.lengths(item)[axis] != items.lengths(0)[axis] || items.starts(item)[axis])
      return true;
  }
  return false;
}

// Items that lie where these do on `axes`, and have the array `one` for every element.
OwnedItems marks(const OwnedItems& owned, nb::handle one, const nb::tuple& axes) {
  PyArrayObject* array = as_array(one);
  if (PyArray_SIZE(array) != 1) throw nb::value_error("expected one element");
  const Items& items = owned.items;
  const Size rank = axes.size();
  OwnedItems result =
      start_table(one, reinterpret_cast<PyObject*>(PyArray_DESCR(array)), items.count, rank);
  std::vector<Size>& table = result.items.table;
  const Size width = result.items.width();
  table.resize(items.count * width);
  for (Size item = 0; item < items.count; ++item)
    table[item * width] = reinterpret_cast<Size>(PyArray_DATA(array));
  for (Size i = 0; i < rank; ++i) {
    const Size axis = nb::cast<Size>(axes[i]);
    if (axis < 0 || axis >= items.rank) throw nb::value_error("no such axis");
    for (Size item = 0; item < items.count; ++item) {
      table[item * width + 1 + i] = items.lengths(item)[axis];
      table[item * width + 1 + 2 * rank + i] = items.starts(item)[axis];
    }
  }
  return result;
}

// Returns the longest length on each axis, the number of leading axes that must be read from the
// table, and the strides of the other axes. Those have the same length and stride in every item,
// and start at 0.
nb::tuple survey(const OwnedItems& owned) {
  const Items& items = owned.items;
  std::vector<Size> longest(items.rank), strides(items.rank);
  const Size* model = nullptr;  // the strides of the first item that has elements
  Size ragged_axes = 0;
  for (Size item = 0; item < items.count; ++item) {
    const Size* lengths = items.lengths(item);
    const bool is_empty = std::count(lengths, lengths + items.rank, 0);
    if (!model && !is_empty) model = items.strides(item);
    for (Size axis = 0; axis < items.rank; ++axis) {
      const Size length = lengths[axis];
      longest[axis] = std::max(longest[axis], length);
      const bool strides_differ =
          !is_empty && length > 1 && items.strides(item)[axis] != model[axis];
      if (length != items.lengths(0)[axis] || length == 0 || strides_differ ||
          items.starts(item)[axis]) {
        ragged_axes = std::max(ragged_axes, axis + 1);
      }
    }
  }
  if (model) strides.assign(model, model + items.rank);
  return nb::make_tuple(to_tuple(longest.data(), items.rank), ragged_axes,
                        to_tuple(strides.data(), items.rank));
}

// A copy of `count` columns of the table.
nb::object columns(const OwnedItems& owned, Size first, Size count) {
  const Items& items = owned.items;
  const npy_intp shape[] = {items.count, count};
  nb::object result = checked(PyArray_SimpleNew(2, shape, NPY_INT64));
  auto* next = static_cast<Size*>(PyArray_DATA(as_array(result)));
  for (Size item = 0; item < items.count; ++item) {
    for (Size column = first; column < first + count; ++column)
      *next++ = items.table[item * items.width() + column];
  }
  return result;
}

// A read-only view, since the memory may be that of a constant, a file or an Arrow column.
nb::object item_at(nb::pointer_and_handle<OwnedItems> self, Size index) {
  const Items& items = self.p->items;
  if (index < 0 || index >= items.count) throw nb::index_error("no such item");
  if (!self.p->on_host)
    throw nb::type_error("the items are on a device; read them through table()");
  // Each array of strings has its own allocator, so it cannot be viewed through another's dtype.
  const nb::handle owner = self.p->owner;
  const bool is_array = nb::isinstance<nb::tuple>(owner) && PyArray_Check(owner[index].ptr());
  PyArray_Descr* dtype = as_dtype(self.p->dtype);
  if (is_array && PyDataType_REFCHK(dtype)) dtype = PyArray_DESCR(as_array(owner[index]));
  Layout layout{items.address(index), int(items.rank), {}, {}};
  std::copy_n(items.lengths(index), items.rank, layout.shape);
  std::copy_n(items.strides(index), items.rank, layout.strides);
  const nb::object view = view_of(layout, dtype, self.h);
  PyArray_CLEARFLAGS(as_array(view), NPY_ARRAY_WRITEABLE);
  return view;
}

// Whether any item may have a byte from address `low` up to `high`.
bool touches(const OwnedItems& owned, Size low, Size high) {
  const Items& items = owned.items;
  for (Size item = 0; item < items.count; ++item) {
    Extent extent{items.address(item), items.address(item) + items.itemsize};
    for (Size axis = 0; axis < items.rank; ++axis)
      extent.add_axis(items.lengths(item)[axis], items.strides(item)[axis]);
    if (extent.low < high && low < extent.high) return true;
  }
  return false;
}

// Whether every element is below 2^bits, and not below 0 or, if `is_signed`, -2^bits.
bool fit(const OwnedItems& owned, int source, int bits, bool is_signed) {
  if (!owned.on_host || bits < 1 || bits > 64 - is_signed || source < 0 || source >= kTypes ||
      kSizeOf[source] != owned.items.itemsize) {
    throw nb::value_error("expected the type of host items, and a range of integers");
  }
  owned.check_in_place();
  return surely_fit(owned.items, Type(source), {bits, is_signed}, *chosen_kernels().converters);
}

}  // namespace

OwnedCounts read_counts(nb::handle values) {
  const Schedule schedule = schedule_for(PyArray_NBYTES(as_array(values)));  // it may run Python
  Anchor anchor(values);
  anchor.check();
  const Size *data = int64_data(as_array(values), 1), length = PyArray_SIZE(as_array(values));
  return {nb::borrow(values), std::move(anchor), Counts(data, length, schedule)};
}

void bind_items(nb::module_& module) {
  nb::class_<OwnedItems>(module, "Items")
      .def_static("from_arrays", read_arrays)
      .def_static("from_buffers", read_buffers)
      .def_static("from_tensors", read_tensors)
      .def_static("from_blocks", read_blocks)
      .def_static("from_table", read_table)
      .def_ro("dtype", &OwnedItems::dtype)
      .def_ro("on_host", &OwnedItems::on_host)
      .def("__len__", [](const OwnedItems& owned) { return owned.items.count; })
      .def("__getitem__", item_at)
      .def("survey", survey)
      .def("placed", placed)
      .def("aligned", aligned)
      .def("cut", cut)
      .def("packed", packed)
      .def("packed_length", packed_length)
      .def("slices", slices)
      .def("is_uneven", is_uneven)
      .def("marks", marks)
      .def("table",
           [](const OwnedItems& self) { return columns(self, 0, 1 + 2 * self.items.rank); })
      .def("lengths", [](const OwnedItems& self) { return columns(self, 1, self.items.rank); })
      .def("starts",
           [](const OwnedItems& self) {
             return columns(self, 1 + 2 * self.items.rank, self.items.rank);
           })
      .def("touches", touches)
      .def("surely_fit", fit);

  nb::class_<OwnedCounts>(module, "Counts")
      .def("__init__", [](OwnedCounts* self,
                          nb::handle values) { new (self) OwnedCounts(read_counts(values)); })
      .def_ro("values", &OwnedCounts::owner)
      .def_prop_ro("total", [](const OwnedCounts& owned) { return owned.counts.total; });
}

}  // namespace tilefill
