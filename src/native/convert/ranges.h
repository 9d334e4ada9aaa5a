// Whether numbers fit an integer type, which is checked before a conversion writes any.
#pragma once

#include "convert/kernels.h"
#include "core/loops.h"

namespace tilefill {

// True if every element of the items is in `range`. It may be false for a float that only just is.
bool surely_fit(const Items& items, Type source, Range range, const Converters& converters);

}  // namespace tilefill
