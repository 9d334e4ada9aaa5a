// The whole of a call on plain host memory, from its plan to its result. In Python, planning a new
// shape would cost many times a small call's writing.
#pragma once

#include "python/items.h"
#include "python/rules.h"

namespace tilefill {

// The source is a NumPy array. The others may be None.
struct PlainCall {
  nb::object source, constant = nb::none(), counts = nb::none(), out = nb::none();
  nb::object backend = nb::none();
  nb::object allocate = nb::none();  // an adapter's, whose handle is then the result
  Argument window = {};              // of `out`: a (start, end, step) for each axis
  nb::object* kept = nullptr;        // is given the Program, if one runs
};

// Whether the operands are NumPy's own arrays of one dtype, and `out` can be written as it is.
bool are_plain(nb::handle source, nb::handle constant, nb::handle counts, nb::handle out);

// Returns the result, or None if the call must take the general path, which also words every error.
nb::object run_plain(NativePlan& plan, const PlainCall& call);

// Grows with each change to the registry.
Size registry_version();

}  // namespace tilefill
