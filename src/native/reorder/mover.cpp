// Costs are rough cycles for each byte. They only rank the kernels.
#include "reorder/mover.h"

#include <cstdlib>
#include <list>
#include <new>
#include <utility>

#include "core/report.h"
#include "reorder/shuffle.h"
#include "reorder/turn.h"

namespace tilefill {
namespace {

constexpr Size kLane = 16;
constexpr double kRowCycles = 10;
// A shuffle's groups grow by another axis until a call writes this much.
constexpr Size kLongCall = 1024;

bool is_power_of_two(Size n) { return (n & (n - 1)) == 0; }

// The block whose columns are the axis `level`, and the calls that cover the box with it.
Block block_of(const Box& box, int level, Size unit, Grid& calls) {
  Box taken = box;
  for (int i = 0; i < level; ++i) taken.axes[i].size = 1;
  const Axis columns = box.inner(box.rank - 1 - level);
  Axis rows{1, 0, 0, 0};
  if (level > 0) {
    const int i = box.rows_axis(level, columns.size * (1 + unit / 32));
    rows = taken.axes[i] = box.axes[i];
  }
  calls.cover(box, taken);
  return {nullptr,      nullptr,     rows.size,      rows.out, rows.source,
          columns.size, columns.out, columns.source, unit};
}

// About how many loads of `window` bytes it takes to gather as many neighbours of the output.
double loads_for(const Box& tile, Size unit, Size window) {
  double places = 1, span = unit;
  for (Size i = 0, bytes = unit; i < tile.rank && bytes < window; bytes *= tile.inner(i++).size) {
    const Axis axis = tile.inner(i);
    // A window begins anywhere in a unit that does not divide it.
    const double wanted = double(window) / bytes + (is_power_of_two(bytes) ? 0 : 0.7);
    const double indices = std::min<double>(axis.size, wanted), stride = std::abs(axis.source);
    if (stride < span + window) {
      span += (indices - 1) * stride;
    } else {
      places *= indices;
    }
  }
  return unit >= window ? 2 : places * Size((span + window - 1) / window);
}

// From the tables that this thread has used lately: a batch's items, and a loader's calls, mostly
// differ in their sizes and not in their cells. One that a box cannot pay for alone is made only
// when it is asked for again.
const ShuffleTable* recent_table(const Box& cell, Size unit, Size vector_bytes, bool pays) {
  constexpr Size kKept = 16;
  struct Kept {
    Box cell;
    Size unit, vector_bytes;
    bool was_tried = false;
    std::optional<ShuffleTable> table = {};
  };
  // The latest comes last. An Engine makes six searches at most for a box, so those in use stay.
  thread_local std::list<Kept> kept;
  auto found = std::find_if(kept.begin(), kept.end(), [&](const Kept& each) {
    return each.unit == unit && each.vector_bytes == vector_bytes && each.cell == cell;
  });
  const bool is_known = found != kept.end();
  if (!is_known) {
    found = kept.size() < kKept ? kept.emplace(kept.end()) : kept.begin();
    *found = {cell, unit, vector_bytes};
  }
  kept.splice(kept.end(), kept, found);
  if ((is_known || pays) && !std::exchange(found->was_tried, true)) {
    std::vector<Loop> loops(cell.rank);
    for (int i = 0; i < cell.rank; ++i)
      loops[i] = straight(cell.axes[i].size, cell.axes[i].out, cell.axes[i].source);
    const Cell whole{loops.data(), loops.data() + cell.rank, unit, 0, nullptr, vector_bytes};
    found->table = ShuffleTable::build(whole, cell.axes[0].size, ShuffleTable::kMostTaps);
  }
  return found->table ? &*found->table : nullptr;
}

}  // namespace

void move_rows(const Kernels& kernels, Box box, Size unit, Byte* out, const Byte* source,
               bool stream) {
  unit = box.widen(unit);
  Grid calls;
  Block block = block_of(box, box.rank - 1, unit, calls);
  calls.for_each({out, source, nullptr}, [&](const Places& at, Ahead) {
    block.out = at.out, block.source = at.source;
    kernels.write_block(block, stream);
  });
}

double Mover::cost_of_rows(const Box& tile) const {
  const Axis columns = tile.inner(0);
  const Size row_bytes = columns.size * unit_;
  if (columns.source == 0 && columns.out == unit_ && unit_ <= kLane)
    return (2 + row_bytes / 32.0) / row_bytes;
  const double scattered = std::abs(columns.source) > kCacheLine ? 1.5 : 1;
  return scattered * (unit_ <= 32 && is_power_of_two(unit_) ? 1.5 : 2 + unit_ / 32.0) / unit_;
}

// False unless it beats `cost`, which it then lowers.
bool Mover::prepare_shuffle(const Box& tile, Size vector_bytes, double& cost) {
  const double loads = loads_for(tile, unit_, vector_bytes == 32 ? kLane : vector_bytes);
  const auto estimate = [&](bool is_held) {
    return loads * ShuffleTable::cost_of_a_tap(vector_bytes, is_held) / vector_bytes;
  };
  if (estimate(true) >= cost || loads > ShuffleTable::kMostTaps) return false;
  const Size held_bytes = Shuffle::kHeldVectors * vector_bytes;
  const Size most_bytes = std::clamp(Size(4 * box_bytes_ / (ShuffleTable::kPayback * loads)),
                                     held_bytes, ShuffleTable::kLongestRound);
  // An inner axis has the smaller table; go outwards only while its runs are short.
  int level = -1;
  Size groups = 0;
  for (Size i = tile.rank, bytes = unit_; i-- > 0 && tile.axes[i].out == bytes;) {
    const Axis& axis = tile.axes[i];
    if (Size own = ShuffleTable::groups_for(straight(axis.size, bytes, axis.source), most_bytes,
                                            vector_bytes))
      level = i, groups = own;
    if ((bytes *= axis.size) >= kLongCall && groups) break;
  }
  if (!groups) return false;

  const Axis& axis = tile.axes[level];
  const bool may_be_held = groups * axis.out == held_bytes && loads < Shuffle::kMostHeldTaps + 1;
  // A row's last round writes again what the one before it wrote.
  const double rounds = parts_of(axis.size, groups), waste = rounds * groups / axis.size;
  const auto with_overhead = [&](double own) {
    return own * waste + kRowCycles / (axis.size * axis.out);
  };
  if (with_overhead(estimate(may_be_held)) >= cost) return false;
  Box cell;
  for (int i = level; i < tile.rank; ++i) cell.axes[cell.rank++] = tile.axes[i];
  cell.axes[0].size = groups;
  try {
    const bool pays = box_bytes_ >= ShuffleTable::kPayback * groups * axis.out;
    const ShuffleTable* table = recent_table(cell, unit_, vector_bytes, pays);
    if (!table || with_overhead(table->cost()) >= cost) return false;
    cost = with_overhead(table->cost());
    shuffle_ = table->bind(nullptr, nullptr);
  } catch (const std::bad_alloc&) {
    return false;  // the other kernels need no table
  }
  block_ = block_of(tile, level, axis.out, calls_);
  return true;
}

double Mover::prepare(Box tile, Size unit, Size box_bytes, bool stream) {
  // With fewer units, choosing would take longer than any kernel.
  constexpr Size kFewUnits = 256;
  box_bytes_ = box_bytes;
  unit_ = tile.widen(unit);
  stream_ = stream;
  first_ = {0, 0};
  kernel_ = Kernel::Rows;
  const double rows = cost_of_rows(tile);
  double best = rows;
  if (unit_ < std::max(2 * kLane, kernels_.vector_bytes) && tile.elements() >= kFewUnits) {
    const std::optional<TurnPlan> turn = TurnPlan::choose(tile, unit_, kernels_);
    if (turn) best = std::min(turn->cost(), rows);
    for (Size bytes = std::max<Size>(32, kernels_.vector_bytes); bytes >= 32; bytes /= 2) {
      if (kernels_.write_shuffled && prepare_shuffle(tile, bytes, best)) kernel_ = Kernel::Shuffle;
    }
    if (kernel_ == Kernel::Rows && best < rows) {
      kernel_ = Kernel::Turn;
      turn_ = turn->prepare(thread_scratch().offsets[number_], calls_, first_);
      rows_at_once_ = rows_at_once(turn_);
    }
  }
  if (kernel_ == Kernel::Rows) block_ = block_of(tile, tile.rank - 1, unit_, calls_);
  return best;
}

// The last rows step back to fit.
inline void Mover::turn(const Places& at, Ahead ahead) const {
  if (rows_at_once_ == turn_.rows) return kernels_.write_turned(turn_, at.out, at.source, ahead);
  Turn some = turn_;
  some.rows = rows_at_once_;
  for (Size next = 0; next < turn_.rows; next += some.rows) {
    const Size top = std::min(next, turn_.rows - some.rows);
    some.row_offsets = turn_.row_offsets + top;
    kernels_.write_turned(some, at.out, at.source + top * some.row_step, ahead);
  }
}

void Mover::move(Byte* out, const Byte* source, Bounds bounds, Ahead ahead) {
  turn_.source_end = bounds.end;
  const Places first{out + first_.out, source + first_.source, nullptr};
  calls_.for_each(first, [&](const Places& at, Ahead) {
    block_.out = at.out, block_.source = at.source;
    switch (kernel_) {
      case Kernel::Rows: return kernels_.write_block(block_, stream_);
      case Kernel::Shuffle: return kernels_.write_shuffled(shuffle_, block_, bounds);
      case Kernel::Turn: return turn(at, ahead);
    }
  });
}

std::string Mover::describe() const {
  switch (kernel_) {
    case Kernel::Shuffle: return describe_shuffle(shuffle_);
    case Kernel::Turn:
      return text("turn ", turn_.rows, " x ", turn_.columns, " slots of ", turn_.slot, " B",
                  rows_at_once_ < turn_.rows ? text(", ", rows_at_once_, " rows at a time") : "");
    default: return text("copy ", block_.rows, " x ", block_.columns, " units of ", unit_, " B");
  }
}

}  // namespace tilefill
