// Writes blocks of converted numbers on one thread. The conversion kernels take only neighbouring
// elements, so for any other layout the byte movers gather or scatter them through small stages.
#pragma once

#include "convert/kernels.h"
#include "core/scratch.h"

namespace tilefill {

struct Conversion {
  Type source, result;
  bool computes;      // has factors: a scale, a mean and a deviation
  bool divides;       // the deviations are not all 1
  Size factor_plane;  // bytes from a scale to its mean, and from that to its deviation

  Type working() const { return result == Type::F64 ? Type::F64 : Type::F32; }
  // Whether the result is an integer type that lacks some of the source's values.
  bool may_not_fit() const {
    if (result == Type::Bool || result >= Type::F16 || source == Type::Bool) return false;
    const Range from = range_of(source), to = range();
    return source >= Type::F16 || from.bits > to.bits || from.is_signed > to.is_signed;
  }
  Range range() const { return range_of(result); }
};

// Where the scale of each element of a block lies.
struct Factors {
  const Byte* first;
  Size pitch, step;
};

class Converter {
 public:
  // Rows shorter than this, such as a pixel's channels, are converted together as one long row.
  static constexpr Size kShortRow = 16;

  Converter(const Conversion& conversion, const Kernels& kernels, bool stream);

  // block.unit is the size of a result.
  void write(const Block& block, const Factors& factors);

 private:
  static constexpr Size kStageBytes = Scratch::kStageBytes;

  struct Pass {
    ConvertRows kernel;
    Size itemsize;  // of what it writes
  };

  // What a block does not have as neighbours, and so must go through a stage.
  struct Staged {
    bool source, factors, out;
    bool is_spaced = false;  // the source has gaps, but needs no stage
  };

  Staged stages_for(const Block& block, const Factors& factors) const;
  void write_tile(const Block& tile, const Factors& factors, Staged staged);
  void stage_factors(const Block& tile, const Factors& factors);

  const Conversion& conversion_;
  const Kernels& kernels_;
  const bool stream_;
  const Size source_size_, factor_size_;
  Pass passes_[3];
  int pass_count_ = 0;
  ConvertRows spaced_ = nullptr;  // can take the place of the only pass, and of gathering for it
  Block staged_factors_{};        // what scratch_.factors holds
  Scratch& scratch_ = thread_scratch();
};

}  // namespace tilefill
