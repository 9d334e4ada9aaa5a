// A box is a nest of straight loops. It has no address, so what is chosen for one serves many.
#pragma once

#include <algorithm>

#include "core/arithmetic.h"

namespace tilefill {

// Its size, and its byte stride in each operand.
struct Axis {
  Size size, out, source, factor;
};

inline bool follows(const Axis& outer, const Axis& inner) {
  const Size size = inner.size;
  return outer.out == size * inner.out && outer.source == size * inner.source &&
         outer.factor == size * inner.factor;
}

// Where a box begins in each operand.
struct Places {
  Byte* out;
  const Byte* source;
  const Byte* factors;
};

struct Box {
  static constexpr int kMostAxes = 12;

  // In the output's order, outermost first.
  Axis axes[kMostAxes];
  int rank = 0;

  // A batch of small items copies many boxes, which have only a few axes.
  Box() {}
  Box(const Box& other) { *this = other; }
  Box& operator=(const Box& other) {
    rank = other.rank;
    for (int i = 0; i < rank; ++i) {
      const volatile Axis& axis = other.axes[i];  // see copy_of in isa/copies.h
      axes[i] = {axis.size, axis.out, axis.source, axis.factor};
    }
    return *this;
  }

  // Adds an inner axis, or joins it to the one before if all the operands allow.
  void add(const Axis& axis) {
    if (axis.size == 1) return;
    if (rank > 0 && follows(last(), axis)) {
      axes[rank - 1] = {last().size * axis.size, axis.out, axis.source, axis.factor};
    } else {
      axes[rank++] = axis;
    }
  }
  // Counted from the innermost, which is 0. Past the outermost, the axes have one index.
  Axis inner(int i) const { return i < rank ? axes[rank - 1 - i] : Axis{1, 0, 0, 0}; }
  const Axis& last() const { return axes[rank - 1]; }
  Size elements() const {
    Size product = 1;
    for (int i = 0; i < rank; ++i) product *= axes[i].size;
    return product;
  }
  bool operator==(const Box& other) const {
    return rank == other.rank && std::equal(axes, axes + rank, other.axes, [](auto& a, auto& b) {
             return a.size == b.size && a.out == b.out && a.source == b.source &&
                    a.factor == b.factor;
           });
  }

  Box joined() const {
    Box fewer;
    for (int i = 0; i < rank; ++i) fewer.add(axes[i]);
    return fewer;
  }
  // Takes away an innermost axis that copies neighbours to neighbours. Returns the wider unit.
  Size widen(Size unit) {
    return rank && last().out == unit && last().source == unit ? unit * axes[--rank].size : unit;
  }
  // The same box with its `stride` in a gapless array of units.
  Box gapless(Size Axis::* stride, Size unit) const {
    Box box = *this;
    for (int i = rank; i-- > 0; unit *= axes[i].size) box.axes[i].*stride = unit;
    return box;
  }
  // As `gapless`, for moving bytes, which have no factors.
  Box staged(Size Axis::* stride, Size unit) const {
    Box box = gapless(stride, unit);
    for (int i = 0; i < rank; ++i) box.axes[i].factor = 0;
    return box.joined();
  }
  // The axis, of those before `end`, that a kernel for rows of `row` elements should repeat along.
  int rows_axis(int end, Size row) const;
};

// The size of each of the fewest like parts, of `most` or less, that cover `size`.
Size even_part(Size size, Size most);

// The one rule for blocking: gives each axis the size of a tile of about `elements`, or half as
// many again. A tile reads `source_run` bytes with no gap, and is then as wide as it can be.
void shrink_to_tile(Axis* axes, int rank, Size elements, Size source_run);

// The tiles that cover a box, in the output's order. All have the same shape, since the last along
// each axis steps back to fit.
class Grid {
 public:
  void cover(const Box& box, const Box& tile) {
    rank_ = 0;
    for (int i = box.rank; i-- > 0;) {
      const Size take = tile.axes[i].size;
      if (take < box.axes[i].size) lines_[rank_++] = {box.axes[i], take};
    }
  }

  // Calls `body` with the places of each tile, and with the way from there to the next.
  template <class Body>
  void for_each(Places at, Body body) const {
    Size indices[Box::kMostAxes];
    for (int i = 0; i < rank_; ++i) indices[i] = 0;
    for (bool is_last = false; !is_last;) {
      Ahead way{0, 0};
      Size factor_way = 0;
      is_last = true;
      for (int i = 0; i < rank_ && is_last; ++i) {
        const auto& [axis, take] = lines_[i];
        Size steps = std::min(take, axis.size - take - indices[i]);
        is_last = steps == 0;
        if (is_last) steps = -indices[i];
        indices[i] += steps;
        way.out += steps * axis.out, way.source += steps * axis.source;
        factor_way += steps * axis.factor;
      }
      body(at, is_last ? Ahead{0, 0} : way);
      at = {at.out + way.out, at.source + way.source, at.factors + factor_way};
    }
  }

 private:
  struct Line {
    Axis axis;
    Size take;
  };

  Line lines_[Box::kMostAxes];  // innermost first
  int rank_;
};

}  // namespace tilefill
