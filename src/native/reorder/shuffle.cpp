#include "reorder/shuffle.h"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "isa/processor.h"

namespace tilefill {
namespace {

constexpr Size kLane = 16, kWide = 64;
constexpr Byte kZero = 0x80;  // in a mask
// Added to an offset in the constant, this puts it far from any in the source.
constexpr Size kPadding = Size(1) << 62;

bool is_padding(Size offset) { return offset >= kPadding / 2; }

// What one load gives a shuffle to choose from.
Size window_of(Size vector_bytes) { return vector_bytes == kWide ? kWide : kLane; }

// Gives `Count` bytes, which come `from` these offsets, the fewest loads that hold them all, and
// returns how many, or one more than kMostTaps. No load passes `high`. The masks lie kWide apart.
template <Size Count>
Size cover(const Size* from, Size high, Byte* masks, Size* offsets) {
  const Size window = window_of(Count);
  Size lowest = *std::min_element(from, from + Count), loads = 0;
  for (; !is_padding(lowest) && loads <= ShuffleTable::kMostTaps; ++loads) {
    const Size offset = offsets[loads] = std::min(lowest, high - window), covered = lowest;
    lowest = kPadding;
    for (Size i = 0; i < Count; ++i) {
      const bool is_beyond = from[i] >= offset + window;
      masks[loads * kWide + i] = is_beyond || from[i] < covered ? kZero : Byte(from[i] - offset);
      lowest = std::min(lowest, is_beyond ? from[i] : kPadding);
    }
  }
  return loads;
}

}  // namespace

// Where each byte of a round comes from.
class ShuffleTable::Trace {
 public:
  Trace(const Cell& cell, Size groups)
      : bytes(groups * cell.loops->out_stride), from(new Size[bytes]), cell_(cell) {
    add_loops(cell.loops + 1, 0, 0, -1);
    const Size group_bytes = traced_, stride = cell.loops->source_stride;
    for (Size i = group_bytes; i < bytes; ++i) {
      const Size earlier = from[i - group_bytes];
      from[i] = is_padding(earlier) ? earlier : earlier + stride;
    }
    for (Size i = 0; i < group_bytes; ++i) {
      if (!is_padding(from[i])) low = std::min(low, from[i]), high = std::max(high, from[i] + 1);
    }
    if (low < high) (stride < 0 ? low : high) += (groups - 1) * stride;
  }

  const Size bytes;
  const std::unique_ptr<Size[]> from;
  Size low = kPadding, high = -kPadding;  // of the source's bytes

 private:
  // `side` is negative outside padding.
  void add_loops(const Loop* loop, Size source, Size constant, Size side) {
    if (loop == cell_.end) {
      Size* const item = &from[std::exchange(traced_, traced_ + cell_.itemsize)];
      for (Size i = 0, end = cell_.itemsize; i < end; ++i)
        item[i] = side < 0 ? source + i : kPadding + constant + side + i % cell_.constant_size;
      return;
    }
    CountCursor cursor;
    for (Size i = 0; i < loop->size;) {
      const Run run = run_at(*loop, i, loop->size, cell_.counts, cursor);
      for (Size k = 0; k < run.size; ++k, ++i) {
        add_loops(loop + 1, source + (run.index + k * run.slope) * loop->source_stride,
                  constant + i * loop->constant_stride, run.padding ? run.side : side);
      }
    }
  }

  const Cell& cell_;
  Size traced_ = 0;
};

// Appends at least `least` taps for the vector that starts at byte `at`, and returns how many. Only
// halves that are Next or Previous may load outside the round.
Size ShuffleTable::add_taps(std::vector<Tap>& taps, const Trace& trace, Size at, Halves halves,
                            Size least) const {
  Byte masks[kMostTaps + 1][kWide];
  Size offsets[2][kMostTaps + 1], loads[2];
  const Size* const from = &trace.from[at];
  const Size half_bytes = shape_.vector_bytes / 2;
  const bool are_tied = halves != Halves::Anywhere || shape_.vector_bytes == kWide;
  const Size distance = halves == Halves::Next ? kLane : halves == Halves::Previous ? -kLane : 0;
  if (shape_.vector_bytes == kWide) {
    loads[0] = loads[1] = cover<kWide>(from, trace.high, masks[0], offsets[0]);
  } else if (are_tied) {
    Size folded[2 * kLane];
    for (Size i = 0; i < 2 * kLane; ++i) folded[i] = from[i] - i / kLane * distance;
    loads[0] = loads[1] =
        cover<2 * kLane>(folded, distance ? kPadding : trace.high, masks[0], offsets[0]);
  } else {
    for (Size half = 0; half < 2; ++half)
      loads[half] =
          cover<kLane>(from + half * kLane, trace.high, masks[0] + half * kLane, offsets[half]);
  }
  const Size count = std::max({loads[0], loads[1], least});
  for (Size i = 0; i < count; ++i) {
    Tap& tap = taps.emplace_back();
    tap.is_last = i + 1 == count;
    std::memset(tap.mask, kZero, kWide);
    for (Size half = 0; half < 2; ++half) {
      const Byte* const mask = masks[i] + half * half_bytes;
      const bool is_idle = i >= loads[half];
      if (!is_idle) std::memcpy(tap.mask + half * half_bytes, mask, half_bytes);
      tap.offset[half] = (is_idle ? trace.low : offsets[are_tied ? 0 : half][i]) + half * distance;
    }
  }
  return count;
}

Size ShuffleTable::groups_for(const Loop& loop, Size most_bytes, Size vector_bytes) {
  const Size held_bytes = Shuffle::kHeldVectors * vector_bytes;
  const Size group_bytes = loop.out_stride, stride = std::abs(loop.source_stride);
  const Size most = std::min({loop.size, loop.length, most_bytes / group_bytes});
  if (most * group_bytes < vector_bytes) return 0;
  // A round is whole vectors if that is cheap, and must read enough for one load.
  Size groups =
      (held_bytes % group_bytes ? std::lcm(vector_bytes, group_bytes) : held_bytes) / group_bytes;
  if (groups > most || groups * group_bytes > 1024)
    groups = std::clamp<Size>(512 / group_bytes, 1, most);
  while (2 * groups <= most && (groups * group_bytes < held_bytes ||
                                (stride && groups * stride < window_of(vector_bytes)))) {
    groups *= 2;
  }
  return groups;
}

std::optional<ShuffleTable> ShuffleTable::build(const Cell& cell, Size groups, Size most_taps) {
  const Trace trace(cell, groups);
  if (trace.low + window_of(cell.vector_bytes) > trace.high) return {};
  ShuffleTable table;
  Shuffle& shape = table.shape_ = {};
  const Size vector_bytes = shape.vector_bytes = cell.vector_bytes;
  shape.groups = groups;
  shape.group_bytes = cell.loops->out_stride;
  shape.source_stride = cell.loops->source_stride;
  shape.vectors = (trace.bytes + vector_bytes - 1) / vector_bytes;

  Size widest = 0;
  table.taps_.reserve(2 * shape.vectors);
  for (Size vector = 0; vector < shape.vectors; ++vector) {
    const Size at = std::min(vector * vector_bytes, trace.bytes - vector_bytes);
    widest = std::max(widest, table.add_taps(table.taps_, trace, at, Halves::Anywhere, 1));
    if (widest > kMostTaps ||
        Size(table.taps_.size()) > most_taps * std::min(vector + 4, shape.vectors))
      return {};
    for (Size i = 0; cell.constant_size && i < vector_bytes; ++i) {
      const Size from = trace.from[at + i];
      if (is_padding(from)) table.padding_.push_back({vector * vector_bytes + i, from - kPadding});
    }
  }
  shape.tap_count = table.taps_.size();
  if (!table.padding_.empty()) {
    if (trace.bytes > kLongestRound) return {};
  } else if (trace.bytes % vector_bytes == 0 && !table.hold(trace, widest)) {
    table.held_.clear();
  }
  return table;
}

bool ShuffleTable::hold(const Trace& trace, Size taps) {
  const Size vectors = shape_.vectors;
  if (vectors > Shuffle::kHeldVectors && vectors <= Shuffle::kMostHeldVectors)
    return hold(trace, 1, Halves::Same);
  if (vectors != Shuffle::kHeldVectors || taps > Shuffle::kMostHeldTaps) return false;
  return hold(trace, taps, Halves::Same) || hold(trace, taps, Halves::Next) ||
         hold(trace, taps, Halves::Previous) || hold(trace, taps, Halves::Anywhere);
}

// False if some vector would need more than `taps`, or a load would pass the next round.
bool ShuffleTable::hold(const Trace& trace, Size taps, Halves halves) {
  held_.clear();
  for (Size at = 0; at < trace.bytes; at += shape_.vector_bytes) {
    if (add_taps(held_, trace, at, halves, taps) > taps) return false;
  }
  shape_.held_taps = taps, shape_.halves = halves;
  shape_.low = trace.low, shape_.high = trace.high;
  for (const Tap& tap : held_) {
    shape_.low = std::min({shape_.low, tap.offset[0], tap.offset[1]});
    shape_.high = std::max({shape_.high, tap.offset[0] + kLane, tap.offset[1] + kLane});
  }
  const Size step = std::abs(shape_.groups * shape_.source_stride);
  return trace.low - shape_.low <= step && shape_.high - trace.high <= step;
}

double ShuffleTable::cost_of_a_tap(Size vector_bytes, bool is_held) {
  if (vector_bytes != kWide) return is_held ? 1.1 : 2.5;
  return !is_held ? 3.8 : processor::kHasFastWideShuffles ? 1.7 : 3.4;
}

double ShuffleTable::cost() const {
  const Size taps = held_.empty() ? taps_.size() : held_.size();
  // With halves that lie anywhere, or with many taps, the offsets no longer fit the registers.
  const bool spills = !held_.empty() && shape_.vector_bytes != kWide &&
                      (shape_.halves == Halves::Anywhere || shape_.held_taps > 2);
  const double each = cost_of_a_tap(shape_.vector_bytes, !held_.empty()) * (spills ? 1.7 : 1);
  return taps * each / (shape_.groups * shape_.group_bytes);
}

Shuffle ShuffleTable::bind(const Byte* constant, Byte* constants) const {
  Shuffle bound = shape_;
  bound.taps = taps_.data();
  bound.held = held_.empty() ? nullptr : held_.data();
  if (padding_.empty()) return bound;
  std::memset(constants, 0, shape_.vector_bytes * shape_.vectors);
  for (const Padding& byte : padding_) constants[byte.to] = constant[byte.from];
  bound.constants = constants;
  return bound;
}

}  // namespace tilefill
