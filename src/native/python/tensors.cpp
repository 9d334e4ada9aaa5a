// A tensor's layout is read through the C exchange table of DLPack 1.3, which is far cheaper than
// its attributes. Those serve where there is no table, and for the dtypes that DLPack lacks. Unlike
// Tensor.numpy(), both ways leave its storage resizable.
#include "python/tensors.h"

#include "python/shared.h"

namespace tilefill {

struct DlTensor {
  static constexpr int32_t kCpu = 1, kCuda = 2;

  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // in elements
  uint64_t byte_offset;
};

struct ExchangeTable {
  uint32_t major_version, minor_version;
  const ExchangeTable* earlier;  // for an older version, or null. Versions agree only up to here.
  void* unused[3];
  int (*describe)(void* object, DlTensor* tensor);
};

namespace {

// Null unless `capsule` leads to a table of the version that we know.
const ExchangeTable* exchange_table(nb::handle capsule) {
  constexpr const char* kName = "dlpack_exchange_api";
  if (!PyCapsule_IsValid(capsule.ptr(), kName)) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (table && table->major_version != 1) table = table->earlier;
  return table && table->describe ? table : nullptr;
}

[[noreturn]] void refuse_new_dtype() {
  throw nb::value_error("a tensor's dtype was set during the call; do that before or after it");
}

void locate_by_table(const ExchangeTable& table, nb::handle tensor, const TensorKind& kind,
                     Memory& memory) {
  DlTensor own;
  if (table.describe(tensor.ptr(), &own) != 0) throw nb::python_error();
  if (own.bits * own.lanes != 8 * kind.elements.itemsize()) refuse_new_dtype();
  memory.on_host = own.device_type == DlTensor::kCpu;
  memory.tensor.type_and_device =
      own.code | uint64_t(own.device_type) << 8 | uint64_t(own.device_id) << 32;
  memory.address = own.data ? reinterpret_cast<Size>(own.data) + own.byte_offset : 0;
  memory.shape.assign(own.shape, own.rank);
  memory.strides.assign(own.strides, own.rank);
}

// Sparse and nested tensors, and most wrappers, raise for their address or their shape.
void locate_by_asking(nb::handle tensor, const TensorKind& kind, Memory& memory) {
  memory.on_host = attribute(tensor, TILEFILL_NAME("is_cpu")).is(Py_True);
  memory.tensor.type_and_device = 0;
  if (!memory.on_host) {
    if (!attribute(tensor, TILEFILL_NAME("is_cuda")).is(Py_True))
      throw nb::buffer_error("it is on a device that has no back end");
    const Size index = nb::cast<Size>(call_method(tensor, TILEFILL_NAME("get_device")));
    memory.tensor.type_and_device = uint64_t(DlTensor::kCuda) << 8 | uint64_t(index) << 32;
  }
  memory.address = nb::cast<Size>(call_method(tensor, TILEFILL_NAME("data_ptr")));
  memory.shape = Argument(attribute(tensor, TILEFILL_NAME("shape"))).integers();
  memory.strides = Argument(call_method(tensor, TILEFILL_NAME("stride"))).integers();
  if (!attribute(tensor, TILEFILL_NAME("dtype")).is(kind.dtype)) refuse_new_dtype();
}

// For pairs of a function and an answer.
bool gives_answers(Argument pairs) {
  for (Size i = 0; i < pairs.count(); ++i) {
    const nb::object answer = call(pairs[i][0]);
    if (!answer.is(pairs[i][1]) && !answer.equal(nb::handle(pairs[i][1]))) return false;
  }
  return true;
}

}  // namespace

Tensors::Tensors(nb::handle torch, nb::handle own, nb::handle table)
    : table_(exchange_table(table)),
      tensor_(torch.attr("Tensor")),
      parameter_(torch.attr("nn").attr("Parameter")),
      dtype_(torch.attr("dtype")),
      storage_(torch.attr("UntypedStorage")),
      storage_of_(tensor_.attr("untyped_storage")),
      storage_address_(storage_.attr("data_ptr")),
      storage_bytes_(storage_.attr("nbytes")),
      is_neg_(tensor_.attr("is_neg")),
      is_conj_(tensor_.attr("is_conj")),
      is_inference_(tensor_.attr("is_inference")),
      is_grad_enabled_(torch.attr("is_grad_enabled")),
      is_inference_mode_enabled_(torch.attr("is_inference_mode_enabled")),
      increment_version_(own.attr("increment_version")),
      quiet_answers_(own.attr("QUIET_ANSWERS")),
      is_watched_(own.attr("is_watched")),
      has_function_mode_(own.attr("has_function_mode")),
      describe_dtype_(own.attr("describe_dtype")),
      quantization_(own.attr("cached_quantization")) {}

Extent Tensors::addresses_of_storage(nb::handle storage) const {
  return attempt([&] {  // a tensor of lazy zeros has a size, but raises for its address
    const Size address = nb::cast<Size>(call(storage_address_, storage));
    return Extent{address, address ? address + nb::cast<Size>(call(storage_bytes_, storage)) : 0};
  });
}

bool Tensors::are_watched() const {
  return !gives_answers(quiet_answers_) && call(is_watched_).is(Py_True);
}

bool Tensors::may_have_default_device() const { return call(has_function_mode_).is(Py_True); }

const Tensors::Kind* Tensors::kind_of(nb::handle dtype) const {
  for (const Kind* kind = kinds_.load(); kind; kind = kind->next)
    if (kind->dtype.is(dtype)) return kind;
  // NumPy's may be made without end, so only the built-in ones are kept.
  if (!is_own_dtype(dtype)) {
    const PyArray_Descr* own = as_dtype(dtype);
    if (!PyDataType_ISNUMBER(own) || !dtype.is(dtype_numbered(own->type_num))) return nullptr;
  }
  const nb::object found = call(describe_dtype_, dtype);
  const Argument facts(found);
  const auto is_true = [&](Size i) { return facts[i].object == Py_True; };
  Kind* const kind = new Kind{nb::borrow(dtype), Elements::of_adapter(facts[0]), is_true(1),
                              is_true(2), is_true(3)};
  while (!kinds_.compare_exchange_weak(kind->next, kind)) continue;
  return kind;
}

Elements Tensors::elements_for(nb::handle dtype) const {
  const Kind* kind = attempt([&] { return kind_of(dtype); });
  return kind && !kind->is_quantized ? kind->elements : Elements{};
}

void Tensors::locate(nb::handle tensor, const Kind& kind, Memory& memory) const {
  if (table_ && !kind.is_quantized) {
    locate_by_table(*table_, tensor, kind, memory);
  } else {
    locate_by_asking(tensor, kind, memory);
  }
  if (memory.shape.count() > NPY_MAXDIMS || memory.shape.count() != memory.strides.count() ||
      memory.shape.has_negative()) {
    throw nb::value_error("a tensor can have 64 axes at most");
  }
  for (Size& stride : memory.strides) stride *= kind.elements.itemsize();
  if (memory.shape.has(0)) memory.address = 0;
}

bool Tensors::allows(const Memory& memory) const {
  if (memory.tensor.is_inference && call(is_inference_mode_enabled_).is(Py_False)) return false;
  return !memory.tensor.kind->has_gradients ||
         attribute(memory.inner, TILEFILL_NAME("requires_grad")).is(Py_False) ||
         call(is_grad_enabled_).is(Py_False);
}

bool Tensors::open(nb::handle tensor, Memory& memory, Access access) const {
  return attempt([&] {  // sparse and nested tensors raise, as do those with no memory
    const Kind& kind = *kind_of(attribute(tensor, TILEFILL_NAME("dtype")));
    memory.array = memory.inner = nb::borrow(tensor);
    memory.tensor.kind = &kind;
    memory.tensor.is_inference = access == Access::Write && call(is_inference_, tensor).is(Py_True);
    // The two lazy signs change a tensor's values without changing its memory.
    if (!allows(memory) || call(is_neg_, tensor).is(Py_True) ||
        (kind.is_complex && call(is_conj_, tensor).is(Py_True))) {
      return false;
    }
    memory.elements = kind.elements;
    if (kind.is_quantized) {
      const nb::object quantization =
          call(quantization_, call_method(tensor, TILEFILL_NAME("q_scale")),
               call_method(tensor, TILEFILL_NAME("q_zero_point")));
      memory.elements = {kind.elements.dtype, quantization, {}, memory.array};
    }
    locate(tensor, kind, memory);
    memory.anchor_to(call(storage_of_, tensor));
    return true;
  });
}

void Tensors::watch(Memory& memory) const {
  memory.anchor.check();
  nb::list answers;
  const auto add = [&](nb::object method) { answers.append(nb::make_tuple(method, call(method))); };
  // A storage can be resized behind its tensors' backs, and even get its old address again.
  add(call(storage_of_, memory.inner).attr("nbytes"));
  if (memory.tensor.kind->is_quantized) {
    for (const char* name : {"data_ptr", "numel", "stride", "q_scale", "q_zero_point"})
      add(memory.inner.attr(name));
  }
  memory.tensor.answers = answers;
}

bool Tensors::is_unchanged(const Memory& then) const {
  return attempt([&] {
    if (!allows(then) || !gives_answers(then.tensor.answers)) return false;
    if (then.tensor.kind->is_quantized) return true;
    Memory now;
    locate(then.inner, *then.tensor.kind, now);
    return now.tensor.type_and_device == then.tensor.type_and_device &&
           now.address == then.address && now.shape == then.shape && now.strides == then.strides;
  });
}

void Tensors::mark_written(nb::handle tensor) const {
  call(increment_version_, nb::make_tuple(tensor));
}

nb::object Tensors::view(nb::handle tensor, bool is_new) const {
  const Kind& kind = *kind_of(attribute(tensor, TILEFILL_NAME("dtype")));
  Memory memory;
  memory.elements.dtype = kind.elements.dtype;
  locate(tensor, kind, memory);
  if (is_new) return memory.view(tensor);  // nobody else has it, so it needs no anchor
  const nb::object storage = call(storage_of_, tensor);
  memory.anchor_to(storage);
  memory.anchor.check();
  return memory.view(storage);
}

void bind_tensors(nb::module_& module) {
  module.def(
      "open_tensors",
      [](nb::handle torch, nb::handle own, nb::handle table) {
        const Tensors* tensors = new Tensors(torch, own, table);
        shared()->tensors = tensors;
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def(
      "view_of_tensor",
      [](nb::handle tensor, bool is_new) {
        const Tensors* tensors = shared()->tensors;
        return tensors->view(tensor, is_new);
      },
      nb::arg(), nb::arg() = false);
}

}  // namespace tilefill
