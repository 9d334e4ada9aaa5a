// Python code can run between taking an address and using it: a value's __array__, a warning's
// handler, another thread. If that resizes an array, the address points to freed memory. So
// whatever keeps an address keeps an anchor too, and checks it just before the address is used.
#pragma once

#include "python/bindings.h"

namespace tilefill {

// Some bytes, and the owner that could free them: a NumPy array, or a tensor's storage.
class Anchor {
 public:
  Anchor() = default;
  Anchor(nb::object owner, Extent addresses) : owner_(std::move(owner)), addresses_(addresses) {}
  // For a NumPy array, or a tuple of a storage and the address, shape, strides and item size of a
  // view on a device. It is empty for anything else, and for memory that no known owner can move.
  explicit Anchor(nb::handle object);

  explicit operator bool() const { return bool(owner_); }
  nb::handle owner() const { return owner_; }
  // Whether the owner still has the bytes.
  bool holds() const;
  // Raises ValueError unless it does. The message names the item, if one is given.
  void check(Size item = -1) const {
    if (!holds()) refuse(item);
  }
  // While the result lives, NumPy refuses to resize the owner. It is null for a storage: PyTorch
  // has no such means, for its own operations either.
  nb::object pin() const;

 private:
  [[noreturn]] static void refuse(Size item);

  nb::object owner_;
  Extent addresses_;
};

// As `Anchor(array).check()`, but quick for an array that owns its memory.
inline void check_in_place(nb::handle array) {
  if (!PyArray_CHKFLAGS(as_array(array), NPY_ARRAY_OWNDATA)) Anchor(array).check();
}

// Makes anchors know a library's storages, which have `data_ptr()` and `nbytes()`.
void anchor_storages_of(nb::handle storage_type);

}  // namespace tilefill
