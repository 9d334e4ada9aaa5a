// From a loop for each axis of a plan to the fewest loops over the widest items.
#pragma once

#include "core/loops.h"

namespace tilefill {

struct Keep {
  bool order = false;  // of the loops, which decides the corners of a sided constant
  bool items = false;  // for a conversion, in which each number is an item of its own

  bool operator==(Keep other) const { return order == other.order && items == other.items; }
};

// No loop may be empty. Throws std::overflow_error for strides that reach past 63 bits.
void lower(Nest& nest, Keep keep);

}  // namespace tilefill
