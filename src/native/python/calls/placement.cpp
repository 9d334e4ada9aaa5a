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
  const Size value = size.integer();
  return value >= 0 ? value : size.is_given() ? kRefused : kLongest;
}

Size multiple_of(Argument multiple) {
  return multiple.integer() < 1 ? kRefused : multiple.integer();
}

}  // namespace

bool Placement::read(const Placing& given, const Sizes& longest, bool is_batch) {
  const Argument axis = given.axis;
  const Size rank = longest.count();
  const bool has_axes = axis.is_given();
  const Size count = has_axes ? axis.count() : rank;
  slot = longest;
  for (Size i = 0; has_axes && i < count; ++i) {
    const Size own = rules::axis_among(axis[i].integer(), rank);
    if (own < 0 || named >> own & 1) return false;
    named |= AxisSet(1) << own;
  }

  // A batch with no named axes has a size for each, one side for all, and a lone multiple for the
  // first.
  const bool has_own_rules = is_batch && !has_axes;
  if (count == 0 || (has_own_rules && (given.side.is_row() || given.truncate.is_row() ||
                                       (given.shape.is_given() && given.shape.count() != rank)))) {
    return false;
  }
  // Calls `use` with each of the first `most` axes, and with what `read` makes of its entry.
  const auto spread = [&](Argument entries, Size most, auto read, auto use) {
    if (!entries.object) return true;
    const Size own_count = entries.count();
    if (own_count != count && (own_count != 1 || (has_own_rules && entries.is_row()))) return false;
    for (Size i = 0; i < most; ++i) {
      const Size value = read(entries[own_count > 1 ? i : 0]);
      if (value == kRefused) return false;
      use(has_axes ? rules::axis_among(axis[i].integer(), rank) : i, value);
    }
    return true;
  };
  const auto round_up = [&](Size i, Size multiple) {
    if (sum_overflows(slot[i], (multiple - slot[i] % multiple) % multiple, slot[i]))
      slot[i] = kRefused;
  };
  const auto fix = [&](Size i, Size size) { slot[i] = size == kLongest ? slot[i] : size; };
  const auto pad = [&](Size i, Size halves) { padding.set(i, halves); };
  AxisSet may_be_cut = 0;
  const auto cut = [&](Size i, Size halves) {
    if (halves != kNeverCut) may_be_cut |= AxisSet(1) << i, cuts.set(i, halves);
  };
  const Size multiples = has_own_rules && !given.multiple_of.is_row() ? 1 : count;
  if (!spread(given.multiple_of, multiples, multiple_of, round_up) ||
      !spread(given.shape, count, size_of, fix) ||
      !spread(given.side, count, halves_in_front, pad) ||
      !spread(given.truncate, count, halves_cut_in_front, cut)) {
    return false;
  }
  for (Size i = 0; i < rank; ++i) {
    if (slot[i] >= longest[i]) continue;
    if (slot[i] == kRefused || !(may_be_cut >> i & 1)) return false;
    is_cut = true;
  }
  return true;
}

}  // namespace tilefill
