// Loops that write only short runs, compiled into a table of byte shuffles.
#pragma once

#include <optional>
#include <vector>

#include "core/loops.h"
#include "core/scratch.h"

namespace tilefill {

// Loops whose output has no gap. One index of the first is a *group*, and the others have any map.
struct Cell {
  const Loop *loops, *end;
  Size itemsize, constant_size;
  const Counts* counts;
  Size vector_bytes = 32;  // or 64, for kernels whose vectors are that wide
};

class ShuffleTable {
 public:
  // Making a byte of a table costs about as much as it saves on this many bytes of output.
  static constexpr Size kPayback = 64;
  // A round must leave room in the first-level cache. With padding, it can be no larger.
  static constexpr Size kLongestRound = sizeof(Scratch::constants);

  static constexpr Size kMostTaps = 16;  // for one vector

  // In cycles.
  static double cost_of_a_tap(Size vector_bytes, bool is_held);
  // The groups in a round of at most `most_bytes`, or 0 if the loop is too short or too wide.
  static Size groups_for(const Loop& loop, Size most_bytes, Size vector_bytes = 32);
  // None if a vector would take more than `most_taps` on average.
  static std::optional<ShuffleTable> build(const Cell& cell, Size groups, Size most_taps);

  // `constants` is scratch of kLongestRound bytes that the result points into.
  Shuffle bind(const Byte* constant, Byte* constants) const;
  // Rough cycles for each byte.
  double cost() const;

 private:
  // Bytes of padding: where they go among the bound constants, and where they are in the operand.
  struct Padding {
    Size to, from;
  };

  class Trace;
  Size add_taps(std::vector<Tap>& taps, const Trace& trace, Size at, Halves halves,
                Size least) const;
  // These make the round for the registers, if there is one.
  bool hold(const Trace& trace, Size taps);
  bool hold(const Trace& trace, Size taps, Halves halves);

  Shuffle shape_;
  std::vector<Tap> taps_, held_;
  std::vector<Padding> padding_;
};

}  // namespace tilefill
