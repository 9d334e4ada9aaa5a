// Kernel.run, for tensors of the types that the kernel has seen. It returns None for any others.
#include <cstring>

#include "python/fast_path.h"

namespace tilefill {
namespace {

// The fields of the named tuples in tilefill/kernels/_quick.py, and of an adapter's Opener.
enum Setup {
  kRecipe,
  kBackend,
  kDtype,
  kCounts,
  kSlots,
  kFixed,
  kReshape,
  kOpeners,
  kHome,
  kPrograms
};
enum Slot { kKey, kHeld, kShape, kRole };
enum Role { kSource, kConstant, kUnread };
enum Opener {
  kRead,
  kWrite,
  kRefusals,
  kWriteRefusals,
  kUnwrap,
  kIsShut,
  kMark,
  kAllocate,
  kFinish
};

constexpr Size kMostPrograms = 64;  // of one kernel

bool has_shape(PyArrayObject* array, Argument shape) {
  if (PyArray_NDIM(array) != shape.count()) return false;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    if (PyArray_DIM(array, axis) != shape[axis].integer()) return false;
  return true;
}

// Whether an input that decides the shape, or is left out, is given as it was configured.
bool is_same(nb::handle given, nb::handle configured) {
  if (configured.is_none() || !PyArray_CheckExact(given.ptr())) return given.is(configured);
  PyArrayObject *a = as_array(given), *b = as_array(configured);
  return PyArray_DESCR(a) == PyArray_DESCR(b) && PyArray_SAMESHAPE(a, b) &&
         PyArray_IS_C_CONTIGUOUS(a) &&
         !std::memcmp(PyArray_DATA(a), PyArray_DATA(b), PyArray_NBYTES(a));
}

class KernelRun {
 public:
  explicit KernelRun(Argument setup) : setup_(setup), home_(nb::borrow(setup[kHome].object)) {}

  nb::object operator()(nb::handle out, Argument window, const nb::dict& inputs) {
    if (!open_inputs(inputs)) return nb::none();
    call_.counts = nb::borrow(setup_[kCounts].object);
    call_.backend = nb::borrow(setup_[kBackend].object);
    call_.window = window;
    const nb::object opener = out.is_none() ? home_ : opener_for(out);
    if (!is_open(opener)) return nb::none();
    const Argument steps{opener.ptr()};
    if (out.is_none()) {
      call_.allocate = nb::borrow(steps[kAllocate].object);
      const nb::object made = plan_and_run();
      return made.is_none() || !steps[kFinish].is_given() ? made
                                                          : call(steps[kFinish].object, made);
    }
    const nb::object array = unwrapped(out, steps);
    call_.out = view(array, steps, true);
    if (!call_.out || !write()) return nb::none();
    if (steps[kMark].is_given()) call(steps[kMark].object, nb::make_tuple(array));
    return nb::borrow(out);
  }

 private:
  nb::object plan_and_run() {
    NativePlan plan(call_.source);
    return plan.follow(setup_[kRecipe]) ? run_plain(plan, call_) : nb::none();
  }

  bool write() {
    PyObject* const programs = setup_[kPrograms].object;
    const nb::object key = layouts();
    nb::object program = nb::borrow(PyDict_GetItem(programs, key.ptr()));
    if (program && are_plain(call_.source, call_.constant, call_.counts, call_.out)) {
      run_program(nb::cast<const Program&>(program), call_.out, call_.source, call_.constant,
                  call_.counts, nb::none());
      return true;
    }
    call_.kept = &program;
    if (plan_and_run().is_none()) return false;
    if (PyDict_Size(programs) >= kMostPrograms) PyDict_Clear(programs);
    if (program) nb::borrow(programs)[key] = program;
    return true;
  }

  // All that a program depends on and that may differ from run to run.
  nb::object layouts() const {
    std::vector<Size> numbers;
    numbers.reserve(32);
    numbers.push_back(registry_version());
    for (nb::handle operand : {call_.out, call_.source}) {
      PyArrayObject* array = as_array(operand);
      numbers.push_back(PyArray_NDIM(array));
      for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
        numbers.push_back(PyArray_DIM(array, axis)), numbers.push_back(PyArray_STRIDE(array, axis));
    }
    if (const Argument window = call_.window; window.is_given()) {
      numbers.push_back(window.count());
      for (Size axis = 0; axis < window.count(); ++axis)
        for (Size bound = 0; bound < 3; ++bound) numbers.push_back(window[axis][bound].integer());
    }
    return nb::bytes(numbers.data(), numbers.size() * sizeof(Size));
  }

  bool open_inputs(const nb::dict& inputs) {
    const Argument slots = setup_[kSlots];
    size_t known = 0;
    for (Size i = 0; i < slots.count(); ++i) {
      const Argument slot = slots[i];
      const Size role = slot[kRole].integer();
      PyObject* const given = PyDict_GetItem(inputs.ptr(), slot[kKey].object);
      if (role == kUnread && !given) continue;
      nb::object tensor = nb::borrow(given ? given : slot[kHeld].object);
      if (slot[kKey].is_given()) {  // or else it is a stored value
        const nb::object opener = opener_for(tensor);
        if (!is_open(opener)) return false;
        tensor = view(unwrapped(tensor, {opener.ptr()}), {opener.ptr()}, false);
        if (!tensor || !has_shape(as_array(tensor), slot[kShape])) return false;
        known += given != nullptr;
        if (i == 0) home_ = opener;
      }
      if (role != kUnread) (role == kSource ? call_.source : call_.constant) = tensor;
    }
    if (known < inputs.size()) {
      for (const auto [key, configured] : nb::borrow<nb::dict>(setup_[kFixed].object)) {
        PyObject* const given = PyDict_GetItem(inputs.ptr(), key.ptr());
        known += given && is_same(given, configured);
      }
    }
    if (setup_[kReshape].is_given()) call_.source = call(setup_[kReshape].object, call_.source);
    return known == inputs.size() && !call_.source.is_none();
  }

  nb::object opener_for(nb::handle tensor) const {
    PyObject* const opener = PyDict_GetItem(setup_[kOpeners].object, tensor.type().ptr());
    return opener ? nb::borrow(opener) : nb::none();
  }

  // A library is asked only once in a row.
  bool is_open(nb::handle opener) {
    if (opener.is_none()) return false;
    const Argument is_shut = Argument{opener.ptr()}[kIsShut];
    if (!is_shut.is_given() || is_shut.object == asked_.ptr()) return true;
    asked_ = nb::borrow(is_shut.object);
    return call(asked_).is(Py_False);
  }

  static nb::object unwrapped(nb::handle tensor, Argument opener) {
    return opener[kUnwrap].is_given() ? call(opener[kUnwrap].object, tensor) : nb::borrow(tensor);
  }

  static bool is_refused(nb::handle array, Argument refusals) {
    for (Size i = 0; i < refusals.count(); ++i) {
      const Argument test = refusals[i][0], excuse = refusals[i][1];
      if (call(test.object, array).is(Py_False)) continue;
      if (!excuse.is_given() || call(excuse.object).is(Py_False)) return true;
    }
    return false;
  }

  // Null unless it turns out to be a plain array of the kernel's dtype.
  nb::object view(nb::object array, Argument opener, bool writes) const {
    PyArray_Descr* const dtype = as_dtype(setup_[kDtype].object);
    const Argument open = opener[writes ? kWrite : kRead];
    try {
      if (array.is_none() || is_refused(array, opener[writes ? kWriteRefusals : kRefusals]))
        return {};
      if (open.is_row()) {
        Layout layout;
        const auto& reader = nb::cast<const TensorReader&>(nb::handle(open[0].object));
        const Size kind = reader.describe(array, PyDataType_ELSIZE(dtype), layout);
        return kind == open[1].integer() ? reader.view(array, dtype, layout) : nb::object();
      }
      if (open.is_given()) array = call(open.object, array);
    } catch (nb::python_error& error) {
      return error.restore(), forget_error(), nb::object();
    } catch (const nb::builtin_exception&) {
      return {};
    }
    const bool is_plain = PyArray_CheckExact(array.ptr()) &&
                          PyArray_EquivTypes(PyArray_DESCR(as_array(array)), dtype);
    return is_plain ? array : nb::object();
  }

  const Argument setup_;
  nb::object home_, asked_;
  PlainCall call_{nb::none()};
};

}  // namespace

void bind_configured(nb::module_& module) {
  const auto run = [](nb::tuple setup, nb::handle out, nb::handle window, nb::dict inputs) {
    return KernelRun(Argument{setup.ptr()})(out, {window.ptr()}, inputs);
  };
  module.def("run_configured", run, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
}

}  // namespace tilefill
