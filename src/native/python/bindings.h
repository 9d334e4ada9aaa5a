// What the files of the Python extension share.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tilefill_numpy_api
#ifndef TILEFILL_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "core/program.h"

namespace tilefill {

namespace nb = nanobind;

inline PyArrayObject* as_array(nb::handle object) {
  if (!PyArray_Check(object.ptr())) throw nb::type_error("expected a NumPy array");
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

inline PyArray_Descr* as_dtype(nb::handle object) {
  if (!PyArray_DescrCheck(object.ptr())) throw nb::type_error("expected a NumPy dtype");
  return reinterpret_cast<PyArray_Descr*>(object.ptr());
}

inline bool is_row(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

inline nb::object checked(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which would
// abort the process in the frames above. Such a thread is parked instead, as Python 3.14 does.
template <class Step>
void park_if_python_exits(Step step) {
  struct Parking {
    bool is_unwinding = true;
    ~Parking() {
      while (is_unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  step();
  parking.is_unwinding = false;
}

// Python code may give up the GIL, and so be ended at exit.
template <class... Arguments>
nb::object call(nb::handle function, const Arguments&... arguments) {
  PyObject* const given[] = {arguments.ptr()..., nullptr};
  PyObject* result;
  park_if_python_exits(
      [&] { result = PyObject_Vectorcall(function.ptr(), given, sizeof...(arguments), nullptr); });
  return checked(result);
}

// For a step that the general path will repeat, and whose error it words. Ctrl-C is passed on.
inline void forget_error() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  PyErr_Clear();
}

// Never freed.
inline nb::handle interned(const char* text) {
  return checked(PyUnicode_InternFromString(text)).release();
}

template <class Integer>
nb::object to_tuple(const Integer* values, Size count) {
  nb::object tuple = checked(PyTuple_New(count));
  for (Size i = 0; i < count; ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return tuple;
}

// Where an array of any library lies. Strides are in bytes.
struct Layout {
  Size address;
  int rank;
  npy_intp shape[NPY_MAXDIMS];
  npy_intp strides[NPY_MAXDIMS];
};

// Reads tensors of one type through its DLPack exchange table.
class TensorReader {
 public:
  TensorReader(nb::handle type, nb::handle storage_type);
  // Returns a number that two tensors share if their dtype and device are the same. The address may
  // be that of memory which has been freed.
  uint64_t describe(nb::handle tensor, Size itemsize, Layout& layout) const;
  // Of a tensor that has this layout. Nothing has been checked yet.
  class Anchor anchor(nb::handle tensor, Size itemsize, const Layout& layout) const;
  // Its base is the tensor's storage, which is known to hold it.
  nb::object view(nb::handle tensor, PyArray_Descr* dtype, const Layout& layout) const;

 private:
  const struct ExchangeTable* table_;
  nb::handle storage_of_;  // never freed
};

bool overlaps(nb::handle first, nb::handle second);
Extent extent_of(PyArrayObject* array);
nb::object new_array(int rank, const npy_intp* shape, PyArray_Descr* dtype, bool zeroed);
nb::object new_array_from_tuple(const nb::tuple& shape, nb::handle dtype, bool zeroed);
nb::object view_of(const Layout& layout, PyArray_Descr* dtype, nb::handle owner);
nb::object plain_scalar(nb::handle value, PyArray_Descr* dtype);
const Kernels& chosen_kernels();
// For work on `bytes` bytes. It does not stream.
Schedule schedule_for(Size bytes);
// Returns whether a conversion made a finite number infinite.
bool run_program(const Program& program, nb::handle out, nb::handle source, nb::handle constant,
                 nb::handle counts, nb::handle factors);
// Nearly every call comes by here. While Python exits, it holds the other threads back.
void pause_if_exiting();
// A range, or a list that holds one row many times, stands for more entries than it stores.
constexpr Size kMostUnstored = Size(1) << 27;
// Raises ValueError for rows that pass that limit.
void refuse_vast(nb::handle rows);

void bind_arrays(nb::module_& module);
void bind_anchors(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_items(nb::module_& module);
void bind_lists(nb::module_& module);
void bind_nesting(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_cache_key(nb::module_& module);
void bind_rules(nb::module_& module);
void bind_fast_path(nb::module_& module);
void bind_shortcuts(nb::module_& module);
void bind_configured(nb::module_& module);
void bind_bound(nb::module_& module);

}  // namespace tilefill
