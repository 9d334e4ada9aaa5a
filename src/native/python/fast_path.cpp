// The key of the plan cache, and the whole of a call with plain NumPy arrays. In Python, these few
// steps would cost more than a small call's writing.
#include "python/bindings.h"

namespace tilefill {
namespace {

// Whether the operands are NumPy's own arrays of one dtype, and `out` can be written as it is.
// `constant` and `out` may be None.
bool are_plain(nb::handle source, nb::handle constant, nb::handle out) {
  if (!PyArray_CheckExact(source.ptr())) return false;
  PyArray_Descr* dtype = PyArray_DESCR(as_array(source));
  for (nb::handle other : {constant, out}) {
    if (other.is_none()) continue;
    if (!PyArray_CheckExact(other.ptr()) ||
        !PyArray_EquivTypes(PyArray_DESCR(as_array(other)), dtype))
      return false;
  }
  return out.is_none() || (PyArray_ISWRITEABLE(as_array(out)) && !overlaps(out, source) &&
                           (constant.is_none() || !overlaps(out, constant)));
}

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

// Made once, and never freed.
struct {
  nb::handle cpu, derived, selected;
} names;

// Returns the result, or None if the call must take the general path. Launches written in Python
// do, since only that path hides NumPy's work from a tracing compiler.
nb::object run_plain(nb::handle registry, nb::handle prepare, nb::handle recipe, nb::handle source,
                     nb::handle constant, nb::handle counts, nb::handle out,
                     nb::handle named_backend) {
  if (!are_plain(source, constant, out)) return nb::none();
  if (!counts.is_none() && !out.is_none() &&
      overlaps(out, nb::cast<const OwnedCounts&>(counts).owner))
    return nb::none();
  nb::object backend = nb::borrow(named_backend);
  if (backend.is_none()) {
    PyObject* selected = nullptr;
    PyContextVar_Get(nb::getattr(registry, names.selected).ptr(), nullptr, &selected);
    backend = checked(selected);
  }
  const nb::object key = cache_key(recipe, names.cpu, backend, source, constant, out);
  const nb::object cache = nb::getattr(registry, names.derived);
  // A Prepared of tilefill/_run/cache.py. It is held, since another thread may clear the cache.
  nb::object found = nb::borrow(PyDict_GetItem(cache.ptr(), key.ptr()));
  if (!found) {
    PyObject* const arguments[] = {recipe.ptr(), source.ptr(), constant.ptr(), out.ptr(),
                                   backend.ptr()};
    PyObject* made;
    park_if_python_exits([&] { made = PyObject_Vectorcall(prepare.ptr(), arguments, 5, nullptr); });
    found = checked(made);
  }
  const auto prepared = nb::cast<nb::tuple>(found);
  const nb::object shape = prepared[0], launch = prepared[1], is_zeroed = prepared[2];
  const Program* program = nullptr;  // stays null if there is nothing to write
  if (!nb::try_cast(launch, program)) return nb::none();

  nb::object result = nb::borrow(out);
  if (out.is_none()) {
    const nb::handle dtype = reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(source)));
    result = new_array_from_tuple(nb::cast<nb::tuple>(shape), dtype, is_zeroed.is(Py_True));
  }
  if (program) run_program(*program, result, source, constant, counts, nb::none());
  return result;
}

}  // namespace

void bind_fast_path(nb::module_& module) {
  const auto interned = [](const char* text) {
    return checked(PyUnicode_InternFromString(text)).release();
  };
  names = {interned("cpu"), interned("derived"), interned("selected")};
  const auto optional = [](const char* name) { return nb::arg(name).none() = nb::none(); };
  module.def("cache_key", cache_key, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg().none(), nb::arg().none());
  module.def("run_plain", run_plain, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             optional("constant"), optional("counts"), optional("out"), optional("backend"));
}

}  // namespace tilefill
