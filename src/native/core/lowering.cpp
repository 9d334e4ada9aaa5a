#include "core/lowering.h"

#include <cstdlib>

#include "core/arithmetic.h"

namespace tilefill {
namespace {

// A straight loop that takes `stride` output indices of `axis` at each step.
Loop along(const Loop& axis, Size size, Size stride, Size source_stride) {
  const auto times = [stride](Size own) { return stride == 1 ? own : product(own, stride); };
  return {Map::Identity,
          size,
          size,
          0,
          1,
          1,
          times(axis.out_stride),
          source_stride,
          times(axis.constant_stride),
          0,
          0,
          times(axis.factor_stride)};
}

// Makes straight loops of all the maps that allow it: a copy is a source stride of zero.
void add_axis(Nest& nest, const Loop& axis) {
  const Size size = axis.size, length = axis.length, start = axis.start, copies = axis.copies;
  const auto add = [&](Size count, Size stride, Size source_step) {
    if (count > 1)
      nest.loops.emplace_back() =
          along(axis, count, stride, product(source_step, axis.source_stride));
  };
  const auto start_at = [&](Size index) {
    if (index) nest.offsets.source = sum(nest.offsets.source, product(index, axis.source_stride));
  };
  const auto has_whole = [&](Size period) {
    return axis.step == 1 && (start == 0 || start % period == 0) && size % period == 0;
  };
  if (axis.picks_items() || axis.follows_items()) return nest.loops.push_back(axis);
  const bool repeats = axis.map == Map::Repeat || axis.map == Map::Counts;
  const Size last = sum(start, product(size - 1, axis.step));
  if (!repeats && start >= 0 && last < length) {
    start_at(start);
    add(size, 1, axis.step);
  } else if (axis.map == Map::Constant) {
    nest.loops.push_back(axis);
  } else if (length == 1 || axis.source_stride == 0) {
    add(size, 1, 0);
  } else if (size == 1 && axis.map != Map::Counts) {
    CountCursor unused;
    start_at(run_at(axis, 0, 1, nullptr, unused).index);
  } else if (axis.map == Map::Wrap && has_whole(length)) {
    add(size / length, length, 0);
    add(length, 1, 1);
  } else if (axis.map == Map::Repeat && has_whole(copies)) {
    if (start) start_at(start / copies);
    add(size / copies, copies, 1);
    add(copies, 1, 0);
  } else {
    nest.loops.push_back(axis);
  }
}

void walk_from_other_end(Loop& loop, Offsets& offsets) {
  const auto turn = [&](Size& offset, Size& stride) {
    offset = sum(offset, product(loop.size - 1, stride));
    stride = -stride;
  };
  turn(offsets.out, loop.out_stride);
  turn(offsets.source, loop.source_stride);
  turn(offsets.constant, loop.constant_stride);
  turn(offsets.factors, loop.factor_stride);
}

// Outermost first. The items come before all, since the other loops depend on them.
bool lies_outside(const Loop& a, const Loop& b) {
  return !b.picks_items() && (a.picks_items() || std::abs(a.out_stride) > std::abs(b.out_stride));
}

// Inner loops that copy neighbours to neighbours become part of the item.
void widen_items(Nest& nest) {
  for (; !nest.loops.empty(); nest.loops.pop_back()) {
    const Loop& last = nest.loops.back();
    const Size item = nest.itemsize;
    if (last.map != Map::Identity || last.out_stride != item || last.source_stride != item) return;
    if (last.constant_stride && (last.constant_stride != item || nest.constant_size != item))
      return;
    nest.itemsize = product(last.size, item);
    if (last.constant_stride) nest.constant_size = nest.itemsize;
  }
}

bool continues(const Loop& outer, const Loop& inner) {
  const auto follows = [&](Size Loop::* stride) {
    return uint64_t(outer.*stride) == uint64_t(inner.size) * uint64_t(inner.*stride);
  };
  return outer.map == Map::Identity && inner.map == Map::Identity && follows(&Loop::out_stride) &&
         follows(&Loop::source_stride) && follows(&Loop::constant_stride) &&
         follows(&Loop::factor_stride);
}

void merge(std::vector<Loop>& loops) {
  size_t kept = 0;
  for (Loop& loop : loops) {
    if (kept && continues(loops[kept - 1], loop))
      loop.size = loop.length = product(loops[--kept].size, loop.size);
    if (&loop != &loops[kept++]) loops[kept - 1] = loop;
  }
  loops.resize(kept);
}

}  // namespace

Nest lower(const Nest& axes, Keep keep) {
  Nest nest{{}, axes.itemsize, axes.constant_size, axes.offsets, axes.vector_bytes};
  std::vector<Loop>& loops = nest.loops;
  loops.reserve(2 * axes.loops.size() + 1);
  for (const Loop& axis : axes.loops) add_axis(nest, axis);
  bool pads = false, extends = false;
  for (const Loop& loop : loops) {
    pads |= loop.map == Map::Constant || loop.map >= Map::Items;
    extends |= loop.extends_items();
  }
  pads &= !extends;
  if (!pads) nest.constant_size = 0;
  for (Loop& loop : loops) {
    if (!pads) loop.constant_stride = 0;
    if (loop.map != Map::Constant) loop.before = loop.after = 0;
    if (loop.out_stride < 0 && loop.map == Map::Identity) walk_from_other_end(loop, nest.offsets);
  }
  if (!keep.order && !std::is_sorted(loops.begin(), loops.end(), lies_outside))
    std::stable_sort(loops.begin(), loops.end(), lies_outside);
  if (!keep.items) widen_items(nest);
  merge(loops);
  return nest;
}

}  // namespace tilefill
