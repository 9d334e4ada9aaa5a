// Offers each Reader to Python, and matches a call's arguments to its parameters.
#include "python/calls/call.h"

namespace tilefill {
namespace {

TILEFILL_FLATTEN nb::object read(const Reader& reader, const Reader::Values& values,
                                 nb::handle backend) {
  try {
    Call call;
    call.backend = backend;
    if (nb::object result = reader.read(call, Given(values.given))) return result;
  } catch (nb::python_error& error) {
    // The general route knows how to make room. Nothing is written before the last allocation.
    if (!error.matches(PyExc_MemoryError)) throw;
  } catch (const std::bad_alloc&) {
  }
  return nb::none();
}

nb::object function_for(const Reader& reader) {
  return nb::cpp_function(
      [reader](const nb::tuple& arguments, const nb::dict& options) -> nb::object {
        Reader::Values values;
        const size_t count = arguments.size();
        if (count > reader.split || !reader.match(options, values, count)) return nb::none();
        for (size_t i = 0; i < count; ++i) values.set(i, entry_of(arguments, i));
        return read(reader, values, Py_None);
      });
}

// Its arguments come as one tuple, the quickest way for nanobind to take a None.
nb::object kernel_for(const Reader& reader) {
  return nb::cpp_function([reader](const nb::tuple& arguments) {
    const Argument inputs = Argument(arguments)[0], attrs = Argument(arguments)[1];
    Reader::Values values;
    const auto match = [&](Argument named, size_t first, size_t end) {
      if (!named.is_given()) return true;
      const nb::ft_object_guard guard(named);
      return reader.match(named, values, first, end);
    };
    const bool are_known =
        match(inputs, 0, reader.split) && match(attrs, reader.split, Reader::kMostParameters);
    return are_known ? read(reader, values, Argument(arguments)[2]) : nb::none();
  });
}

}  // namespace

Reader::Reader(const char* name, size_t split, std::vector<const char*> parameters, Read read)
    : name(name), split(split), read(read), parameters_(parameters) {
  for (const char* parameter : parameters) keys_.push_back(interned(parameter));
}

bool Reader::match(Argument named, Values& values, size_t first, size_t end) const {
  if (!PyDict_CheckExact(named.object)) return false;
  end = std::min(end, keys_.size());
  PyObject *key, *value;
  Py_ssize_t next = 0;
  for (Size left = NB_DICT_GET_SIZE(named.object);
       left-- && PyDict_Next(named.object, &next, &key, &value);) {
    size_t i = first;
    while (i < end && !keys_[i].is(key)) ++i;
    if (i == end) {  // a key that was built at run time is another object
      for (i = first; i < end && !Argument(key).is(parameters_[i]);) ++i;
    }
    if (i == end || values.given[i].object) return false;
    values.set(i, values.keep(Py_NewRef(value)));
  }
  return true;
}

void bind_readers(nb::module_& module) {
  nb::dict functions, kernels;
  for (const Readers& readers : {array_readers(), batch_readers()}) {
    for (const Reader& reader : readers) functions[reader.name] = function_for(reader);
  }
  for (const Reader& reader : kernel_readers()) kernels[reader.name] = kernel_for(reader);
  module.attr("functions") = functions;
  module.attr("kernels") = kernels;
}

}  // namespace tilefill
