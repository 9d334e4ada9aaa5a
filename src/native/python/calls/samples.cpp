// Turns Collate's samples into columns. In Python, that would take longer than padding them does.
#include "python/bindings.h"

namespace tilefill {
namespace {

// None unless `given` is a list of plain dictionaries that all have the same keys.
nb::object columns_of_dictionaries(nb::handle given) {
  if (!is_row(given.ptr())) return nb::none();
  const auto samples = nb::steal<nb::tuple>(checked(PySequence_Tuple(given.ptr())).release());
  const Py_ssize_t count = samples.size();
  for (nb::handle sample : samples) {
    if (!PyDict_CheckExact(sample.ptr()) ||
        PyDict_GET_SIZE(sample.ptr()) != PyDict_GET_SIZE(PyTuple_GET_ITEM(samples.ptr(), 0)))
      return nb::none();
  }
  if (count == 0) return nb::none();
  nb::dict columns;
  for (nb::handle key : checked(PyDict_Keys(samples[0].ptr()))) {
    if (!PyUnicode_CheckExact(key.ptr())) return nb::none();
    const nb::object column = checked(PyList_New(count));
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyObject* value = PyDict_GetItem(PyTuple_GET_ITEM(samples.ptr(), i), key.ptr());
      if (!value) return nb::none();
      PyList_SET_ITEM(column.ptr(), i, Py_NewRef(value));
    }
    columns[key] = column;
  }
  return columns;
}

}  // namespace

void bind_samples(nb::module_& module) {
  module.def("columns_of_dictionaries", columns_of_dictionaries, nb::arg().none());
}

}  // namespace tilefill
