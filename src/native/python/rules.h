// The twins of the shape rules in tilefill/_plan/rules.py. Each gives no plan for bad arguments,
// and leaves it to Python to say what is wrong. A size in a plan may still be negative.
#pragma once

#include "python/batch.h"

namespace tilefill {

struct Plan {
  nb::handle kernel;       // its name
  std::vector<Loop> axes;  // with no strides yet
  Size joined = 0;         // so many more axes are handed over as part of the first
  bool is_sided = false;   // the constant is a table, with a value for each side of each axis
  bool is_zero = false;    // new memory already holds the result
};

using MaybePlan = std::optional<Plan>;

namespace rules {

MaybePlan expand(const Sizes& source, const Sizes& shape);
MaybePlan fill(const Sizes& value, const Sizes& shape, nb::handle kernel, bool is_zero = false);
MaybePlan tile(const Sizes& source, const Sizes& reps);
// One count for all of `axes`, or one for each. With no axes, the result is flat.
MaybePlan repeat(const Sizes& source, const Sizes& copies, Argument axes);
MaybePlan repeat_by_counts(const Sizes& source, Size axis, Size length, Size total);
// `widths` has the one before and the one after, for each axis in turn.
MaybePlan pad(const Sizes& source, const Sizes& widths, std::optional<Map> map);
Plan pad_batch(const Batch& batch, const Sizes& slot, Map mode = Map::Constant);
Plan pack(const Batch& packed, Size joined = 0);
// From a Plan that Python made.
Plan given(Argument plan);
// From a job's recipe. `batch` is null unless that is the source.
MaybePlan follow(Argument recipe, const Sizes& source, const Batch* batch);

// No mode means "constant".
std::optional<Map> pad_map(Argument mode);
// One width, one pair or a pair for each axis, as `pad` takes them. Empty for anything else.
Sizes pad_widths(Argument widths, Size rank);
// From 0 up, or -1 if there is no such axis.
inline Size axis_among(Size axis, Size rank) {
  return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

}  // namespace rules
}  // namespace tilefill
