#include "core/lowering.h"

#include <cstdlib>

#include "core/arithmetic.h"

namespace tilefill {
namespace {

// Makes `loop` a straight one that takes `stride` of its output indices at each step.
void make_straight(Loop& loop, Size size, Size stride, Size source_step) {
  loop.map = Map::Identity, loop.size = loop.length = size;
  loop.start = 0, loop.step = loop.copies = 1;
  if (size == 1) return;  // it will be dropped, and its strides may be of any size
  loop.source_stride = product(loop.source_stride, source_step);
  if (stride == 1) return;
  for (Size* own : {&loop.out_stride, &loop.constant_stride, &loop.factor_stride})
    *own = product(*own, stride);
}

// Makes one straight loop of an axis, or two, if its map allows it: a copy is a source stride of 0.
void straighten(Nest& nest, size_t i) {
  Loop& axis = nest.loops[i];
  if (axis.picks_items() || axis.follows_items()) return;
  const Size size = axis.size, length = axis.length, start = axis.start;
  const auto start_at = [&](Size index) {
    if (index) nest.offsets.source = sum(nest.offsets.source, product(index, axis.source_stride));
  };
  const auto has_whole = [&](Size period) {
    return axis.step == 1 && (start == 0 || start % period == 0) && size % period == 0;
  };
  const auto split = [&](Size inner, Size outer_step, Size inner_step) {
    if (inner == 1) return make_straight(axis, size, 1, outer_step);
    // This may move `axis`.
    Loop* const outer = &*nest.loops.insert(nest.loops.begin() + i, Loop(axis));
    make_straight(outer[0], size / inner, inner, outer_step);
    make_straight(outer[1], inner, 1, inner_step);
  };
  const bool repeats = axis.map == Map::Repeat || axis.map == Map::Counts;
  const Size last = sum(start, product(size - 1, axis.step));
  if (!repeats && start >= 0 && last < length) {
    start_at(start);
    make_straight(axis, size, 1, axis.step);
  } else if (axis.map == Map::Constant) {
    return;
  } else if (length == 1 || axis.source_stride == 0) {
    make_straight(axis, size, 1, 0);
  } else if (size == 1 && axis.map != Map::Counts) {
    CountCursor unused;
    start_at(run_at(axis, 0, 1, nullptr, unused).index);
    make_straight(axis, 1, 1, 0);
  } else if (axis.map == Map::Wrap && has_whole(length)) {
    split(length, 0, 1);
  } else if (axis.map == Map::Repeat && has_whole(axis.copies)) {
    if (start) start_at(start / axis.copies);
    split(axis.copies, 1, 0);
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

void lower(Nest& nest, Keep keep) {
  std::vector<Loop>& loops = nest.loops;
  bool pads = false, extends = false;
  // From the last, since an axis may become two loops, or none.
  for (size_t i = loops.size(); i-- > 0;) {
    straighten(nest, i);
    const Loop& loop = loops[i];
    pads |= loop.map == Map::Constant || loop.map >= Map::Items;
    extends |= loop.extends_items();
    if (loop.map == Map::Identity && loop.size == 1) loops.erase(loops.begin() + i);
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
}

}  // namespace tilefill
