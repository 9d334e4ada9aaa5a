// NumPy arrays that own memory from the buffer cache.
#include <cstring>
#include <string>

#include "core/buffers.h"
#include "python/bindings.h"

namespace tilefill {

// Python 3.11 and 3.12 declare this without C linkage.
extern "C" int PyTraceMalloc_Track(unsigned domain, uintptr_t address, size_t bytes);

namespace {

constexpr unsigned kNumpyTraceDomain = 389047;

PyDataMem_Handler handler = {
    "tilefill",
    1,
    {nullptr, [](void*, size_t bytes) { return buffers::allocate(bytes); },
     [](void*, size_t count, size_t each) { return buffers::allocate_zeroed(count * each); },
     [](void*, void* data, size_t bytes) { return buffers::reallocate(data, bytes); },
     [](void*, void* data, size_t) { buffers::release(data); }}};
PyObject* handler_capsule;

// NumPy must initialise objects and strings itself, so it is lent the allocator.
nb::object new_array_of_references(int rank, const npy_intp* shape, PyArray_Descr* dtype,
                                   bool zeroed) {
  const nb::object previous = checked(PyDataMem_SetHandler(handler_capsule));
  Py_INCREF(dtype);
  PyObject* array = zeroed ? PyArray_Zeros(rank, shape, dtype, 0)
                           : PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr,
                                                  nullptr, 0, nullptr);
  {
    const nb::error_scope keep_error;
    Py_XDECREF(PyDataMem_SetHandler(previous.ptr()));
  }
  return checked(array);
}

}  // namespace

// A Python number as a 0-D array of a built-in number dtype, as ndarray.fill converts it, or a
// NumPy scalar that has the dtype already. None for anything else, and for a value that does not
// fit: the Python side words the error.
nb::object plain_scalar(nb::handle value, PyArray_Descr* dtype) {
  PyObject* object = value.ptr();
  if (!object) return nb::none();
  const bool is_plain = PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
                        PyBool_Check(object) || Py_TYPE(object) == dtype->typeobj ||
                        (PyComplex_CheckExact(object) && PyDataType_ISCOMPLEX(dtype));
  if (!is_plain || !PyDataType_ISNUMBER(dtype)) return nb::none();
  int overflows = 0;  // np.full refuses such a bool, and tilefill.numpy relies on us to agree
  if (PyDataType_ISBOOL(dtype) && PyLong_CheckExact(object))
    PyLong_AsLongAndOverflow(object, &overflows);
  if (overflows) return nb::none();
  Py_INCREF(dtype);
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, dtype, 0, nullptr, nullptr, nullptr, 0, nullptr));
  int status;  // a warning runs Python code
  park_if_python_exits(
      [&] { status = PyArray_Pack(dtype, PyArray_DATA(as_array(array)), object); });
  if (status == 0) return array;
  return forget_error(), nb::none();
}

bool overlaps(nb::handle first, nb::handle second) {
  PyArrayObject *a = as_array(first), *b = as_array(second);
  const Extent in_a = extent_of(a), in_b = extent_of(b);
  const Size distance =
      reinterpret_cast<Size>(PyArray_DATA(b)) - reinterpret_cast<Size>(PyArray_DATA(a));
  return in_a.low < distance + in_b.high && distance + in_b.low < in_a.high;
}

Extent extent_of(PyArrayObject* array) {
  Extent extent{0, PyArray_ITEMSIZE(array)};
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_DIM(array, axis) == 0) return {};
    extent.add_axis(PyArray_DIM(array, axis), PyArray_STRIDE(array, axis));
  }
  return extent;
}

nb::object new_array(int rank, const npy_intp* shape, PyArray_Descr* dtype, bool zeroed) {
  if (PyDataType_REFCHK(dtype) || PyDataType_ELSIZE(dtype) == 0) {
    return new_array_of_references(rank, shape, dtype, zeroed);
  }
  // Swapping NumPy's allocator in and out would double the cost of a small call. So NumPy makes the
  // array around a placeholder, checking the shape as it does, and is then given the memory to own.
  alignas(kCacheLine) static char placeholder;
  Py_INCREF(dtype);
  nb::object result = checked(PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr,
                                                   &placeholder, NPY_ARRAY_CARRAY, nullptr));
  const size_t bytes = PyArray_NBYTES(as_array(result));
  void* data = zeroed ? buffers::allocate_zeroed(bytes) : buffers::allocate(bytes);
  if (!data) {
    PyErr_Format(PyExc_MemoryError,
                 "cannot allocate %zu bytes for shape %R; ask for a smaller result", bytes,
                 to_tuple(shape, rank).ptr());
    throw nb::python_error();
  }
  auto* fields = reinterpret_cast<PyArrayObject_fields*>(result.ptr());
  fields->data = static_cast<char*>(data);
  fields->mem_handler = Py_NewRef(handler_capsule);
  fields->flags |= NPY_ARRAY_OWNDATA;
  PyTraceMalloc_Track(kNumpyTraceDomain, reinterpret_cast<uintptr_t>(data), bytes);
  return result;
}

nb::object new_array_from_tuple(const nb::tuple& shape, nb::handle dtype, bool zeroed) {
  npy_intp lengths[NPY_MAXDIMS];
  const int rank = int(shape.size());
  if (rank > NPY_MAXDIMS) throw nb::value_error("too many axes");
  for (int i = 0; i < rank; ++i) lengths[i] = nb::cast<npy_intp>(shape[i]);
  return new_array(rank, lengths, as_dtype(dtype), zeroed);
}

// Unlike a transposed view, the array goes on owning its memory. Nothing else may have seen it yet.
nb::handle permute(nb::handle object, const nb::tuple& axes) {
  if (!PyArray_CheckExact(object.ptr())) throw nb::type_error("not an array");
  PyArrayObject* array = as_array(object);
  const nb::object view = object.attr("transpose")(axes);
  std::copy_n(PyArray_DIMS(as_array(view)), PyArray_NDIM(array), PyArray_DIMS(array));
  std::copy_n(PyArray_STRIDES(as_array(view)), PyArray_NDIM(array), PyArray_STRIDES(array));
  PyArray_UpdateFlags(array, NPY_ARRAY_UPDATE_ALL);
  return object;
}

nb::object view_of(const Layout& layout, PyArray_Descr* dtype, nb::handle owner) {
  if (layout.address == 0) return new_array(layout.rank, layout.shape, dtype, true);  // no elements
  Py_INCREF(dtype);
  nb::object view = checked(
      PyArray_NewFromDescr(&PyArray_Type, dtype, layout.rank, layout.shape, layout.strides,
                           reinterpret_cast<void*>(layout.address), NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(view), owner.inc_ref().ptr()) < 0) throw nb::python_error();
  return view;
}

void bind_arrays(nb::module_& module) {
  handler_capsule = checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
  module.def("empty", [](const nb::tuple& shape, nb::handle dtype) {
    return new_array_from_tuple(shape, dtype, false);
  });
  module.def("zeros", [](const nb::tuple& shape, nb::handle dtype) {
    return new_array_from_tuple(shape, dtype, true);
  });
  module.def(
      "plain_scalar",
      [](nb::handle value, nb::handle dtype) { return plain_scalar(value, as_dtype(dtype)); },
      nb::arg().none(), nb::arg());
  module.def("permute", permute);
  module.def("overlaps", overlaps);
  module.def("set_cache_limit", buffers::set_cache_limit);
  module.def("empty_cache", buffers::empty_cache);
  module.def("cache_statistics", [] {
    const buffers::Statistics now = buffers::statistics();
    return nb::make_tuple(now.bytes, now.blocks, now.limit, now.hits, now.misses);
  });
}

}  // namespace tilefill
