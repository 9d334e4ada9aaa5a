#include "python/calls/call.h"

namespace tilefill {
namespace {

constexpr Size kLongest = -1, kNeverCut = -1, kRefused = Argument::kRefused;

Size halves_in_front(Argument side) {
  return side.is_missing_or("right") ? 0 : side.is("left") ? 2 : side.is("center") ? 1 : kRefused;
}

Size halves_cut_in_front(Argument truncate) {
  if (!truncate.is_given() || truncate.object == Py_False) return kNeverCut;
  return truncate.object == Py_True ? 0 : halves_in_front(truncate);
}

Size size_of(Argument size) {
  return !size.is_given() ? kLongest : size.integer() < 0 ? kRefused : size.integer();
}

}  // namespace

bool Placement::read(const Placing& given, const Sizes& longest, bool is_batch) {
  const auto& [shape, axis, multiple_of, side, truncate] = given;
  const Size rank = longest.count();
  slot = longest;
  if (!axis.object && !shape.object && !multiple_of.object && !side.object && !truncate.object)
    return true;
  padding = cuts = Sizes(rank, 0);

  // A batch with no named axes has a size for each, one side for all, and a lone multiple for the
  // first.
  const bool has_own_rules = is_batch && !axis.is_given();
  const Size count = axis.is_given() ? axis.count() : rank;
  if (count == 0) return false;
  for (Argument entries : {shape, multiple_of, side, truncate}) {
    if (entries.count() != count && (entries.count() != 1 || (has_own_rules && entries.is_row())))
      return false;
  }
  if (has_own_rules &&
      (side.is_row() || truncate.is_row() || (shape.is_given() && shape.count() != rank)))
    return false;

  for (Size i = 0; i < count; ++i) {
    const Size own = axis.is_given() ? rules::axis_among(axis[i].integer(), rank) : i;
    if (own < 0 || named >> own & 1) return false;
    if (axis.is_given()) named |= AxisSet(1) << own;
    const auto entry = [i](Argument entries) { return entries[entries.count() > 1 ? i : 0]; };
    const bool has_multiple =
        multiple_of.object && (!has_own_rules || multiple_of.is_row() || i == 0);
    const Size multiple = has_multiple ? entry(multiple_of).integer() : 1;
    const Size size = size_of(entry(shape)), cut = halves_cut_in_front(entry(truncate));
    padding[own] = halves_in_front(entry(side));
    if (multiple < 1 || size == kRefused || cut == kRefused || padding[own] == kRefused)
      return false;
    const Size lacking = multiple == 1 ? 0 : (multiple - longest[own] % multiple) % multiple;
    if (size != kLongest) {
      slot[own] = size;
    } else if (sum_overflows(longest[own], lacking, slot[own])) {
      return false;
    }
    if (slot[own] < longest[own] && cut == kNeverCut) return false;
    cuts[own] = std::max<Size>(cut, 0);
    is_cut |= slot[own] < longest[own];
    moves |= padding[own] || cuts[own];
  }
  return true;
}

}  // namespace tilefill
