// What Kernel.bind returns: a prepared write, and the few checks that cannot be made only once.
// In Python they would cost more than a small write.
#include <functional>

#include "python/fast_path.h"

namespace tilefill {
namespace {

// Whether a tensor still lies where it did. The objects that it looks at are borrowed.
using Watch = std::function<bool()>;

bool holds(const std::vector<npy_intp>& kept, const npy_intp* values, int count) {
  return std::equal(kept.begin(), kept.end(), values, values + count);
}

Watch watch_array(PyArrayObject* array) {
  const int rank = PyArray_NDIM(array);
  return [array, data = PyArray_DATA(array), itemsize = PyArray_ITEMSIZE(array),
          shape = std::vector(PyArray_DIMS(array), PyArray_DIMS(array) + rank)] {
    return PyArray_DATA(array) == data && PyArray_ITEMSIZE(array) == itemsize &&
           holds(shape, PyArray_DIMS(array), PyArray_NDIM(array));
  };
}

Watch watch_tensor(const TensorReader& reader, nb::handle tensor) {
  Layout then;
  const uint64_t kind = reader.describe(tensor, 1, then);
  return [reader, tensor, kind, address = then.address,
          shape = std::vector(then.shape, then.shape + then.rank),
          strides = std::vector(then.strides, then.strides + then.rank)] {
    Layout now;
    return reader.describe(tensor, 1, now) == kind && now.address == address &&
           holds(shape, now.shape, now.rank) && holds(strides, now.strides, now.rank);
  };
}

class Bound {
 public:
  Bound(nb::handle result, nb::handle prepare, nb::handle mark)
      : result_(keep(result)), prepare_(keep(prepare)), mark_(keep(mark)) {
    renew();
  }

  // `watched` is a NumPy array, a tuple that starts with a reader and a tensor, or a function whose
  // answer must stay.
  void watch(nb::handle watched, nb::handle problem) {
    const auto add = [&](Watch watch) { watches_.emplace_back(std::move(watch), keep(problem)); };
    if (PyArray_Check(keep(watched).ptr())) {
      // The array that owns the memory can be resized under its views.
      for (PyObject* array = watched.ptr(); array && PyArray_Check(array);
           array = PyArray_BASE(as_array(array))) {
        add(watch_array(as_array(keep(array))));
      }
    } else if (PyTuple_Check(watched.ptr())) {
      add(watch_tensor(nb::cast<const TensorReader&>(watched[0]), watched[1]));
    } else {
      add([watched, answer = keep(call(watched))] { return call(watched).equal(answer); });
    }
  }

  nb::object run() {
    for (const auto& [holds, problem] : watches_)
      if (!holds()) throw nb::value_error(nb::str(problem).c_str());
    if (version_ != registry_version()) renew();
    const nb::object step = nb::borrow(PyList_GET_ITEM(kept_.ptr(), 0));
    if (const Argument parts{step.ptr()}; parts.is_row()) {
      run_program(nb::cast<const Program&>(nb::handle(parts[0].object)), parts[1].object,
                  parts[2].object, parts[3].object, parts[4].object, nb::none());
    } else {
      call(step);
    }
    if (!mark_.is_none()) call(mark_);
    return nb::borrow(result_);
  }

  // So that the collector sees a cycle through a runtime's own tensor.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Bound>(self)->kept_.ptr());
    return 0;
  }

 private:
  nb::handle keep(nb::handle object) {
    kept_.append(object);
    return object;
  }

  void renew() {
    const Size version = registry_version();
    kept_[0] = call(prepare_);
    version_ = version;
  }

  // Every object that is used here. The first writes: a function, or a Program and its operands.
  nb::list kept_ = nb::list(nb::make_tuple(nb::none()));
  nb::handle result_, prepare_, mark_;
  std::vector<std::pair<Watch, nb::handle>> watches_;  // each with its error message
  Size version_ = 0;
};

}  // namespace

void bind_bound(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Bound::traverse)}, {}};
  nb::class_<Bound>(module, "Bound", nb::type_slots(slots))
      .def(nb::init<nb::handle, nb::handle, nb::handle>(), nb::arg(), nb::arg(), nb::arg().none())
      .def("watch", &Bound::watch)
      .def("run", &Bound::run);
}

}  // namespace tilefill
