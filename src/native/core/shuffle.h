// When the inner loops write only a few bytes, they are compiled into byte shuffles.
#pragma once

#include <optional>
#include <vector>

#include "isa/kernels.h"

namespace tilefill {

struct Program;

struct ShuffleTable {
  static constexpr Size kWidestGroup = 128;
  static constexpr Size kMaxBytes = 32 * kWidestGroup;

  // The table for the outermost loop that has one worth building.
  static std::optional<ShuffleTable> build(const Program& program);
  // `constants` is scratch of kMaxBytes that the result points into.
  Shuffle bind(const Byte* constant, Byte* constants) const;

  int level;  // one index of this loop is a group
  Shuffle shape;
  std::vector<Tap> taps;
  std::vector<Size> constant_offsets;  // for each byte of a group, or -1; empty without padding
};

}  // namespace tilefill
