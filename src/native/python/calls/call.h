// The native route: from a call's usual arguments straight to a request. Whatever here returns
// false or null sends the call to the general route, which also finds the words for every error.
#pragma once

#include "python/request.h"

namespace tilefill {

// The arguments `dtype`, `scale`, `mean` and `std`.
struct Asked {
  Argument dtype, scale, mean, std;

  bool computes() const { return scale.is_given() || mean.is_given() || std.is_given(); }
};

// A bit for each axis.
using AxisSet = uint64_t;

// A request, and the steps that fill it in.
struct Call : Request {
  Opener opener;

  // The result is like `x`, until `convert` says otherwise.
  bool open_source(nb::handle x);
  bool open_out(Argument given) {
    return !given.is_given() || opener.open(given, out, Access::Write);
  }
  // Chooses the result's elements, for a source or items of that shape. A factor may not vary along
  // the `changed` axes.
  bool convert(const Elements& own, const Asked& asked, const Sizes& shape, AxisSet changed);
  // These take a 0-D array, or null.
  bool set_value(const nb::object& value) { return value && (source.read_view(value), true); }
  bool set_constant(const nb::object& value) { return value && (constant.read_view(value), true); }
  // For one count, or an array with one for each index of `axis`.
  MaybePlan repeat_by(nb::handle repeats, Size axis);

  nb::object write(MaybePlan made) {
    plan = std::move(made);
    return out && !out.elements.are_same_as(result) ? nb::object() : tilefill::write(*this);
  }
  // A new array of `result`'s elements, all of them `value`.
  nb::object fill(const nb::object& value, const Sizes& shape, nb::handle kernel,
                  bool is_zero = false) {
    return set_value(value) ? write(rules::fill({}, shape, kernel, is_zero)) : nb::object();
  }

 private:
  bool read_factors(const Asked& asked, const Sizes& shape, AxisSet changed);

  std::optional<OwnedCounts> own_counts_;
};

// How large a slot is, and where in it an array goes. The twin of tilefill/_batch/placement.py.
struct Placement {
  struct Given {
    Argument axis, shape, multiple_of, side, truncate;
  };

  // With `axis`, the other arguments have an entry for each named axis, or one for all. Without
  // it, that holds for every axis of a lone array, while a batch has rules of its own.
  bool read(const Given& given, const Sizes& longest, bool is_batch);

  Sizes slot;
  Sizes padding, cuts;  // for each axis, the halves that come first
  AxisSet named = 0;
  bool moves = false;   // an item may start elsewhere than at 0
  bool is_cut = false;  // the longest item is
};

// Reads the calls of one function, or the inputs and attrs of one kernel.
struct Reader {
  static constexpr size_t kMostParameters = 16;
  using Given = const Argument*;  // one for each parameter

  const char* name;
  // The first `split` may be given by position. For a kernel, they are the inputs.
  size_t split;
  std::vector<const char*> parameters;
  nb::object (*read)(Call& call, Given given);
};

using Readers = std::vector<Reader>;
Readers array_readers(), batch_readers(), kernel_readers();

// As Opener::open, but also for a Python number, a NumPy scalar or a runtime's own tensor.
bool open_tensor(Opener& opener, nb::handle given, Memory& memory, Access access = Access::Read);
// As `x.ravel()`, if that needs no copy.
bool flatten(Memory& array);

}  // namespace tilefill
