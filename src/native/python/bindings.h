// Small helpers for the C interfaces of Python and NumPy, which every file of the extension uses.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

#include "python/interpreter.h"  // first, as Python.h must be

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tilefill_numpy_api
#ifndef TILEFILL_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "core/program.h"
#include "python/sizes.h"

namespace tilefill {

// Out of line, so that the functions which call these stay small enough to be inlined.
[[noreturn]] TILEFILL_NOINLINE inline void refuse_type(const char* problem) {
  throw nb::type_error(problem);
}
[[noreturn]] TILEFILL_NOINLINE inline void pass_error_on() { throw nb::python_error(); }

TILEFILL_INLINE PyArrayObject* as_array(nb::handle object) {
  if (TILEFILL_UNLIKELY(!PyArray_Check(object.ptr()))) refuse_type("expected a NumPy array");
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

// Each dtype has a class of its own, so this is quicker than asking whether that is a subclass.
inline bool is_dtype(nb::handle object) {
  return Py_IS_TYPE(object.type().ptr(), &PyArrayDTypeMeta_Type);
}

inline PyArray_Descr* as_dtype(nb::handle object) {
  if (!is_dtype(object)) refuse_type("expected a NumPy dtype");
  return reinterpret_cast<PyArray_Descr*>(object.ptr());
}

inline nb::object dtype_of_array(nb::handle array) {
  return nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array))));
}

inline nb::object dtype_numbered(int type) {
  return nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type)));
}

inline bool is_plain_row(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

inline nb::object checked(PyObject* object) {
  if (!object) pass_error_on();
  return nb::steal(object);
}

// A copy of a list, which nobody else can change.
inline nb::tuple as_tuple(nb::handle row) {
  return nb::steal<nb::tuple>(checked(PySequence_Tuple(row.ptr())).release());
}

// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which would
// abort the process in the frames above. Such a thread is parked instead, as Python 3.14 does.
// Wrap whatever may give up the GIL in this.
template <class Step>
auto park_if_python_exits(Step step) {
  struct Parking {
    bool is_unwinding = true;
    ~Parking() {
      while (is_unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  const auto result = step();
  parking.is_unwinding = false;
  return result;
}

template <class... Arguments>
nb::object call(nb::handle function, const Arguments&... arguments) {
  PyObject* const given[] = {arguments.ptr()..., nullptr};
  return checked(park_if_python_exits(
      [&] { return PyObject_Vectorcall(function.ptr(), given, sizeof...(arguments), nullptr); }));
}

template <class... Arguments>
nb::object call_method(nb::handle object, nb::handle name, const Arguments&... arguments) {
  PyObject* const given[] = {object.ptr(), arguments.ptr()...};
  return checked(park_if_python_exits(
      [&] { return PyObject_VectorcallMethod(name.ptr(), given, std::size(given), nullptr); }));
}

// A string that is made once, and never freed.
TILEFILL_NOINLINE inline nb::handle interned(const char* text) {
  return checked(PyUnicode_InternFromString(text)).release();
}
// Not a guarded static: a thread that waited for the guard would hold up a collection, and with it
// the thread that has the guard.
#define TILEFILL_NAME(text)                                           \
  ([] {                                                               \
    static std::atomic<PyObject*> name;                               \
    if (TILEFILL_UNLIKELY(!name.load())) name = interned(text).ptr(); \
    return nb::handle(name.load());                                   \
  }())

inline nb::object attribute(nb::handle object, nb::handle name) {
  return checked(park_if_python_exits([&] { return PyObject_GetAttr(object.ptr(), name.ptr()); }));
}

// Of a ContextVar that has a default.
inline nb::object value_of(nb::handle variable) {
  PyObject* value = nullptr;
  interpreter.get_context_value(variable.ptr(), nullptr, &value);
  return checked(value);
}

// Drops the current exception, for a step that the general route will repeat and find words for.
// Ctrl-C is passed on.
inline void forget_error() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  PyErr_Clear();
}

// What `step` returns, or else false or null if it raises an error that can be forgotten.
template <class Step>
auto attempt(Step step) -> decltype(step()) {
  try {
    return step();
  } catch (nb::python_error& error) {
    error.restore(), forget_error();
  } catch (const std::exception&) {
  }
  return {};
}

inline nb::object to_tuple(const Sizes& values) {
  nb::object tuple = checked(PyTuple_New(values.count()));
  for (Size i = 0; i < values.count(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return tuple;
}

// In arrays.cpp.
nb::object new_array(const Sizes& shape, nb::handle dtype, bool zeroed = false);
// The same, for an array that the caller will get. It may lie in memory that a lender has given.
nb::object new_result(const Sizes& shape, nb::handle dtype, bool zeroed);
// Stores a Python number as ndarray.fill does, or a NumPy scalar that has the dtype already. False
// for any other value or dtype, and for a value that does not fit.
bool store_number(nb::handle value, nb::handle dtype, void* cell);
nb::object table_of(const std::vector<Size>& values, Size rows, Size columns);
// An aligned array in C order, which may be `object` itself. The cast is not checked.
nb::object converted(nb::handle object, int type, int more_flags = 0);

// In lists.cpp. The elements of nested lists as one vector, or null. `shapes` gets each item's.
nb::object read_lists(const nb::tuple& items, nb::handle dtype, std::vector<Size>& shapes);

// In nesting.cpp. A range, or a list that holds one row many times, stands for more entries than
// it stores. Both functions raise ValueError for rows that pass this limit.
constexpr Size kMostUnstored = Size(1) << 27;
void refuse_vast(nb::handle rows);
bool is_plain(nb::handle rows);
// Without a GIL, a copy to that depth, which no other thread can change. For rows that have passed
// one of the above.
nb::object steady(nb::handle rows, int depth = NPY_MAXDIMS);

}  // namespace tilefill
