// Turns Collate's samples into columns. In Python, that would take longer than padding them does.
#include "python/bindings.h"

namespace tilefill {
namespace {

// None unless `given` is a list of plain dictionaries, with the same text keys in the same order.
nb::object columns_of_dictionaries(nb::handle given) {
  if (!is_plain_row(given.ptr())) return nb::none();
  const nb::tuple samples = as_tuple(given);
  nb::dict columns;
  std::vector<std::pair<nb::handle, nb::handle>> known;  // its keys and values
  if (samples.size() == 0 || !PyDict_CheckExact(entry_of(samples, 0))) return nb::none();
  for (nb::handle key : checked(PyDict_Keys(samples[0].ptr()))) {
    if (!PyUnicode_CheckExact(key.ptr())) return nb::none();
    const nb::object column = checked(PyTuple_New(samples.size()));
    columns[key] = column;
    known.emplace_back(key, column);
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    PyObject *sample = entry_of(samples, i), *key, *value;
    if (!PyDict_CheckExact(sample)) return nb::none();
    const nb::ft_object_guard guard(sample);
    if (size_t(NB_DICT_GET_SIZE(sample)) != known.size()) return nb::none();
    Py_ssize_t next = 0;
    for (const auto& [expected, column] : known) {
      PyDict_Next(sample, &next, &key, &value);
      if (!expected.is(key) && !(PyUnicode_CheckExact(key) && expected.equal(nb::handle(key))))
        return nb::none();
      NB_TUPLE_SET_ITEM(column.ptr(), i, Py_NewRef(value));
    }
  }
  return columns;
}

}  // namespace

void bind_samples(nb::module_& module) {
  module.def("columns_of_dictionaries", columns_of_dictionaries, nb::arg().none());
}

}  // namespace tilefill
