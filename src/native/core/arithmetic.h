// Sizes and strides that throw std::overflow_error instead of wrapping around.
#pragma once

#include <stdexcept>

#include "isa/kernels.h"

namespace tilefill {

[[noreturn, gnu::noinline]] inline void overflow() {
  throw std::overflow_error("a size or stride does not fit in 64 bits");
}

inline Size sum(Size a, Size b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

inline Size product(Size a, Size b) {
  if (__builtin_mul_overflow(a, b, &a) || a == INT64_MIN) overflow();
  return a;
}

}  // namespace tilefill
