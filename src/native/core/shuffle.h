// Where the inner loops write only short runs, they are compiled into a table of byte shuffles.
#pragma once

#include <optional>
#include <vector>

#include "core/loops.h"
#include "core/scratch.h"

namespace tilefill {

struct Program;

struct ShuffleTable {
  static constexpr Size kMaxConstants = sizeof(Scratch::constants);

  // The table for the loop that suits it best, if one is worth building. Only with `counts` can it
  // take in a loop that has them.
  static std::optional<ShuffleTable> build(const Program& program, const Counts* counts);
  // `constants` is scratch of kMaxConstants bytes that the result points into.
  Shuffle bind(const Byte* constant, Byte* constants) const;

  // Bytes of padding: where they go among the bound constants, and where they are in the operand.
  struct Padding {
    Size to, from;
  };

  Shuffle shape;
  std::vector<Tap> taps = {};
  std::vector<Move> moves = {};
  std::vector<Stretch> stretches = {};
  std::vector<Padding> padding = {};
};

}  // namespace tilefill
