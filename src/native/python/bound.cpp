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

// `dtype` is the one that it has now.
Watch watch_array(PyArrayObject* array, PyArray_Descr* dtype, bool is_written) {
  const int rank = PyArray_NDIM(array);
  return [array, dtype, data = PyArray_DATA(array), is_written,
          shape = std::vector(PyArray_DIMS(array), PyArray_DIMS(array) + rank),
          strides = std::vector(PyArray_STRIDES(array), PyArray_STRIDES(array) + rank)] {
    return PyArray_DATA(array) == data && (!is_written || PyArray_ISWRITEABLE(array)) &&
           (PyArray_DESCR(array) == dtype || PyArray_EquivTypes(PyArray_DESCR(array), dtype)) &&
           holds(shape, PyArray_DIMS(array), PyArray_NDIM(array)) &&
           holds(strides, PyArray_STRIDES(array), PyArray_NDIM(array));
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
  Bound(nb::handle result, nb::handle prepare, nb::handle mark, nb::handle whole_run)
      : result_(keep(result)),
        prepare_(keep(prepare)),
        mark_(keep(mark)),
        whole_run_(keep(whole_run)) {
    renew();
  }

  // `watched` is a NumPy array, a tuple that starts with a reader and a tensor, or a function whose
  // answer must stay.
  void watch(nb::handle watched, nb::handle problem, bool is_written) {
    const auto add = [&](Watch watch) { watches_.emplace_back(std::move(watch), keep(problem)); };
    if (PyArray_Check(keep(watched).ptr())) {
      const nb::handle dtype = keep(watched.attr("dtype"));
      add(watch_array(as_array(watched), as_dtype(dtype), is_written));
      if (Anchor anchor(watched); anchor && !anchor.owner().is(watched))
        add([anchor] { return anchor.holds(); });
    } else if (PyTuple_Check(watched.ptr())) {
      add(watch_tensor(nb::cast<const TensorReader&>(watched[0]), watched[1]));
    } else {
      add([watched, answer = keep(call(watched))] { return call(watched).equal(answer); });
    }
  }

  // While `test()` is true, and `excuse()` is not, each call makes all the checks of Kernel.run.
  void doubt(nb::handle test, nb::handle excuse) { doubts_.emplace_back(keep(test), keep(excuse)); }

  nb::object run() {
    for (const auto& [holds, problem] : watches_)
      if (!holds()) throw nb::value_error(nb::str(problem).c_str());
    const auto is_true = [](nb::handle function) { return PyObject_IsTrue(call(function).ptr()); };
    for (const auto& [test, excuse] : doubts_)
      if (is_true(test) && (excuse.is_none() || !is_true(excuse))) return call(whole_run_);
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
  nb::handle result_, prepare_, mark_, whole_run_;
  std::vector<std::pair<Watch, nb::handle>> watches_;  // each with its error message
  std::vector<std::pair<nb::handle, nb::handle>> doubts_;
  Size version_ = 0;
};

}  // namespace

void bind_bound(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Bound::traverse)}, {}};
  nb::class_<Bound>(module, "Bound", nb::type_slots(slots))
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle>(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def("doubt", &Bound::doubt, nb::arg(), nb::arg().none())
      .def("watch", &Bound::watch)
      .def("run", &Bound::run);
}

}  // namespace tilefill
