// A source whose memory order is not the output's is read a tile at a time. Each tile is put in
// order in a buffer that stays in the cache, and the ordinary loops then write from there.
#pragma once

#include <optional>
#include <vector>

#include "isa/kernels.h"

namespace tilefill {

struct Operands;
struct Program;
struct Schedule;

struct Tiling {
  // None if the program reads well as it is.
  static std::optional<Tiling> choose(const Program& program);
  // False if there was no memory for it. Part of the output may then be written.
  bool run(const Program& program, const Operands& operands, const Schedule& schedule) const;

  std::vector<Size> takes;  // for each loop, the most indices of the source in one tile
  bool is_direct = false;   // the tiles are put in order in the output itself
};

// Runs a program of straight loops, the last of which writes neighbours. Loads stay before
// `source_end`. Only an output that has no gap may have 16 more bytes written after it, and only if
// the last loop is shorter than that.
void reorder(const Program& program, Byte* out, const Byte* source, const Byte* source_end,
             const Kernels& kernels);

}  // namespace tilefill
