// Sizes and strides that throw std::overflow_error instead of wrapping around.
#pragma once

#include <stdexcept>

#include "isa/kernels.h"

namespace tilefill {

[[noreturn]] TILEFILL_NOINLINE inline void overflow() {
  throw std::overflow_error("a size or stride does not fit in 64 bits");
}

inline Size sum(Size a, Size b) {
  if (sum_overflows(a, b, a)) overflow();
  return a;
}

inline Size product(Size a, Size b) {
  if (product_overflows(a, b, a) || a == INT64_MIN) overflow();
  return a;
}

// How many parts of this size it takes to cover `size`, which is 1 or more.
inline Size parts_of(Size size, Size part) { return (size - 1) / part + 1; }

// The bytes from `low` up to `high`, relative to an array's first element.
struct Extent {
  Size low = 0;
  Size high = 0;

  // Widens by `length` elements `stride` apart. Throws std::overflow_error past 63 bits.
  void add_axis(Size length, Size stride) {
    if (stride == 0 || length < 2) return;
    Size& side = stride < 0 ? low : high;
    side = sum(side, product(length - 1, stride));
  }
  bool contains(const Extent& other) const { return low <= other.low && other.high <= high; }
  bool overlaps(const Extent& other) const { return low < other.high && other.low < high; }
};

}  // namespace tilefill
