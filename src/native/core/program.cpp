#include "core/program.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace tilefill {
namespace {

// Wider items are cut up again, so that threads can share one.
constexpr Size kWidestItem = 4096;

[[noreturn]] TILEFILL_NOINLINE void refuse(const char* problem) {
  throw std::invalid_argument(std::string("tilefill made an invalid plan: ") + problem);
}

void require(bool condition, const char* problem) {
  if (!condition) refuse(problem);
}

bool pads(const Loop& loop) { return loop.map == Map::Constant || loop.map == Map::Ragged; }

Size last_position(const Loop& loop) { return sum(loop.start, product(loop.size - 1, loop.step)); }

void check(const Loop& loop, bool is_first) {
  require(loop.map >= Map::Identity && loop.map <= Map::Packed, "unknown index map");
  require(loop.size > 0 && loop.step > 0 && loop.length >= 0, "empty loop");
  require(loop.start > INT64_MIN && loop.before >= 0 && loop.after >= 0, "offset out of range");
  const Size last = last_position(loop);
  product(loop.step, loop.source_stride);
  product(2, loop.length);
  if (loop.extends_items()) {
    const bool is_a_mode = loop.map >= Map::Edge && loop.map <= Map::Wrap;
    require(is_a_mode && loop.step == 1 && !is_first, "extending loop out of place");
  }
  switch (loop.map) {
    case Map::Identity: return require(loop.size == loop.length, "identity changes length");
    case Map::Items: return require(is_first, "items are not the first loop");
    case Map::Packed: return require(is_first && loop.length > 0, "packed loop out of place");
    case Map::Ragged:
      return require(loop.step == 1 && !is_first && loop.follows_items(),
                     "ragged loop out of place");
    case Map::Constant: return;
    case Map::Repeat:
      return require(loop.copies > 0 && loop.start >= 0 && last / loop.copies < loop.length,
                     "repeat reads outside");
    case Map::Counts: return require(loop.start >= 0, "counts start before zero");
    default: return require(loop.length > 0, "an empty axis is extended");
  }
}

void check(const Conversion& conversion, const std::vector<Loop>& loops, Size itemsize) {
  for (Type type : {conversion.source, conversion.result})
    require(type >= Type::Bool && type <= Type::F64, "unknown type");
  require(itemsize == kSizeOf[int(conversion.result)], "an item is not one number");
  require(!conversion.computes || conversion.result >= Type::F16, "arithmetic without a float");
  for (const Loop& loop : loops) {
    require(loop.map != Map::Repeat && loop.map != Map::Counts, "repeats are not converted");
    require(conversion.computes || loop.factor_stride == 0, "a stride without factors");
  }
}

void check_packed(const Loop& loop, const Items& items) {
  Size end = 0;
  for (Size item = 0; item < items.count; ++item) {
    require(items.starts(item)[0] == -end && items.lengths(item)[0] >= 0, "items are not packed");
    end = sum(end, items.lengths(item)[0]);
  }
  require(loop.size == end && loop.item_axis == 0, "packed items do not fill their loop");
}

}  // namespace

Program::Program(Nest nest, const std::optional<Conversion>& conversion)
    : Nest(std::move(nest)), conversion(conversion) {
  require(itemsize > 0 && loops.size() < kMaxLoops, "bad item size or rank");
  require(constant_size == 0 || (constant_size > 0 && itemsize % constant_size == 0),
          "bad constant size");
  if (conversion) check(*conversion, loops, itemsize);
  out_extent = {offsets.out, sum(offsets.out, itemsize)};
  source_extent = {offsets.source, sum(offsets.source, source_size())};
  if (conversion) {
    factor_extent = {offsets.factors, sum(offsets.factors, kSizeOf[int(conversion->working())])};
    factor_extent.add_axis(3, conversion->factor_plane);
  }
  constant_extent = {offsets.constant, sum(offsets.constant, constant_size)};
  Size furthest_side = 0;
  bool reads_source = true;
  for (const Loop& loop : loops) {
    check(loop, &loop == loops.data());
    require(!pads(loop) || constant_size > 0, "padding without a constant");
    require(!loop.follows_items() || loops[0].picks_items(), "ragged loop without items");
    factor_extent.add_axis(loop.size, loop.factor_stride);
    out_extent.add_axis(loop.size, loop.out_stride);
    constant_extent.add_axis(loop.size, loop.constant_stride);
    furthest_side = std::max({furthest_side, loop.before, loop.after});
    if (loop.map < Map::Items) source_extent.add_axis(loop.length, loop.source_stride);
    if (loop.map == Map::Constant && loop.length == 0) reads_source = false;
  }
  constant_extent.high = sum(constant_extent.high, furthest_side);
  if (!reads_source) source_extent = {};

  const Size unit = conversion ? itemsize : constant_size ? constant_size : 1;
  if (loops.empty() || loops.back().map == Map::Items ||
      (itemsize > kWidestItem && itemsize > unit)) {
    loops.push_back(straight(itemsize / unit, unit, unit));
    itemsize = unit;
  }

  Level inner{itemsize, true, true};
  for (size_t i = loops.size(); i-- > 0;) {
    const Loop& loop = loops[i];
    inner.dense &= loop.out_stride == inner.bytes || loop.size == 1;
    inner.plain_constant &= loop.constant_stride == 0 && furthest_side == 0;
    levels[i] = inner;
    inner.bytes = product(loop.size, inner.bytes);
  }
  bytes = inner.bytes;

  const Size last_stride = loops.back().source_stride;
  gathers = itemsize < 16 && last_stride != 0 && last_stride != source_size();
  if (!reads_source || bytes < kLeastForTables || loops[0].picks_items()) return;
  table = choose_table(*this, nullptr);
  step = choose_step(*this, loops.data());
}

void Program::run(const Operands& given, const Schedule& schedule) const noexcept {
  Operands operands = given;
  operands.move_by(offsets);
  if (step == Step::Buffered && write_buffered(*this, operands, schedule)) return;
  if (step == Step::Boxes) return write_boxes(*this, operands, schedule);
  const bool may_choose = operands.items && !schedule.kernels->may_reenter;
  if (const auto item = may_choose ? item_for_boxes(*this, *operands.items) : std::nullopt)
    return write_boxes(*this, operands, schedule, *item);
  write_runs(*this, operands, schedule);
}

void Program::check_tables(const Counts* counts, const Items* items) const {
  require(loops[0].picks_items() == (items != nullptr), "items do not match the loops");
  Size ragged_axes = 0;
  uint64_t read_axes = 0;  // a bit for each
  for (const Loop& loop : loops) {
    if (loop.map == Map::Counts) {
      require(counts && counts->length == loop.length && last_position(loop) < counts->total,
              "wrong counts");
    }
    if (!loop.follows_items()) continue;
    require(loop.item_axis < std::min<Size>(items->rank, 63), "no such axis");
    for (Size item = 0; loop.extends_items() && item < items->count; ++item)
      require(items->lengths(item)[loop.item_axis] > 0, "an empty item is extended");
    read_axes |= uint64_t(1) << loop.item_axis;
    ++ragged_axes;
  }
  if (!items) return;
  const bool is_packed = loops[0].map == Map::Packed;
  require(
      items->count == (is_packed ? loops[0].length : loops[0].size) && ragged_axes <= items->rank,
      "wrong number of items or axes");
  if (is_packed) check_packed(loops[0], *items);
  require(read_axes == (uint64_t(1) << ragged_axes) - 1, "the ragged axes are not the first");
  // Loops that take every length from the table read just one element at a time.
  if (ragged_axes == items->rank && Extent{0, items->itemsize}.contains(source_extent)) return;
  for (Size item = 0; item < items->count; ++item) {
    const Size* lengths = items->lengths(item);
    if (std::count(lengths, lengths + ragged_axes, 0)) continue;
    Extent tail{0, items->itemsize};
    for (Size axis = ragged_axes; axis < items->rank; ++axis) {
      require(lengths[axis] > 0, "an empty item is read");
      require(items->starts(item)[axis] == 0, "an item is moved along an axis that is not ragged");
      tail.add_axis(lengths[axis], items->strides(item)[axis]);
    }
    require(tail.contains(source_extent), "an item is smaller than its loops");
  }
}

}  // namespace tilefill
