// A lowered plan, checked and ready to run on any memory of the right extent.
#pragma once

#include <optional>
#include <vector>

#include "convert/converter.h"
#include "core/loops.h"
#include "core/shuffle.h"

namespace tilefill {

// The bytes from `low` up to `high`, relative to an array's first element.
struct Extent {
  Size low = 0;
  Size high = 0;

  // Widens by `length` elements `stride` apart. Throws std::overflow_error past 63 bits.
  void add_axis(Size length, Size stride);
  bool contains(const Extent& other) const { return low <= other.low && other.high <= high; }
};

struct Operands {
  Byte* out;
  const Byte* source;
  const Byte* constant;
  const Counts* counts;
  const Items* items;
  const Byte* factors = nullptr;
};

struct Offsets {
  Size out, source, constant, factors = 0;
};

struct Schedule {
  const Kernels* kernels;
  int threads;
  Size thread_bytes;  // the least work that is worth another thread
  bool stream;
};

// What is known of one loop together with those inside it.
struct Level {
  Size bytes;           // written for one index of this loop
  bool dense;           // this loop writes one gapless range, in order
  bool plain_constant;  // its padding is one pattern throughout
};

struct Program {
  // Throws std::invalid_argument or std::overflow_error for loops that make no sense.
  Program(std::vector<Loop> loops, Size itemsize, Size constant_size, Offsets offsets,
          std::optional<Conversion> conversion = {});

  // Throws std::invalid_argument unless the tables are the ones that the loops expect.
  void check_tables(const Counts* counts, const Items* items) const;
  void run(const Operands& operands, const Schedule& schedule) const noexcept;

  std::vector<Loop> loops;
  std::vector<Level> levels;
  Size itemsize;       // in the output
  Size constant_size;  // the constant repeats with this period within an item; 0 without padding
  Offsets offsets;
  std::optional<Conversion> conversion;  // an item is then one number
  Size bytes = 0;
  Extent out_extent, source_extent, constant_extent, factor_extent;
  bool transposes = false;  // the last loop but one walks the source more closely than the last
  bool gathers = false;     // the last loop reads small scattered items
  std::optional<ShuffleTable> shuffle;
};

}  // namespace tilefill
