// Turns Collate's samples into columns. In Python, that would take longer than padding them does.
#include "python/bindings.h"

namespace tilefill {
namespace {

// None unless `given` is a list of plain dictionaries, with the same text keys in the same order.
nb::object columns_of_dictionaries(nb::handle given) {
  if (!is_plain_row(given.ptr()) || PySequence_Fast_GET_SIZE(given.ptr()) == 0) return nb::none();
  const nb::tuple samples = as_tuple(given);
  nb::dict columns;
  std::vector<std::pair<nb::handle, nb::handle>> known;  // its keys and values
  if (!PyDict_CheckExact(samples[0].ptr())) return nb::none();
  for (nb::handle key : checked(PyDict_Keys(samples[0].ptr()))) {
    if (!PyUnicode_CheckExact(key.ptr())) return nb::none();
    const nb::object column = checked(PyList_New(samples.size()));
    columns[key] = column;
    known.emplace_back(key, column);
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    PyObject *sample = PyTuple_GET_ITEM(samples.ptr(), i), *key, *value;
    if (!PyDict_CheckExact(sample) || size_t(PyDict_GET_SIZE(sample)) != known.size())
      return nb::none();
    Py_ssize_t next = 0;
    for (const auto& [expected, column] : known) {
      PyDict_Next(sample, &next, &key, &value);
      if (!expected.is(key) && !(PyUnicode_CheckExact(key) && expected.equal(nb::handle(key))))
        return nb::none();
      PyList_SET_ITEM(column.ptr(), i, Py_NewRef(value));
    }
  }
  return columns;
}

}  // namespace

void bind_samples(nb::module_& module) {
  module.def("columns_of_dictionaries", columns_of_dictionaries, nb::arg().none());
}

}  // namespace tilefill
