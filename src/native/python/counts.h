#pragma once

#include "python/memory.h"

namespace tilefill {

// A count for each index, summed, with the int64 vector that holds them.
struct OwnedCounts {
  Memory memory;
  Counts counts;

  // Throws as Counts does.
  explicit OwnedCounts(nb::handle values);
};

}  // namespace tilefill
