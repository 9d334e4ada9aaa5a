// When the inner loops write only a few bytes, they are compiled into byte shuffles.
#pragma once

#include <optional>
#include <vector>

#include "isa/kernels.h"

namespace tilefill {

struct Program;

struct ShuffleTable {
  static constexpr Size kMaxBytes = 4096;

  // The table for the loop that suits it best, if one is worth building.
  static std::optional<ShuffleTable> build(const Program& program);
  // `constants` is scratch of kMaxBytes that the result points into.
  Shuffle bind(const Byte* constant, Byte* constants) const;

  int level;  // one index of this loop is a group
  Shuffle shape;
  std::vector<Tap> taps;
  std::vector<Size> constant_offsets;  // one for each byte of a group; empty without padding
};

}  // namespace tilefill
