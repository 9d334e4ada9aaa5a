// Opens PyTorch's tensors. No other native file knows of PyTorch.
#pragma once

#include <atomic>

#include "python/memory.h"

namespace tilefill {

// What follows from a tensor's dtype.
struct TensorKind {
  nb::object dtype;
  Elements elements;
  bool is_quantized, has_gradients, is_complex;
  const TensorKind* next = nullptr;  // in the list of those that have been met
};

class Tensors {
 public:
  // `own` is the module tilefill._libraries.torch.adapter. `table` is DLPack's capsule, or None.
  Tensors(nb::handle torch, nb::handle own, nb::handle table);

  bool is_tensor(nb::handle x) const { return x.type().is(tensor_) || x.type().is(parameter_); }
  bool is_tensor_class(nb::handle x) const { return x.is(tensor_); }
  bool is_own_dtype(nb::handle x) const { return x.type().is(dtype_); }
  bool is_storage(nb::handle x) const { return x.type().is(storage_); }
  Extent addresses_of_storage(nb::handle storage) const;

  // Whether a tracer or a transform may make a tensor stand for more than its memory.
  bool are_watched() const;
  // Whether a new tensor may belong on another device than the CPU.
  bool may_have_default_device() const;
  // For CPU tensors of PyTorch's or NumPy's `dtype`. Null if there are none.
  Elements elements_for(nb::handle dtype) const;

  // As in Opener, but this also takes a tensor on a device, or of a subclass.
  bool open(nb::handle tensor, Memory& memory, Access access) const;
  void watch(Memory& memory) const;
  bool is_unchanged(const Memory& memory) const;
  // Tells autograd that a tensor has new values.
  void mark_written(nb::handle tensor) const;

  // For the general route, which has made the checks of `open` itself, or needs none.
  nb::object view(nb::handle tensor, bool is_new) const;

 private:
  using Kind = TensorKind;

  const Kind* kind_of(nb::handle dtype) const;
  void locate(nb::handle tensor, const Kind& kind, Memory& memory) const;
  // Whether autograd lets us touch an opened tensor just now.
  bool allows(const Memory& memory) const;

  const struct ExchangeTable* table_;                // or null
  nb::object tensor_, parameter_, dtype_, storage_;  // types
  nb::object storage_of_, storage_address_, storage_bytes_, is_neg_, is_conj_, is_inference_;
  nb::object is_grad_enabled_, is_inference_mode_enabled_, increment_version_;
  nb::object quiet_answers_, is_watched_, has_function_mode_, describe_dtype_, quantization_;

  // It only grows, so pointers stay good, and threads read it with no lock.
  mutable std::atomic<const Kind*> kinds_{nullptr};
};

}  // namespace tilefill
