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
#include "core/report.h"
#include "core/steps.h"

namespace tilefill {

struct Operands {
  Byte* out;
  const Byte* source;
  const Byte* constant;
  const Counts* counts;
  const Items* items;
  const Byte* factors = nullptr;
  // Is set if a conversion makes a finite number infinite, or meets one that may not fit an
  // integer.
  std::atomic<bool>* overflowed = nullptr;
  Report* report = nullptr;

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
  explicit Program(Nest nest, const std::optional<Conversion>& conversion = {});

  // Throws std::invalid_argument unless the tables are the ones that the loops expect.
  void check_tables(const Counts* counts, const Items* items) const;
  // Call `thread_scratch` first, where its failure can still be reported.
  void run(const Operands& operands, const Schedule& schedule) const noexcept;

  Size source_size() const { return conversion ? kSizeOf[int(conversion->source)] : itemsize; }

  Level levels[kMaxLoops];
  std::optional<Conversion> conversion;  // an item is then one number
  Size bytes = 0;
  Extent out_extent, source_extent, constant_extent, factor_extent;
  bool gathers = false;  // the last loop reads small scattered items
  std::optional<InnerTable> table;
  Step step = Step::Runs;  // for a batch, its items decide
};

// The program for `nest`, which is made only if this thread has not used it lately. Given `keep`,
// the nest has a plan's axes, and a program that is found spares their lowering too.
std::shared_ptr<const Program> recent_program(const Nest& nest, std::optional<Keep> keep = {});

}  // namespace tilefill
