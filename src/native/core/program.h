// A lowered plan, checked and ready to run on any memory of the right extent.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "convert/converter.h"
#include "core/arithmetic.h"
#include "core/loops.h"
#include "core/lowering.h"
#include "core/pool.h"
#include "core/shuffle.h"
#include "core/tiles.h"

namespace tilefill {

// The bytes from `low` up to `high`, relative to an array's first element.
struct Extent {
  Size low = 0;
  Size high = 0;

  // Widens by `length` elements `stride` apart. Throws std::overflow_error past 63 bits.
  void add_axis(Size length, Size stride) {
    if (length < 2 || stride == 0) return;
    Size& side = stride < 0 ? low : high;
    side = sum(side, product(length - 1, stride));
  }
  bool contains(const Extent& other) const { return low <= other.low && other.high <= high; }
  bool overlaps(const Extent& other) const { return low < other.high && other.low < high; }
};

struct Operands {
  Byte* out;
  const Byte* source;
  const Byte* constant;
  const Counts* counts;
  const Items* items;
  const Byte* factors = nullptr;
  std::atomic<bool>* overflowed = nullptr;  // is set if a conversion makes a finite number infinite

  void move_by(const Offsets& offsets) {
    out += offsets.out;
    if (source) source += offsets.source;
    if (constant) constant += offsets.constant;
    if (factors) factors += offsets.factors;
  }
};

// What is known of one loop together with those inside it.
struct Level {
  Size bytes;           // written for one index of this loop
  bool dense;           // this loop writes one gapless range, in order
  bool plain_constant;  // its padding is one pattern throughout
};

struct Program : Nest {
  // A smaller result is written before any table could be made for it.
  static constexpr Size kLeastForTables = 2048;

  // Throws std::invalid_argument or std::overflow_error for loops that make no sense.
  explicit Program(Nest nest, std::optional<Conversion> conversion = {});

  // Throws std::invalid_argument unless the tables are the ones that the loops expect.
  void check_tables(const Counts* counts, const Items* items) const;
  // Call `thread_scratch` first, where its failure can still be reported.
  void run(const Operands& operands, const Schedule& schedule) const noexcept;
  // As `run`, but straight from the source.
  void write(const Operands& operands, const Schedule& schedule) const noexcept;

  Level levels[kMaxLoops];
  std::optional<Conversion> conversion;  // an item is then one number
  Size bytes = 0;
  Extent out_extent, source_extent, constant_extent, factor_extent;
  bool transposes = false;  // the last loop but one walks the source more closely than the last
  bool gathers = false;     // the last loop reads small scattered items
  bool regroups = false;    // the last two loops turn pixels into planes, or back
  std::optional<ShuffleTable> shuffle;
  std::optional<Tiling> tiling;
};

// The program for `nest`, which is made only if this thread has not used it lately. Given `keep`,
// the nest has a plan's axes, and a program that is found spares their lowering too.
std::shared_ptr<const Program> recent_program(const Nest& nest, std::optional<Keep> keep = {});

}  // namespace tilefill
