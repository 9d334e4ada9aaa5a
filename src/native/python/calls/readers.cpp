// Offers each Reader to Python, and matches a call's arguments to its parameters.
#include "python/calls/call.h"

namespace tilefill {
namespace {

class BoundReader {
 public:
  explicit BoundReader(const Reader& reader) : reader_(reader) {
    for (const char* name : reader.parameters) names_.push_back(interned(name));
  }

  nb::object call(const nb::tuple& arguments, const nb::dict& options) const {
    Values values;
    const size_t count = arguments.size();
    if (count > reader_.split || !match(options, count, names_.size(), values)) return nb::none();
    for (size_t i = 0; i < count; ++i)
      values.given[i].object = PyTuple_GET_ITEM(arguments.ptr(), i);
    return read(values, Py_None);
  }

  nb::object run(const nb::dict& inputs, const nb::dict& attrs, nb::handle backend) const {
    Values values;
    const bool are_known = match(inputs, 0, reader_.split, values) &&
                           match(attrs, reader_.split, names_.size(), values);
    return are_known ? read(values, backend) : nb::none();
  }

 private:
  struct Values {
    Argument given[Reader::kMostParameters];
    nb::object held[Reader::kMostParameters];  // since another thread may change a dictionary
  };

  // False unless every key names one of the parameters from `first` up to `end`.
  bool match(const nb::dict& named, size_t first, size_t end, Values& values) const {
    PyObject *key, *value;
    for (Py_ssize_t next = 0; PyDict_Next(named.ptr(), &next, &key, &value);) {
      size_t i = first;
      while (i < end && !names_[i].is(key)) ++i;
      if (i == end) {  // a key that was built at run time is another object
        for (i = first; i < end && !Argument(key).is(reader_.parameters[i]);) ++i;
      }
      if (i == end) return false;
      values.given[i] = values.held[i] = nb::borrow(value);
    }
    return true;
  }

  nb::object read(const Values& values, nb::handle backend) const {
    try {
      Call call;
      call.backend = backend;
      if (nb::object result = reader_.read(call, values.given)) return result;
    } catch (nb::python_error& error) {
      // The general route knows how to make room. Nothing is written before the last allocation.
      if (!error.matches(PyExc_MemoryError)) throw;
    } catch (const std::bad_alloc&) {
    }
    return nb::none();
  }

  Reader reader_;
  std::vector<nb::handle> names_;
};

}  // namespace

void bind_readers(nb::module_& module) {
  nb::dict functions, kernels;
  for (const Readers& readers : {array_readers(), batch_readers()}) {
    for (const Reader& reader : readers) {
      functions[reader.name] = nb::cpp_function(
          [bound = BoundReader(reader)](const nb::tuple& arguments, const nb::dict& options) {
            return bound.call(arguments, options);
          });
    }
  }
  for (const Reader& reader : kernel_readers()) {
    kernels[reader.name] =
        nb::cpp_function([bound = BoundReader(reader)](
                             const nb::dict& inputs, const nb::dict& attrs,
                             nb::handle backend) { return bound.run(inputs, attrs, backend); },
                         nb::arg(), nb::arg(), nb::arg().none());
  }
  module.attr("functions") = functions;
  module.attr("kernels") = kernels;
}

}  // namespace tilefill
