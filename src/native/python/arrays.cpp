// NumPy arrays that own memory from the buffer cache.
#include <cfloat>
#include <cmath>

#include "core/buffers.h"
#include "python/argument.h"
#include "python/shared.h"

namespace tilefill {

namespace {

constexpr unsigned kNumpyTraceDomain = 389047;
constexpr Size kLeastLent = 16 << 10;  // bytes. Fewer are sooner sent than lent.

PyDataMem_Handler handler = {
    "tilefill",
    1,
    {nullptr, [](void*, size_t bytes) { return buffers::allocate(bytes); },
     [](void*, size_t count, size_t each) { return buffers::allocate_zeroed(count * each); },
     [](void*, void* data, size_t bytes) { return buffers::reallocate(data, bytes); },
     [](void*, void* data, size_t) { buffers::release(data); }}};
PyObject* handler_capsule;

// NumPy must initialise objects and strings itself, so it is lent the allocator.
nb::object new_array_of_references(int rank, const npy_intp* shape, nb::handle given_dtype,
                                   bool zeroed) {
  PyArray_Descr* dtype = as_dtype(given_dtype);
  const nb::object previous = checked(PyDataMem_SetHandler(handler_capsule));
  given_dtype.inc_ref();
  PyObject* array = zeroed ? PyArray_Zeros(rank, shape, dtype, 0)
                           : PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr,
                                                  nullptr, 0, nullptr);
  {
    const nb::error_scope keep_error;
    Py_XDECREF(PyDataMem_SetHandler(previous.ptr()));
  }
  return checked(array);
}

// NumPy warns of that, and would do so twice if the call then went on to the general route.
bool may_overflow(PyObject* number, const PyArray_Descr* dtype) {
  const bool is_half = dtype->type_num == NPY_HALF;
  if (!is_half && dtype->type_num != NPY_FLOAT && dtype->type_num != NPY_CFLOAT) return false;
  if (Py_TYPE(number) == dtype->typeobj) return false;
  const bool is_complex = PyComplex_CheckExact(number);
  const double real = is_complex ? PyComplex_RealAsDouble(number) : PyFloat_AsDouble(number);
  if (real == -1 && PyErr_Occurred()) return forget_error(), true;
  const auto is_large = [is_half](double part) {
    return std::isfinite(part) && std::abs(part) > (is_half ? 65504 : FLT_MAX);
  };
  return is_large(real) || (is_complex && is_large(PyComplex_ImagAsDouble(number)));
}

}  // namespace

bool store_number(nb::handle value, nb::handle given_dtype, void* cell) {
  PyArray_Descr* dtype = as_dtype(given_dtype);
  PyObject* object = value.ptr();
  if (!object || !PyDataType_ISNUMBER(dtype)) return false;
  const bool is_plain = Argument(value).is_python_number() || Py_TYPE(object) == dtype->typeobj ||
                        (PyComplex_CheckExact(object) && PyDataType_ISCOMPLEX(dtype));
  // np.full refuses an integer past 64 bits as a bool, and tilefill.numpy relies on us to agree.
  const bool is_huge = PyLong_CheckExact(object) && Argument(value).integer() == Argument::kRefused;
  if (!is_plain || (is_huge && PyDataType_ISBOOL(dtype)) || may_overflow(object, dtype))
    return false;
  if (park_if_python_exits([&] { return PyArray_Pack(dtype, cell, object); }) == 0) return true;
  return forget_error(), false;
}

nb::object converted(nb::handle object, int type, int more_flags) {
  if (PyArray_CheckExact(object.ptr()) && !more_flags) {  // NumPy takes far longer to see this
    PyArrayObject* array = as_array(object);
    if (PyArray_TYPE(array) == type && PyArray_ISCARRAY_RO(array)) return nb::borrow(object);
  }
  const int flags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST | more_flags;
  return checked(park_if_python_exits([&] { return PyArray_FROM_OTF(object.ptr(), type, flags); }));
}

nb::object new_array(const Sizes& sizes, nb::handle given_dtype, bool zeroed) {
  PyArray_Descr* dtype = as_dtype(given_dtype);
  const int rank = int(sizes.count());
  const npy_intp* shape = sizes.begin();
  if (PyDataType_REFCHK(dtype) || PyDataType_ELSIZE(dtype) == 0) {
    return new_array_of_references(rank, shape, given_dtype, zeroed);
  }
  // Swapping NumPy's allocator in and out would double the cost of a small call. So NumPy makes the
  // array around a placeholder, checking the shape as it does, and is then given the memory to own.
  alignas(kCacheLine) static char placeholder;
  given_dtype.inc_ref();
  nb::object result = checked(PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr,
                                                   &placeholder, NPY_ARRAY_CARRAY, nullptr));
  const size_t bytes = PyArray_NBYTES(as_array(result));
  void* data = zeroed ? buffers::allocate_zeroed(bytes) : buffers::allocate(bytes);
  if (!data) {
    PyErr_Format(PyExc_MemoryError,
                 "cannot allocate %zu bytes for shape %R; ask for a smaller result", bytes,
                 to_tuple(sizes).ptr());
    throw nb::python_error();
  }
  auto* fields = reinterpret_cast<PyArrayObject_fields*>(result.ptr());
  fields->data = static_cast<char*>(data);
  fields->mem_handler = Py_NewRef(handler_capsule);
  fields->flags |= NPY_ARRAY_OWNDATA;
  interpreter.track_memory(kNumpyTraceDomain, reinterpret_cast<uintptr_t>(data), bytes);
  return result;
}

nb::object new_result(const Sizes& shape, nb::handle dtype, bool zeroed) {
  double bytes = PyDataType_ELSIZE(as_dtype(dtype));  // NumPy has yet to check the shape
  for (Size size : shape) bytes *= size;
  if (bytes < kLeastLent || PyDataType_REFCHK(as_dtype(dtype)))
    return new_array(shape, dtype, zeroed);
  if (const nb::object lender = value_of(shared()->hooks.lender); !lender.is_none()) {
    nb::object lent =
        call_method(lender, TILEFILL_NAME("lend"), to_tuple(shape), dtype, nb::bool_(zeroed));
    if (!lent.is_none()) return lent;
  }
  nb::object array = new_array(shape, dtype, zeroed);
  if (buffers::is_fresh(PyArray_DATA(as_array(array)))) {
    if (call(shared()->hooks.in_loader_worker).is(Py_True)) buffers::fit_cache_to_use();
  }
  return array;
}

nb::object table_of(const std::vector<Size>& values, Size rows, Size columns) {
  const Size shape[] = {rows, columns};
  nb::object table = new_array(Sizes::of(shape, 2), dtype_numbered(NPY_INT64));
  std::copy_n(values.data(), rows * columns, static_cast<Size*>(PyArray_DATA(as_array(table))));
  return table;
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

void bind_arrays(nb::module_& module) {
  handler_capsule = checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
  keep_forever(handler_capsule);
  module.def("empty", [](const nb::tuple& shape, nb::handle dtype) {
    return new_result(Argument(shape).integers(), dtype, false);
  });
  module.def("zeros", [](const nb::tuple& shape, nb::handle dtype) {
    return new_result(Argument(shape).integers(), dtype, true);
  });
  module.def(
      "plain_scalar",
      [](nb::handle value, nb::handle dtype) -> nb::object {
        if (!PyDataType_ISNUMBER(as_dtype(dtype))) return nb::none();
        const nb::object scalar = new_array({}, dtype);
        return store_number(value, dtype, PyArray_DATA(as_array(scalar))) ? scalar : nb::none();
      },
      nb::arg().none(), nb::arg());
  module.def("permute", permute);
  module.attr("LEAST_LENT") = kLeastLent;
  module.def("set_cache_limit", buffers::set_cache_limit);
  module.def("empty_cache", buffers::empty_cache);
  module.def("cache_statistics", [] {
    const buffers::Statistics now = buffers::statistics();
    return nb::make_tuple(now.bytes, now.blocks, now.limit, now.hits, now.misses);
  });
}

}  // namespace tilefill
