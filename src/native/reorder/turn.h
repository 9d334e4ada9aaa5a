// Any permutation of a tile's axes as two-dimensional transpositions. Axes that are neighbours in
// the source make the rows, and those that are neighbours in the output make the columns.
#pragma once

#include <optional>

#include "core/scratch.h"
#include "reorder/box.h"

namespace tilefill {

// All of them, unless their lines of the output would push each other out of the cache half
// written.
Size rows_at_once(const Turn& turn);

class TurnPlan {
 public:
  // The cheapest, if the kernels have any for this tile.
  static std::optional<TurnPlan> choose(const Box& tile, Size unit, const Kernels& kernels);

  // Rough cycles for each byte.
  double cost() const { return cost_; }
  // The result points into `offsets`. `calls` covers the tile from `first` on.
  Turn prepare(Scratch::Offsets& offsets, Grid& calls, Ahead& first) const;

 private:
  struct Side {
    int axes[Box::kMostAxes];  // innermost first; only the last may be taken in part
    int count = 0;
    Size length = 1;  // in units
    Size joined = 1;  // units that share a slot
    bool is_full = false;

    Size slots() const { return length / joined; }
  };

  TurnPlan(const Box& tile, Size unit);
  void add(Side& side, int axis);
  int next_column() const;
  int next_row() const;
  bool join(Side& side, Size count);
  void join_short_side();
  // Whether a unit leaves part of its slot empty, as one of 3 bytes does.
  bool is_loose() const { return slot_ != unit_ * rows_.joined * columns_.joined; }
  double estimate(Size lanes) const;
  Size tabulate(const Box& tile, const Side& side, Size Axis::* stride, Size* offsets) const;
  void make_masks(const Box& tile, Turn& turn) const;

  Box tile_, taken_;
  Size unit_, slot_;
  Side rows_, columns_;
  unsigned used_ = 0;  // a bit for each axis
  double cost_;
};

}  // namespace tilefill
