// The key of the plan cache, which would take microseconds to make in Python.
#include "python/bindings.h"

namespace tilefill {
namespace {

// All that planning reads of the operands, as bytes for a key: their shapes and strides, and the
// size and kind of the source's elements. An operand is None, an array, or has those attributes.
nb::bytes layouts(nb::handle source, nb::handle constant, nb::handle out) {
  npy_intp key[3 + 3 * (1 + 2 * NPY_MAXDIMS)], *end = key;
  const nb::object held = PyArray_Check(source.ptr()) ? nb::object() : nb::getattr(source, "dtype");
  PyArray_Descr* dtype = held ? as_dtype(held) : PyArray_DESCR(as_array(source));
  *end++ = PyDataType_ELSIZE(dtype);
  *end++ = dtype->kind;
  *end++ = PyDataType_REFCHK(dtype);
  for (nb::handle operand : {source, constant, out}) {
    if (operand.is_none()) {
      *end++ = -1;
    } else if (PyArray_Check(operand.ptr())) {
      PyArrayObject* array = as_array(operand);
      const int rank = *end++ = PyArray_NDIM(array);
      end = std::copy_n(PyArray_STRIDES(array), rank, std::copy_n(PyArray_DIMS(array), rank, end));
    } else {
      const auto shape = nb::cast<nb::tuple>(operand.attr("shape"));
      const auto strides = nb::cast<nb::tuple>(operand.attr("strides"));
      if (shape.size() > NPY_MAXDIMS) throw nb::value_error("an array can have 64 axes at most");
      const size_t rank = *end++ = shape.size();
      for (const nb::tuple& values : {shape, strides}) {
        for (size_t axis = 0; axis < rank; ++axis) *end++ = nb::cast<npy_intp>(values[axis]);
      }
    }
  }
  return nb::bytes(key, (end - key) * sizeof *key);
}

nb::object cache_key(nb::handle recipe, nb::handle device, nb::handle backend, nb::handle source,
                     nb::handle constant, nb::handle out) {
  const nb::bytes operands = layouts(source, constant, out);
  return checked(PyTuple_Pack(4, recipe.ptr(), device.ptr(), backend.ptr(), operands.ptr()));
}

}  // namespace

void bind_cache_key(nb::module_& module) {
  module.def("cache_key", cache_key, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg().none(), nb::arg().none());
}

}  // namespace tilefill
