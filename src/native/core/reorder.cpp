// Any permutation of axes as two-dimensional transpositions. Loops that are neighbours in the
// source make the rows and those that are neighbours in the output make the columns, so no axis is
// too short.
#include <cstdlib>

#include "core/program.h"

namespace tilefill {
namespace {

constexpr Size kLongestSide = 256;
constexpr Size kLane = 16;

// The loops of one side of the transposition, innermost first. Only the last may be taken in part.
struct Side {
  int loops[kMaxLoops];
  int count = 0;
  Size length = 1;
  bool is_closed = false;
};

class Reorder {
 public:
  Reorder(const Program& program, Byte* out, const Byte* source)
      : rank_(int(program.loops.size())), unit_(program.itemsize), out_(out), source_(source) {
    for (int i = 0; i < rank_; ++i) {
      const Loop& loop = program.loops[i];
      axes_[i] = {loop.size, loop.out_stride, loop.source_stride, 0};
    }
    choose_sides();
  }

  void run(const Byte* source_end, const Kernels& kernels) {
    Size row_offsets[kLongestSide], column_offsets[kLongestSide];
    tabulate(rows_, &Axis::out_stride, row_offsets);
    const Size furthest = tabulate(columns_, &Axis::source_stride, column_offsets);
    const Size row_step = rows_.count ? axes_[rows_.loops[0]].source_stride : 0;
    // In the output's order, so that what spills over the end of a row is written again.
    Size indices[kMaxLoops];
    std::fill_n(indices, rank_, 0);
    for (int moved = 0; moved >= 0;) {
      Turn turn{out_,
                source_,
                length_at(rows_, indices),
                length_at(columns_, indices),
                row_offsets,
                column_offsets,
                row_step,
                unit_,
                false};
      for (int i = 0; i < rank_; ++i) {
        turn.out += indices[i] * axes_[i].out_stride;
        turn.source += indices[i] * axes_[i].source_stride;
      }
      const bool may_read_on =
          turn.rows * unit_ >= kLane || source_end - turn.source >= furthest + kLane;
      turn.in_squares =
          row_step == unit_ && may_read_on && (turn.columns * unit_ >= kLane || may_spill_);
      kernels.write_turned(turn);
      for (moved = rank_ - 1; moved >= 0; indices[moved--] = 0) {
        indices[moved] += std::max<Size>(axes_[moved].take, 1);
        if (indices[moved] < axes_[moved].size) break;
      }
    }
  }

 private:
  struct Axis {
    Size size, out_stride, source_stride;
    Size take;  // indices in one transposition, or 0 if it is on neither side
  };

  void add(Side& side, int i) {
    Axis& axis = axes_[i];
    const Size parts = (axis.size - 1) / (kLongestSide / side.length) + 1;
    axis.take = (axis.size - 1) / parts + 1;
    side.loops[side.count++] = i;
    side.length *= axis.take;
    side.is_closed = parts > 1;
  }

  // These two give the loop that continues a side, or -1.
  int next_column() const {
    const int i = rank_ - 1 - columns_.count;
    const bool is_free = !columns_.is_closed && i >= 0 && !axes_[i].take;
    return is_free && axes_[i].out_stride == columns_.length * unit_ ? i : -1;
  }

  int next_row() const {
    for (int i = 0; i < rank_ && !rows_.is_closed; ++i) {
      if (!axes_[i].take && std::abs(axes_[i].source_stride) == rows_.length * unit_) return i;
    }
    return -1;
  }

  void add_row(int i) {
    Axis& axis = axes_[i];
    if (axis.source_stride < 0) {
      out_ += (axis.size - 1) * axis.out_stride;
      source_ += (axis.size - 1) * axis.source_stride;
      axis.out_stride *= -1, axis.source_stride *= -1;
    }
    add(rows_, i);
  }

  void choose_sides() {
    const auto is_short = [&](const Side& side) { return side.length * unit_ < kLane; };
    add(columns_, rank_ - 1);
    for (int row, column; row = next_row(), column = next_column(), row >= 0 || column >= 0;) {
      const bool wants_column = is_short(columns_) || columns_.length <= rows_.length;
      if (column >= 0 && (row < 0 || (rows_.count && wants_column))) {
        add(columns_, column);
      } else if (!is_short(columns_) || !rows_.count) {
        add_row(row);
      } else {
        break;
      }
    }
    if (rows_.count && rows_.length * columns_.length >= 64) {
      may_spill_ = rows_.count == 1 &&
                   axes_[rows_.loops[0]].out_stride == columns_.length * unit_ && !is_short(rows_);
      return;
    }
    // Too small to turn: the columns take all that they can, and any loop makes the rows.
    for (int i = 0; i < rows_.count; ++i) axes_[rows_.loops[i]].take = 0;
    rows_ = {};
    for (int column; (column = next_column()) >= 0;) add(columns_, column);
    if (columns_.count < rank_) add(rows_, rank_ - 1 - columns_.count);
  }

  // Returns the largest offset.
  Size tabulate(const Side& side, Size Axis::* stride, Size* offsets) const {
    Size largest = offsets[0] = 0;
    for (Size i = 0, length = 1; i < side.count; length *= axes_[side.loops[i++]].take) {
      const Size take = axes_[side.loops[i]].take, step = axes_[side.loops[i]].*stride;
      for (Size at = 0; at < length; ++at) {
        for (Size index = 1, offset = offsets[at]; index < take; ++index)
          offsets[index * length + at] = offset += step;
      }
      largest += std::max<Size>(0, (take - 1) * step);
    }
    return largest;
  }

  Size length_at(const Side& side, const Size* indices) const {
    if (!side.count) return 1;
    const int last = side.loops[side.count - 1];
    const Axis& axis = axes_[last];
    const Size rest = axis.size - indices[last];
    return rest >= axis.take ? side.length : side.length / axis.take * rest;
  }

  const int rank_;
  const Size unit_;
  Byte* out_;
  const Byte* source_;
  Axis axes_[kMaxLoops];
  Side rows_, columns_;
  bool may_spill_ = false;
};

}  // namespace

void reorder(const Program& program, Byte* out, const Byte* source, const Byte* source_end,
             const Kernels& kernels) {
  Reorder(program, out, source).run(source_end, kernels);
}

}  // namespace tilefill
