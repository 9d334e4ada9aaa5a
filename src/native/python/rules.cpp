#include "python/rules.h"

namespace tilefill::rules {
namespace {

// Negative if either is, or on overflow.
Size times(Size a, Size b) { return a < 0 || b < 0 || product_overflows(a, b, a) ? -1 : a; }

// Once `sizes` has gained leading ones, so as to have `rank` axes.
Size at(const Sizes& sizes, Size axis, Size rank) {
  const Size own = axis + sizes.count() - rank;
  return own < 0 ? 1 : sizes[own];
}

// `axis(i)` makes each axis.
template <class MakeAxis>
Plan plan_of(nb::handle kernel, Size rank, MakeAxis axis) {
  Plan plan{kernel, {}};
  plan.axes.reserve(2 * rank + 1);  // lowering may split each axis, and a program adds a loop
  for (Size i = 0; i < rank; ++i) plan.axes.emplace_back() = axis(i);
  return plan;
}

// For Repeat: every axis as it is.
Plan unrepeated(const Sizes& source) {
  const Size rank = std::max<Size>(source.count(), 1);
  return plan_of(TILEFILL_NAME("Repeat"), rank, [&](Size i) {
    return Loop(Map::Identity, at(source, i, rank), at(source, i, rank));
  });
}

}  // namespace

MaybePlan expand(const Sizes& source, const Sizes& shape) {
  const Size rank = shape.count();
  if (rank < source.count()) return {};
  return plan_of(TILEFILL_NAME("BroadcastTo"), rank, [&](Size i) {
    const Size length = at(source, i, rank);
    return Loop(Map::Wrap, length == 1 || length == shape[i] ? shape[i] : -1, length);
  });
}

MaybePlan fill(const Sizes& value, const Sizes& shape, nb::handle kernel, bool is_zero) {
  MaybePlan plan = expand(value, shape);
  if (plan) plan->kernel = kernel, plan->is_zero = is_zero;
  return plan;
}

MaybePlan tile(const Sizes& source, const Sizes& reps) {
  const Size rank = std::max(reps.count(), source.count());
  return plan_of(TILEFILL_NAME("Tile"), rank, [&](Size i) {
    const Size length = at(source, i, rank);
    return Loop(Map::Wrap, times(length, at(reps, i, rank)), length);
  });
}

MaybePlan repeat(const Sizes& source, const Sizes& copies, Argument axes) {
  const Size count = axes.count();
  if (count == 0 || (copies.count() != 1 && copies.count() != count)) return {};
  Plan plan = unrepeated(source);
  if (!axes.is_given()) plan.joined = plan.axes.size() - 1;
  for (Size i = 0; i < count; ++i) {
    const Size chosen = axis_among(axes.is_given() ? axes[i].integer() : -1, plan.axes.size());
    if (chosen < 0 || plan.axes[chosen].map == Map::Repeat) return {};
    Loop& axis = plan.axes[chosen];
    axis.map = Map::Repeat;
    axis.copies = copies[copies.count() > 1 ? i : 0];
    axis.size = times(axis.length, axis.copies);
  }
  return plan;
}

MaybePlan repeat_by_counts(const Sizes& source, Size axis, Size length, Size total) {
  Plan plan = unrepeated(source);
  const Size chosen = axis_among(axis, plan.axes.size());
  if (chosen < 0 || plan.axes[chosen].length != length) return {};
  plan.axes[chosen] = Loop(Map::Counts, total, length);
  return plan;
}

std::optional<Map> pad_map(Argument mode) {
  constexpr const char* kModes[] = {"constant", "edge", "reflect", "symmetric", "wrap"};
  for (Size i = 0; i < Size(std::size(kModes)); ++i)
    if (mode.is_missing_or(kModes[i])) return Map(Size(Map::Constant) + i);
  return {};
}

Sizes pad_widths(Argument given, Size rank) {
  const bool is_nested = given[0].is_row();
  const Size pairs = is_nested ? given.count() : 1;
  if (pairs != 1 && pairs != rank) return {};
  Sizes widths(2 * rank, 0);
  for (Size i = 0; i < rank; ++i) {
    const Argument pair = is_nested ? given[pairs > 1 ? i : 0] : given;
    if (pair.count() < 1 || pair.count() > 2 || (is_nested && !pair.is_row())) return {};
    widths[2 * i] = pair[0].integer(), widths[2 * i + 1] = pair[pair.count() - 1].integer();
  }
  return widths;
}

TILEFILL_FLATTEN MaybePlan pad(const Sizes& source, const Sizes& widths, std::optional<Map> map) {
  const Size rank = source.count();
  if (!map || rank == 0 || widths.count() != 2 * rank) return {};
  const bool mirrors = map == Map::Reflect || map == Map::Symmetric;
  return plan_of(mirrors ? TILEFILL_NAME("MirrorPad") : TILEFILL_NAME("Pad"), rank, [&](Size i) {
    const Size before = widths[2 * i], after = widths[2 * i + 1];
    Size size;
    const bool is_bad =
        std::min(before, after) == Argument::kRefused || sum_overflows(before, after, size) ||
        sum_overflows(size, source[i], size) || (source[i] == 0 && size && map != Map::Constant);
    return is_bad ? Loop(*map, -1, 0) : Loop(*map, size, source[i], -before);
  });
}

Plan pad_batch(const Batch& batch, const Sizes& slot, Map mode) {
  const bool extends = mode != Map::Constant;
  Size ragged_axes = slot.count();
  while (ragged_axes > batch.ragged_axes && slot[ragged_axes - 1] == batch.longest[ragged_axes - 1])
    --ragged_axes;
  const nb::handle kernel = extends ? TILEFILL_NAME("ExtendBatch") : TILEFILL_NAME("PadBatch");
  return plan_of(kernel, 1 + slot.count(), [&](Size i) {
    if (i == 0) return Loop(Map::Items, batch.items.count, batch.items.count);
    const Map map = i > ragged_axes ? Map::Identity : extends ? mode : Map::Ragged;
    return Loop(map, slot[i - 1], batch.longest[i - 1]);
  });
}

Plan pack(const Batch& batch, Size joined) {
  Plan plan = plan_of(TILEFILL_NAME("Pack"), batch.items.rank, [&](Size i) {
    if (i == 0) return Loop(Map::Packed, batch.packed_length(), batch.items.count);
    const Map map = i < batch.ragged_axes ? Map::Ragged : Map::Identity;
    return Loop(map, batch.longest[i], batch.longest[i]);
  });
  plan.joined = joined;
  return plan;
}

Plan given(Argument own) {
  enum { kKernel, kAxes, kSided, kJoined };
  Plan plan = plan_of(own[kKernel], own[kAxes].count(), [axes = own[kAxes]](Size i) {
    const auto field = [axis = axes[i]](Size index) { return axis[index].integer(); };
    const bool is_good = field(3) != Argument::kRefused && field(4) > 0 && field(5) >= 0;
    return Loop(Map(field(0)), is_good ? field(1) : -1, field(2), field(3), field(4), field(5));
  });
  plan.is_sided = own[kSided].object == Py_True;
  plan.joined = own[kJoined].object == Py_False ? 0 : own[kJoined].integer();  // as in a pickle
  return plan;
}

MaybePlan follow(Argument recipe, const Sizes& source, const Batch* batch) {
  const nb::object name = attribute(recipe[0], TILEFILL_NAME("__name__"));
  const Argument first = recipe[1][0], second = recipe[1][1], third = recipe[1][2];
  if (name.is(TILEFILL_NAME("given"))) return given(first);
  if (batch) {
    if (name.is(TILEFILL_NAME("pack"))) return pack(*batch, third.integer());
    const Sizes shape = first.integers();
    const std::optional<Map> mode = pad_map(third);
    if (!mode || shape.count() != 1 + batch->items.rank) return {};
    return pad_batch(*batch, shape.after_first(), *mode);
  }
  if (const bool is_zero = name.is(TILEFILL_NAME("zeros"));
      is_zero || name.is(TILEFILL_NAME("fill")))
    return fill(source, first.integers(), second.object ? second : Argument(TILEFILL_NAME("Fill")),
                is_zero);
  if (name.is(TILEFILL_NAME("copy"))) return expand(source, source);
  if (name.is(TILEFILL_NAME("expand"))) return expand(source, first.integers());
  if (name.is(TILEFILL_NAME("tile"))) return tile(source, first.integers());
  if (name.is(TILEFILL_NAME("repeat"))) return repeat(source, first.integers(), second);
  if (name.is(TILEFILL_NAME("repeat_by_counts")))
    return repeat_by_counts(source, first.integer(), second.integer(), third.integer());
  if (!name.is(TILEFILL_NAME("pad"))) return {};
  MaybePlan plan = pad(source, pad_widths(first, source.count()), pad_map(second));
  if (plan) plan->is_sided = third.object == Py_True;
  return plan;
}

}  // namespace tilefill::rules
