// Kernel.run and Kernel.bind: a configured kernel's draft becomes a request once it has its
// tensors.
#include <cstring>

#include "python/calls/call.h"
#include "python/shared.h"

namespace tilefill {
namespace {

// Whether an input that decides the shape, or is left out, is given as it was configured.
bool is_same(nb::handle given, nb::handle configured) {
  if (configured.is_none() || !PyArray_CheckExact(given.ptr())) return given.is(configured);
  PyArrayObject *a = as_array(given), *b = as_array(configured);
  return PyArray_DESCR(a) == PyArray_DESCR(b) && PyArray_SAMESHAPE(a, b) &&
         PyArray_IS_C_CONTIGUOUS(a) &&
         !std::memcmp(PyArray_DATA(a), PyArray_DATA(b), PyArray_NBYTES(a));
}

// Lets the collector see a cycle through a tensor's attributes.
template <class Holder>
const PyType_Slot kCollected[] = {
    {Py_tp_traverse, reinterpret_cast<void*>(+[](PyObject* self, visitproc visit, void* arg) {
       Py_VISIT(Py_TYPE(self));
       if (!nb::inst_ready(self)) return 0;
       for (nb::handle held : nb::inst_ptr<Holder>(self)->held()) Py_VISIT(held.ptr());
       return 0;
     })},
    {}};

// The twin of Draft in tilefill/kernels/_definition.py.
class Draft {
 public:
  // `fixed` has the inputs that a run may repeat, but not replace.
  Draft(nb::handle kernel, nb::dict fixed) : fixed_(std::move(fixed)) {
    const nb::object draft = keep(kernel.attr("_draft")), counts = draft.attr("counts");
    plan_ = rules::given(keep(kernel.attr("_plan")));
    elements_ = Elements::of_adapter(draft.attr("adapter"));
    backend_ = keep(kernel.attr("backend"));
    counts_ = counts.is_none() ? nullptr : &nb::cast<const OwnedCounts&>(counts);
    flattens_ = nb::cast<bool>(draft.attr("flattens"));
    crop_ = keep(draft.attr("crop"));
    // An operand has a key, an adapter and a tensor. A value that the kernel keeps has no key.
    const nb::object source = draft.attr("source"), constant = draft.attr("constant");
    for (const auto [key, tensor] : nb::dict(kernel.attr("_inputs"))) {
      const auto is_for = [key = key](nb::handle operand) {
        return !operand.is_none() && key.equal(operand[0]);
      };
      const nb::object shape = kernel.attr("_specs")[key][1];
      inputs_.push_back({keep(key), keep(tensor), Argument(shape).integers(),
                         is_for(source)     ? &Request::source
                         : is_for(constant) ? &Request::constant
                                            : nullptr});
    }
    if (Argument(source)[0].is("")) value_ = {Argument(source)[2], &Request::source};
    if (Argument(constant)[0].is("")) value_ = {Argument(constant)[2], &Request::constant};
  }

  // Opens the tensors, and holds each to its spec. `given` is the call's own dictionary.
  bool open(Call& call, nb::handle out, const nb::dict& given) const {
    call.result = elements_;
    if (value_.first) (call.*value_.second).read_view(value_.first);
    size_t known = 0;
    for (const Input& input : inputs_) {
      const nb::handle other =
          given.size() ? PyDict_GetItem(given.ptr(), input.key.ptr()) : nullptr;
      known += bool(other);
      if (!other && !input.role) continue;
      Memory unread;
      Memory& memory = input.role ? call.*input.role : unread;
      if (!open_tensor(call.opener, other ? other : input.tensor, memory) ||
          !memory.elements.are_same_as(elements_) || memory.shape != input.shape) {
        return false;
      }
      if (&input == &inputs_[0]) call.result = memory.elements;  // a new output is like the first
    }
    for (const auto [key, tensor] : given) {
      const nb::handle configured = PyDict_GetItem(fixed_.ptr(), key.ptr());
      known += configured && is_same(tensor, configured);
    }
    if (known != given.size()) return false;
    if (out.is_none()) return !call.result.adapter || !call.opener.is_watched();
    return open_tensor(call.opener, out, call.out, Access::Write) &&
           call.out.elements.are_same_as(elements_);
  }

  // Also gives the source the shape that the plan is for.
  bool plan(Call& call, nb::handle window) const {
    Memory& source = call.source;
    if (flattens_ && !flatten(source)) return false;
    for (Size axis = 0; crop_.is_given() && axis < source.shape.count(); ++axis) {
      const Size start = crop_[axis][0].integer(), end = crop_[axis][1].integer();
      if (start < 0 || end < start || end > source.shape[axis]) return false;
      source.address += start * source.strides[axis], source.shape[axis] = end - start;
    }
    call.plan = plan_, call.counts = counts_, call.backend = backend_, call.window = window;
    call.recurs = true;
    return true;
  }

  nb::object run(nb::handle out, nb::handle window, const nb::dict& inputs) const {
    Call call;
    const nb::object result =
        open(call, out, inputs) && plan(call, window) ? write(call) : nb::object();
    return result ? result : nb::none();
  }

  std::vector<nb::handle> held() const { return {kept_}; }

 private:
  struct Input {
    nb::handle key, tensor;
    Sizes shape;
    Memory Request::* role;  // null for one that is only checked, if a run is given it
  };

  nb::object keep(nb::handle object) { return kept_.append(object), nb::borrow(object); }

  nb::list kept_;  // owns what the handles below point to
  nb::dict fixed_;
  Plan plan_;
  Elements elements_;
  nb::handle backend_;
  const OwnedCounts* counts_;
  bool flattens_;
  Argument crop_;
  std::vector<Input> inputs_;
  std::pair<nb::handle, Memory Request::*> value_;
};

// A request whose operands were opened once, and are only watched from then on.
class Bound {
 public:
  // `general` takes each call for which anything has changed.
  Bound(nb::pointer_and_handle<Draft> draft, nb::handle out, nb::handle window,
        const nb::dict& inputs, nb::object general)
      : draft_(nb::borrow(draft.h)), general_(std::move(general)) {
    if (!draft.p->open(call_, out, inputs)) return;
    whole_source_ = call_.source;
    for (Memory* each : {&whole_source_, &call_.constant, &call_.out}) Opener::watch(*each);
    registry_version_ = shared()->registry_version;
    is_ready_ = draft.p->plan(call_, window) && prepared_.prepare(call_);
  }

  nb::object run() const {
    Opener opener;
    if (!is_ready_ || !is_ours() || !opener.is_unchanged(whole_source_, Access::Read) ||
        !opener.is_unchanged(call_.constant, Access::Read) ||
        !opener.is_unchanged(call_.out, Access::Write)) {
      return call(general_);
    }
    prepared_.rerun(call_);
    return call_.out.array;
  }

  std::vector<nb::handle> held() const {
    std::vector<nb::handle> all{draft_, general_, call_.result.quantized};
    for (const Memory* each : {&whole_source_, &call_.source, &call_.constant, &call_.out})
      all.insert(all.end(),
                 {each->array, each->inner, each->elements.quantized, each->tensor.answers});
    return all;
  }

 private:
  bool is_ours() const {
    const Size version = shared()->registry_version;
    return version == registry_version_ || is_built_in(call_.plan->kernel, call_.backend);
  }

  nb::object draft_, general_;
  Call call_;
  Memory whole_source_;  // before it was flattened or cropped
  Prepared prepared_;
  bool is_ready_ = false;
  Size registry_version_ = 0;
};

}  // namespace

void bind_drafts(nb::module_& module) {
  const auto some = nb::arg();
  const auto any = nb::arg().none();
  nb::class_<Draft>(module, "Draft", nb::type_slots(kCollected<Draft>))
      .def(nb::init<nb::handle, nb::dict>())
      .def("run", &Draft::run, any, any, some);
  using Given = nb::handle;
  nb::class_<Bound>(module, "Bound", nb::type_slots(kCollected<Bound>))
      .def(nb::init<nb::pointer_and_handle<Draft>, Given, Given, const nb::dict&, nb::object>(),
           some, some, any, some, some)
      .def("run", &Bound::run);
}

}  // namespace tilefill
