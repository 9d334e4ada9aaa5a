// Reads Python lists. No Python code runs and the GIL is held throughout, so another thread cannot
// change a list halfway.
#include "python/bindings.h"

namespace tilefill {
namespace {

// Tokens nearly always fit one digit of a Python int, which can be read without a call.
inline bool read_integer(PyObject* object, int64_t& value) {
  auto* integer = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(integer))
    return value = PyUnstable_Long_CompactValue(integer), true;
#else
  if (size_t(Py_SIZE(object) + 1) < 3)
    return value = Py_SIZE(object) * int64_t(integer->ob_digit[0]), true;
#endif
  int overflow;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return !overflow;
}

inline bool read_number(PyObject* object, npy_bool& value) {
  value = object == Py_True;
  return PyBool_Check(object);
}

inline bool read_number(PyObject* object, int64_t& value) {
  return (PyLong_CheckExact(object) || PyBool_Check(object)) && read_integer(object, value);
}

inline bool read_number(PyObject* object, double& value) {
  if (PyFloat_CheckExact(object)) return value = PyFloat_AS_DOUBLE(object), true;
  constexpr int64_t kExact = int64_t(1) << 53;
  int64_t integer;
  if (!read_number(object, integer) || integer < -kExact || integer > kExact) return false;
  return value = double(integer), true;
}

// Null if a value is not a Number. The vector has the `total` that the lists were just measured at.
template <class Number>
nb::object read_as(int type, const nb::tuple& lists, const int64_t* lengths, npy_intp total) {
  const nb::object dtype = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type)));
  nb::object vector = new_array(1, &total, as_dtype(dtype), false);
  auto* next = static_cast<Number*>(PyArray_DATA(as_array(vector)));
  for (nb::handle list : lists) {
    const int64_t length = *lengths++;
    if (PySequence_Fast_GET_SIZE(list.ptr()) != length) return {};
    PyObject** values = PySequence_Fast_ITEMS(list.ptr());
    for (int64_t i = 0; i < length; ++i) {
      if (!read_number(values[i], *next++)) return {};
    }
  }
  return vector;
}

// The values as bool, int64 or float64, and the lengths. None unless they all fit one exactly.
nb::object read_lists(const nb::tuple& lists) {
  const npy_intp count = lists.size();
  nb::object lengths = checked(PyArray_SimpleNew(1, &count, NPY_INT64));
  auto* length = static_cast<int64_t*>(PyArray_DATA(as_array(lengths)));
  npy_intp total = 0;
  for (npy_intp i = 0; i < count; ++i) {
    PyObject* list = PyTuple_GET_ITEM(lists.ptr(), i);
    if (!PyList_CheckExact(list) && !PyTuple_CheckExact(list)) return nb::none();
    total += length[i] = PySequence_Fast_GET_SIZE(list);
  }
  nb::object vector;
  if (total) vector = read_as<npy_bool>(NPY_BOOL, lists, length, total);
  if (total && !vector) vector = read_as<int64_t>(NPY_INT64, lists, length, total);
  if (!vector) vector = read_as<double>(NPY_DOUBLE, lists, length, total);
  if (!vector) return nb::none();
  return nb::make_tuple(vector, lengths);
}

// Whether `object` is a built-in or NumPy scalar, a plain array, or lists and tuples of only those,
// nested no deeper than an array can be. In Python this look would cost as much as np.asarray.
bool is_plain(PyObject* object, int depth) {
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
    PyObject** entries = PySequence_Fast_ITEMS(object);
    return depth < NPY_MAXDIMS &&
           std::all_of(
               entries, entries + PySequence_Fast_GET_SIZE(object),
               [depth](PyObject* entry) { return is_plain(entry, depth + 1); });
  }
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyArray_CheckExact(object) ||
         PyArray_IsAnyScalar(object) || object == Py_None;
}

}  // namespace

void bind_lists(nb::module_& module) {
  module.def("read_lists", read_lists);
  module.def(
      "is_plain", [](nb::handle object) { return is_plain(object.ptr(), 0); }, nb::arg().none());
}

}  // namespace tilefill
