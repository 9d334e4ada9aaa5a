// The lowered form of a plan, as lowering.cpp makes it, and the walk along one loop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/pool.h"

namespace tilefill {

// Numbered as Map in tilefill/_plan/maps.py. Broadcast and tile are Wrap.
enum class Map : Size {
  Identity,
  Repeat,
  Counts,
  Constant,
  Edge,
  Reflect,
  Symmetric,
  Wrap,
  Items,
  Ragged,
  Packed
};

// A tile or repeat splits each of 64 axes in two, but 63 loops of length 2 already overflow.
constexpr int kMaxLoops = 66;

struct Loop {
  Map map;
  Size size;    // of the output
  Size length;  // of the source
  Size start;   // output index i is at position start + i * step
  Size step;
  Size copies;  // of each index, under Repeat
  Size out_stride;
  Size source_stride;
  Size constant_stride;
  Size before;  // byte offsets of the constants for the two sides
  Size after;
  Size factor_stride;  // in a conversion's table of scales
  Size item_axis;      // whose length, stride and start it takes from each item, or -1

  // Sets nothing, so that `emplace_back() = ...` stores each field once. Clearing a loop first, or
  // copying one that was just made, costs a small call several percent.
  Loop() {}
  Loop(Map map, Size size, Size length, Size start = 0, Size step = 1, Size copies = 1,
       Size out_stride = 0, Size source_stride = 0, Size constant_stride = 0, Size before = 0,
       Size after = 0, Size factor_stride = 0, Size item_axis = -1)
      : map(map),
        size(size),
        length(length),
        start(start),
        step(step),
        copies(copies),
        out_stride(out_stride),
        source_stride(source_stride),
        constant_stride(constant_stride),
        before(before),
        after(after),
        factor_stride(factor_stride),
        item_axis(item_axis) {}

  bool picks_items() const { return map == Map::Items || map == Map::Packed; }
  bool follows_items() const { return item_axis >= 0; }
  // Whether it pads each item of a batch with that item's own elements.
  bool extends_items() const { return follows_items() && map < Map::Items; }

  // The indices of the source that it can read.
  Size reach() const { return source_stride ? length : 1; }

  // Positions after which the map repeats itself, or 0.
  Size period() const {
    switch (map) {
      case Map::Wrap: return length;
      case Map::Symmetric: return 2 * length;
      case Map::Reflect: return std::max<Size>(2 * length - 2, 1);
      default: return 0;
    }
  }
};

inline Loop straight(Size size, Size out_stride, Size source_stride) {
  return {Map::Identity, size, size, 0, 1, 1, out_stride, source_stride, 0, 0, 0};
}

struct Offsets {
  Size out, source, constant, factors = 0;
};

// Loops, outermost first, around one item.
struct Nest {
  std::vector<Loop> loops;
  Size itemsize;       // in the output
  Size constant_size;  // the constant repeats with this period within an item; 0 without padding
  Offsets offsets;
  Size vector_bytes = 0;  // of the kernels that will run it, which its tables must suit
};

// The caller's counts, which are not copied, and the position of every kStride-th one. Another
// thread may change them, so readers clamp what they find.
struct Counts : CountList {
  static constexpr Size kStride = 256;
  std::vector<Size> checkpoints;

  // Throws std::invalid_argument for a negative count and std::overflow_error past 63 bits.
  Counts(const Size* values, Size length, const Schedule& schedule);
  // `length` of another table's counts, from `first` on, which add up to `total`.
  Counts(const Counts& whole, Size first, Size length, Size total)
      : CountList{whole.values + first, length, total}, checkpoints{0} {}
  // The sum of the counts before `index`.
  Size position_of(Size index) const;
  // Moves `cursor`, which may hold an earlier result, to the index that covers `position`.
  void seek(CountCursor& cursor, Size position) const;
};

// The items of a batch. A loop that follows them takes its length, source stride and start from the
// current item. Packed items share one slot: along axis 0, each begins where the one before it
// ends.
struct Items {
  Size count = 0;
  Size rank = 0;
  Size itemsize = 0;
  // A row for each item: its address, then `rank` each of lengths, byte strides and starts.
  std::vector<Size> table;

  Size width() const { return 1 + 3 * rank; }
  Size address(Size item) const { return table[item * width()]; }
  const Size* lengths(Size item) const { return table.data() + item * width() + 1; }
  const Size* strides(Size item) const { return lengths(item) + rank; }
  const Size* starts(Size item) const { return strides(item) + rank; }
  Size* starts(Size item) { return table.data() + item * width() + 1 + 2 * rank; }

  // Gives a program's loops the lengths, strides and starts of one item.
  void fit(Size item, Loop* loops, size_t count) const {
    if (loops[0].map == Map::Packed) loops[0].source_stride = strides(item)[0];
    for (Loop* loop = loops + 1; loop < loops + count; ++loop) {
      if (!loop->follows_items()) continue;
      loop->length = lengths(item)[loop->item_axis];
      loop->source_stride = strides(item)[loop->item_axis];
      loop->start = starts(item)[loop->item_axis];
    }
  }

  // For packed items: the position after `item`, and the first item that ends after each position.
  Size packed_end(Size item) const { return lengths(item)[0] - starts(item)[0]; }
  void find_packed(const Size* positions, Size* found, Size number) const {
    // The searches go in step and without branches, so that they wait for memory together.
    std::fill_n(found, number, 0);
    for (Size rest = count; rest > 1; rest -= rest / 2) {
      for (Size i = 0; i < number; ++i)
        found[i] += rest / 2 * (packed_end(found[i] + rest / 2 - 1) <= positions[i]);
    }
  }
};

// Output indices over which a map is a straight line.
struct Run {
  Size size;
  Size index;  // of the source
  Size slope;
  bool padding;
  Size side;  // in padding: byte offset of the constant
};

// The run that starts at output index `i` and ends at `end` or sooner. Not for Packed.
inline Run run_at(const Loop& loop, Size i, Size end, const Counts* counts, CountCursor& cursor) {
  const Size position = loop.start + i * loop.step;
  const Size rest = end - i;
  const auto steps = [&](Size span) {
    return std::min(rest, loop.step == 1 ? span : (span - 1) / loop.step + 1);
  };
  switch (loop.map) {
    case Map::Identity:
    case Map::Items: return {rest, i, 1, false, 0};
    case Map::Repeat:
      return {steps(loop.copies - position % loop.copies), position / loop.copies, 0, false, 0};
    case Map::Counts:
      if (!counts) TILEFILL_UNREACHABLE();
      counts->seek(cursor, position);
      return {steps(cursor.end - position), cursor.index, 0, false, 0};
    case Map::Constant:
    case Map::Ragged:
    case Map::Edge: {
      const bool padding = loop.map != Map::Edge;
      if (position < 0) return {steps(-position), 0, 0, padding, loop.before};
      if (position >= loop.length) return {rest, loop.length - 1, 0, padding, loop.after};
      return {steps(loop.length - position), position, loop.step, false, 0};
    }
    default: {
      const Size period = loop.period();
      Size phase = position;
      if (phase < 0 || phase >= period) phase %= period;
      if (phase < 0) phase += period;
      if (phase < loop.length) return {steps(loop.length - phase), phase, loop.step, false, 0};
      const Size index = period - phase - (loop.map == Map::Symmetric);
      return {steps(period - phase), index, -loop.step, false, 0};
    }
  }
}

}  // namespace tilefill
