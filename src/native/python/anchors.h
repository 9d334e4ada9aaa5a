// Python code can run between taking an address and using it: a value's __array__, a warning's
// handler, another thread. If that resizes an array, the address points to freed memory. So
// whatever keeps an address keeps an anchor too, and checks it just before the address is used.
#pragma once

#include "python/bindings.h"

namespace tilefill {

// Some addresses, and the owner that could free them: a NumPy array, or a tensor's storage.
class Anchor {
 public:
  Anchor() = default;
  // `holder` is a storage, or a NumPy array that may be a view. The anchor is empty if there are
  // no addresses, or if no known owner can move them.
  Anchor(nb::handle holder, Extent addresses);

  explicit operator bool() const { return bool(owner_); }
  nb::handle owner() const { return owner_; }
  // Whether the owner still has the addresses.
  bool holds() const { return !owner_ || is_in_owner(); }
  // Raises ValueError unless it does. The message names the item, if one is given.
  TILEFILL_INLINE void check(Size item = -1) const {
    if (!holds()) refuse(item);
  }
  // While the result lives, NumPy refuses to resize the owner. It is null for a storage: PyTorch
  // has no such means, for its own operations either.
  nb::object pin() const;

 private:
  bool is_in_owner() const;
  [[noreturn]] static void refuse(Size item);

  nb::object owner_;
  Extent addresses_;
};

}  // namespace tilefill
