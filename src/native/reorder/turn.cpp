#include "reorder/turn.h"

#include <cstdlib>

namespace tilefill {
namespace {

constexpr Size kLane = 16;

Size power_of_two_from(Size n) {
  Size power = 1;
  while (power < n) power *= 2;
  return power;
}

// How many of the offsets come before a set of the first-level cache is clearly overfull, as one
// soon is where a pitch is a power of two.
Size uncrowded(const Size* offsets, Size count) {
  constexpr Size kSets = kCacheWay / kCacheLine, kMostLines = 16;
  if (count <= kMostLines) return count;
  Byte lines[kSets] = {};
  for (Size i = 0; i < count; ++i) {
    const bool is_another_line = i == 0 || std::abs(offsets[i] - offsets[i - 1]) >= kCacheLine;
    if (is_another_line && ++lines[uint64_t(offsets[i]) / kCacheLine % kSets] > kMostLines)
      return i;
  }
  return count;
}

}  // namespace

Size rows_at_once(const Turn& turn) {
  const Size most = uncrowded(turn.row_offsets, turn.rows);
  if (most == turn.rows) return most;
  const Size two_squares = 2 * kLane / turn.slot;
  return std::min(turn.rows, parts_of(most / 2, two_squares) * two_squares);
}

TurnPlan::TurnPlan(const Box& tile, Size unit)
    : tile_(tile), taken_(tile), unit_(unit), slot_(power_of_two_from(unit)) {
  for (int i = 0; i < tile.rank; ++i) taken_.axes[i].size = 1;
  for (int row, column; row = next_row(), column = next_column(), row >= 0 || column >= 0;) {
    // Both sides may want the same axis. Short columns lose more than short rows.
    const bool is_short = columns_.length * unit < 2 * kLane && rows_.length * unit >= kLane / 2;
    const bool wants_column = !columns_.count || is_short || columns_.length <= rows_.length;
    row < 0 || (column >= 0 && wants_column) ? add(columns_, column) : add(rows_, row);
  }
}

void TurnPlan::add(Side& side, int axis) {
  const Size size = tile_.axes[axis].size, most = Scratch::kLongestSide / side.length;
  side.length *= taken_.axes[axis].size = even_part(size, most);
  side.axes[side.count++] = axis;
  side.is_full = size > most;
  used_ |= 1 << axis;
}

// These two give the axis that continues a side, or -1.
int TurnPlan::next_column() const {
  const int i = tile_.rank - 1 - columns_.count;
  const bool is_free = !columns_.is_full && i >= 0 && !(used_ >> i & 1);
  return is_free && tile_.axes[i].out == columns_.length * unit_ ? i : -1;
}

int TurnPlan::next_row() const {
  for (int i = 0; i < tile_.rank && !rows_.is_full; ++i) {
    if (!(used_ >> i & 1) && std::abs(tile_.axes[i].source) == rows_.length * unit_) return i;
  }
  return -1;
}

// Puts `count` neighbours along the side's first axis into each slot. Where they do not divide that
// axis, its last slot steps back, which is only possible if the side has no other.
bool TurnPlan::join(Side& side, Size count) {
  const int axis = side.axes[0];
  Size& take = taken_.axes[axis].size;
  if (take % count) {
    if (take < 8 * count) return false;
    for (; side.count > 1; --side.count) taken_.axes[side.axes[side.count - 1]].size = 1;
    const Size parts = std::max<Size>(2, parts_of(tile_.axes[axis].size, take - take % count));
    side.length = take = parts_of(tile_.axes[axis].size, parts * count) * count;
  }
  side.joined = count;
  slot_ *= count;
  return true;
}

// A side of a few units, such as a pixel's channels, would leave most of a square empty. Where the
// other side continues it in memory, neighbours from there share a slot, and the square shrinks.
void TurnPlan::join_short_side() {
  const Axis &row = tile_.axes[rows_.axes[0]], &column = tile_.axes[columns_.axes[0]];
  const Size row_bytes = rows_.length * unit_, column_bytes = columns_.length * unit_;
  const bool rows_touch = row.out == column_bytes && row.source > 0;
  for (Size count = 8 / unit_; count > 1; count /= 2) {
    const bool share_a_load = (count - 1) * std::abs(column.source) + row_bytes <= kLane;
    if (count * row_bytes <= kLane && share_a_load && join(columns_, count)) return;
    if (count * column_bytes <= kLane && rows_touch && join(rows_, count)) return;
  }
}

// The figures are cycles, fitted to random permutations on a Zen 4.
double TurnPlan::estimate(Size lanes) const {
  constexpr double kCall = 100, kWithMasks = 1.2, kWithCare = 1.7, kInABand = 0.6, kHalfHigh = 0.7;
  const Size side = kLane / slot_, rows = rows_.slots(), columns = columns_.slots();
  const bool is_wide = columns >= lanes * side;
  const Size squares = is_wide ? parts_of(rows, side) * parts_of(columns, lanes * side)
                               : parts_of(rows, lanes * side) * parts_of(columns, side);
  const Axis& row = tile_.axes[rows_.axes[0]];
  const bool may_overrun =
      rows_.count == 1 && row.source > 0 && row.out == columns_.length * unit_ && rows >= 4 * kLane;
  const bool needs_care = columns < side ? !may_overrun : rows < side && (is_loose() || !is_wide);

  double each = side == 16 ? 84 : side == 8 ? 28 : side == 4 ? 16 : side == 2 ? 5.5 : 2.5;
  if (slot_ != unit_) each *= kWithMasks;
  if (needs_care) each *= kWithCare * lanes;
  const bool is_band = rows <= side && !needs_care;
  if (is_band) each *= kInABand;
  if (2 * rows <= side) each *= kHalfHigh;
  return (squares * each + (is_band ? kCall / 3 : kCall)) /
         (rows_.length * columns_.length * unit_);
}

std::optional<TurnPlan> TurnPlan::choose(const Box& tile, Size unit, const Kernels& kernels) {
  const bool fills_slots = unit == power_of_two_from(unit);
  if (unit > kLane || !kernels.write_turned || !(fills_slots || kernels.write_shuffled)) return {};
  TurnPlan plan(tile, unit);
  if (!plan.rows_.count || !plan.columns_.count) return {};
  if (fills_slots && kernels.write_shuffled) plan.join_short_side();
  plan.cost_ = plan.estimate(kernels.vector_bytes > kLane ? 2 : 1);
  return plan;
}

// Returns the largest offset.
Size TurnPlan::tabulate(const Box& tile, const Side& side, Size Axis::* stride,
                        Size* offsets) const {
  Size largest = offsets[0] = 0, length = 1;
  for (int k = 0; k < side.count; ++k) {
    const Size joined = k ? 1 : side.joined;
    const Size take = taken_.axes[side.axes[k]].size / joined;
    const Size step = tile.axes[side.axes[k]].*stride * joined;
    for (Size at = 0; at < length; ++at) {
      for (Size index = 1, offset = offsets[at]; index < take; ++index)
        offsets[index * length + at] = offset += step;
    }
    largest += std::max<Size>(0, (take - 1) * step);
    length *= take;
  }
  // A short side still loads a whole square.
  if (length < kLane) std::fill(offsets + length, offsets + kLane, 0);
  return largest;
}

// `before` gives each row's slot its units, from the one column or from several. `after` packs the
// slots of a stored row, or puts the rows that shared them one after the other.
void TurnPlan::make_masks(const Box& tile, Turn& turn) const {
  turn.shuffles_before = is_loose() || columns_.joined > 1;
  turn.shuffles_after = is_loose() || rows_.joined > 1;
  if (!turn.shuffles_before && !turn.shuffles_after) return;
  const Size step = tile.axes[columns_.axes[0]].source;
  const Size first = step < 0 ? (columns_.joined - 1) * -step : 0;
  const Size columns = std::min(columns_.length, kLane / slot_);
  for (Size i = 0; i < kLane; ++i) {
    const Size row = i / slot_, within = i % slot_, column = is_loose() ? 0 : within / unit_;
    turn.before[i] = Byte((first + column * step + row * unit_ + within % unit_) & 15);
    const Size item = i / unit_;
    turn.after[i] = Byte((item % columns * slot_ + item / columns * unit_ + i % unit_) & 15);
  }
}

Turn TurnPlan::prepare(Scratch::Offsets& offsets, Grid& calls, Ahead& first) const {
  // Rows are loaded upwards, and so are the columns of one slot.
  Box tile = tile_;
  for (int k = 0; k < rows_.count; ++k) {
    Axis& axis = tile.axes[rows_.axes[k]];
    if (axis.source > 0) continue;
    first.out += (axis.size - 1) * axis.out, first.source += (axis.size - 1) * axis.source;
    axis.out *= -1, axis.source *= -1;
  }
  first.source += (columns_.joined - 1) * std::min<Size>(0, tile.axes[columns_.axes[0]].source);
  calls.cover(tile, taken_);

  auto& [row_offsets, column_offsets] = offsets;
  Turn turn{};
  turn.rows = rows_.slots(), turn.columns = columns_.slots(), turn.slot = slot_;
  turn.row_step = rows_.joined * unit_;
  turn.column_step = rows_.joined * columns_.joined * unit_;
  turn.row_offsets = row_offsets, turn.column_offsets = column_offsets;
  tabulate(tile, rows_, &Axis::out, row_offsets);
  turn.furthest_column = tabulate(tile, columns_, &Axis::source, column_offsets);
  turn.rows_touch = rows_.count == 1 && tile.axes[rows_.axes[0]].out == columns_.length * unit_;
  turn.columns_are_even = columns_.count == 1;
  turn.columns_are_crowded = uncrowded(column_offsets, turn.columns) < turn.columns;
  make_masks(tile, turn);
  return turn;
}

}  // namespace tilefill
