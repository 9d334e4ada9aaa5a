#pragma once

#include "python/bindings.h"

namespace tilefill {

// A borrowed argument, which may be missing. Reading it runs no Python code, so a list stays as it
// is; without a GIL, the Reader has made it a tuple. What is not a plain integer reads as kRefused,
// a negative number that no rule takes.
struct Argument {
  static constexpr Size kRefused = INT64_MIN;
  PyObject* object = nullptr;

  Argument() = default;
  Argument(nb::handle given) : object(given.ptr()) {}
  operator nb::handle() const { return object; }
  PyObject* ptr() const { return object; }

  bool is_given() const { return object && object != Py_None; }
  bool is(const char* text) const {
    return object && PyUnicode_CheckExact(object) &&
           !PyUnicode_CompareWithASCIIString(object, text);
  }
  bool is_missing_or(const char* text) const { return !object || is(text); }
  bool is_python_number() const {
    return object &&
           (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object));
  }
  bool is_row() const {
    return object &&
           (is_plain_row(object) || (!PyLong_CheckExact(object) && PyTuple_Check(object)));
  }
  // Anything but a row counts as a row of one.
  Size count() const { return is_row() ? Py_SIZE(object) : 1; }
  Argument operator[](Size i) const {
    if (!is_row()) return *this;
    PyObject* const entry = i < Py_SIZE(object) ? entry_of(object, i) : nullptr;
    const bool may_be_changing = !kHasGil && entry && PyList_CheckExact(entry);
    return nb::handle(may_be_changing ? Py_Ellipsis : entry);  // which no rule takes either
  }

  Size integer() const {
    if (int64_t value; object && PyLong_CheckExact(object) && read_short_integer(object, value))
      return value;
    const bool is_whole = object && ((PyLong_Check(object) && !PyBool_Check(object)) ||
                                     Py_IS_TYPE(object, &PyInt64ArrType_Type) ||
                                     Py_IS_TYPE(object, &PyInt32ArrType_Type));
    int overflows = 1;
    const Size value = is_whole ? PyLong_AsLongLongAndOverflow(object, &overflows) : 0;
    return overflows ? kRefused : value;
  }
  // One integer or a row of them, with at most a pair for each axis.
  Sizes integers() const {
    const bool are_few = count() <= 2 * NPY_MAXDIMS;
    Sizes values;
    values.resize(are_few ? count() : 1);
    for (Size i = 0; i < values.count(); ++i) values[i] = are_few ? (*this)[i].integer() : kRefused;
    return values;
  }
};

}  // namespace tilefill
