// Kernel.run and Kernel.bind: a configured kernel's draft becomes a request once it has its
// tensors.
#include <cstring>

#include "python/calls/call.h"
#include "python/shared.h"

namespace tilefill {
namespace {

// The fields of Draft and of Operand, in tilefill/kernels/_definition.py.
enum { kRecipe, kAdapter, kSource, kConstant, kCounts, kFlattens, kCrop };
enum { kKey, kOwnAdapter, kTensor };
// The fields of PlanKernel._native.
enum { kDraft, kPlan, kHeld, kSpecs, kFixed, kBackend };

// Whether an input that decides the shape, or is left out, is given as it was configured.
bool is_same(nb::handle given, nb::handle configured) {
  if (configured.is_none() || !PyArray_CheckExact(given.ptr())) return given.is(configured);
  PyArrayObject *a = as_array(given), *b = as_array(configured);
  return PyArray_DESCR(a) == PyArray_DESCR(b) && PyArray_SAMESHAPE(a, b) &&
         PyArray_IS_C_CONTIGUOUS(a) &&
         !std::memcmp(PyArray_DATA(a), PyArray_DATA(b), PyArray_NBYTES(a));
}

// Opens the tensors, and holds each to its spec. `inputs` is the call's own dictionary.
bool open_tensors(Call& call, Argument kernel, nb::handle out, const nb::dict& inputs) {
  const Argument draft = kernel[kDraft];
  const Elements configured = call.result = Elements::of_adapter(draft[kAdapter]);
  const auto open = [&](nb::handle key, nb::handle tensor, Memory& memory) {
    const Argument spec = nb::handle(PyDict_GetItem(kernel[kSpecs].object, key.ptr()));
    return spec.object && open_tensor(call.opener, tensor, memory) &&
           memory.elements.are_same_as(configured) && memory.shape == spec[1].integers();
  };
  // A value that the kernel keeps has an empty key.
  const auto open_operand = [&](Argument operand, Memory& memory) {
    if (!operand.is_given()) return true;
    if (operand[kKey].is("")) return memory.read_view(operand[kTensor]), true;
    const nb::handle given = PyDict_GetItem(inputs.ptr(), operand[kKey].object);
    return open(
        operand[kKey],
        given ? given : nb::handle(PyDict_GetItem(kernel[kHeld].object, operand[kKey].object)),
        memory);
  };
  if (!open_operand(draft[kSource], call.source) || !open_operand(draft[kConstant], call.constant))
    return false;
  // A new output is like the source or, if that is a value of the kernel's, the input.
  if (!draft[kSource][kKey].is("")) call.result = call.source.elements;

  for (const auto [key, given] : inputs) {
    if (const nb::handle fixed = PyDict_GetItem(kernel[kFixed].object, key.ptr())) {
      if (!is_same(given, fixed)) return false;
    } else if (!PyDict_Contains(kernel[kSpecs].object, key.ptr())) {
      return false;
    } else if (!given.is(call.source.array) && !given.is(call.constant.array)) {
      Memory unread;
      if (!open(key, given, unread)) return false;
      if (draft[kSource][kKey].is("")) call.result = unread.elements;
    }
  }
  return out.is_none() || (open_tensor(call.opener, out, call.out, Access::Write) &&
                           call.out.elements.are_same_as(configured));
}

// Gives the source the shape that the recipe is for, and plans the call.
bool plan(Call& call, Argument kernel, nb::handle window) {
  const Argument draft = kernel[kDraft], crop = draft[kCrop];
  Memory& source = call.source;
  if (draft[kFlattens].object == Py_True && !flatten(source)) return false;
  for (Size axis = 0; crop.is_given() && axis < source.shape.count(); ++axis) {
    const Size start = crop[axis][0].integer(), end = crop[axis][1].integer();
    if (start < 0 || end < start || end > source.shape[axis]) return false;
    source.address += start * source.strides[axis], source.shape[axis] = end - start;
  }
  if (draft[kCounts].is_given())
    call.counts = &nb::cast<const OwnedCounts&>(nb::handle(draft[kCounts]));
  call.backend = kernel[kBackend];
  call.window = window;
  call.plan = rules::given(kernel[kPlan]);
  return true;
}

nb::object run(const nb::tuple& kernel, nb::handle out, nb::handle window, const nb::dict& inputs) {
  Call call;
  const bool is_ready = open_tensors(call, kernel, out, inputs) && plan(call, kernel, window);
  const nb::object result = is_ready ? write(call) : nb::object();
  return result ? result : nb::none();
}

// A request whose operands were opened once, and are only watched from then on.
class Bound {
 public:
  // `general` takes each call for which anything has changed.
  Bound(nb::tuple kernel, nb::handle out, nb::object window, const nb::dict& inputs,
        nb::object general)
      : kernel_(std::move(kernel)), general_(std::move(general)) {
    if (!open_tensors(call_, kernel_, out, inputs)) return;
    whole_source_ = call_.source;
    is_ready_ = plan(call_, kernel_, window) && prepared_.prepare(call_);
    registry_version_ = shared()->registry_version;
  }

  nb::object run() {
    Opener opener;
    if (!is_ready_ || !is_ours() || !opener.is_unchanged(whole_source_, Access::Read) ||
        !opener.is_unchanged(call_.constant, Access::Read) ||
        !opener.is_unchanged(call_.out, Access::Write)) {
      return call(general_);
    }
    prepared_.rerun(call_);
    return call_.out.array;
  }

  // So that the collector sees a cycle through a tensor's attributes.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    const Bound& bound = *nb::inst_ptr<Bound>(self);
    const Call& call = bound.call_;
    Py_VISIT(bound.kernel_.ptr());
    Py_VISIT(bound.general_.ptr());
    Py_VISIT(call.result.quantized.ptr());
    for (const Memory* each : {&bound.whole_source_, &call.source, &call.constant, &call.out}) {
      for (nb::handle held : {each->array, each->inner, each->elements.quantized})
        Py_VISIT(held.ptr());
    }
    return 0;
  }

 private:
  bool is_ours() const {
    const Size version = shared()->registry_version;
    return version == registry_version_ || is_built_in(call_.plan->kernel, call_.backend);
  }

  nb::tuple kernel_;
  nb::object general_;
  Call call_;
  Memory whole_source_;  // before it was flattened or cropped
  Prepared prepared_;
  bool is_ready_ = false;
  Size registry_version_ = 0;
};

}  // namespace

void bind_drafts(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("run_kernel", run, nb::arg(), any, any, nb::arg());
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(Bound::traverse)}, {}};
  nb::class_<Bound>(module, "Bound", nb::type_slots(slots))
      .def(nb::init<nb::tuple, nb::handle, nb::object, const nb::dict&, nb::object>(), nb::arg(),
           nb::arg(), any, nb::arg(), nb::arg())
      .def("run", &Bound::run);
}

}  // namespace tilefill
