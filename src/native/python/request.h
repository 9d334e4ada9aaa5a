// The one way to write host memory. Whoever reads a call's arguments fills in a Request.
#pragma once

#include "python/counts.h"
#include "python/rules.h"

namespace tilefill {

struct Request {
  MaybePlan plan;
  Memory source;
  const Batch* batch = nullptr;  // takes the place of `source`
  Memory constant;
  const OwnedCounts* counts = nullptr;
  std::optional<Conversion> conversion;
  Memory factors;  // of the conversion: the scales, the means and the deviations, stacked

  Elements result;
  Memory out;       // without one, the result is a new array
  Argument window;  // the part of `out` to write: a (start, end, step) for each axis

  nb::handle backend = Py_None;  // its name
  // The general route has chosen this back end, and checked overlaps and ranges in its exact way.
  bool is_checked = false;
  bool recurs = false;  // the same shapes will come again, so even a small program is worth keeping
};

// A request that has passed its checks, with its program. It may be run many times.
class Prepared {
 public:
  // False if the call needs the general route. It uses up the request's plan.
  bool prepare(Request& request);
  // Returns the result. It is null, with `out` as it was, if an element may not fit its new dtype.
  nb::object run(const Request& request) const;
  // For a caller who has just seen that no operand has moved.
  void rerun(const Request& request) const;

 private:
  const Program* program() const { return own_ ? &*own_ : recent_.get(); }

  Sizes shape_;
  bool is_zero_ = false;
  // Neither is set if there is nothing to write.
  std::optional<Program> own_;
  std::shared_ptr<const Program> recent_;
};

// The result, or null if the call needs the general route. Then `out` is as it was.
inline nb::object write(Request& request) {
  Prepared prepared;
  return prepared.prepare(request) ? prepared.run(request) : nb::object();
}

// For axes that have their strides, apart from those of a sided constant: from axis to axis, and
// from side to side.
Nest nest_of(std::vector<Loop> axes, Size itemsize, Size per_axis, Size per_side);

}  // namespace tilefill
