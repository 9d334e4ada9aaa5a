// The last part of writing a tile that changes its type: cuts it into strips for the conversion
// kernels, and gives each strip its factors.
#pragma once

#include <string>

#include "convert/kernels.h"
#include "reorder/box.h"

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
  // Whether the kernels may raise the processor's overflow flag, which is slow to read.
  bool may_overflow() const { return result >= Type::F16 || may_not_fit(); }
  Range range() const { return range_of(result); }
};

class Converter {
 public:
  // The bytes of the shortest row that is streamed. Streaming part of a cache line is slower than
  // not streaming at all.
  static constexpr Size kStreamedRow = 1024;

  Converter(const Conversion& conversion, const Kernels& kernels, bool stream);

  // Whether the kernels can read a tile where it lies. If not, it must be gathered with no gap.
  bool reads_in_place(const Box& tile) const;
  // From here on, `write` takes tiles of this shape, which have fewer than Box::kMostAxes axes.
  void prepare(const Box& tile);
  void write(const Places& at);
  std::string describe() const;

  // Writes a block that needs nothing prepared, as most items of a batch do, or returns false.
  bool try_write_row(const Block& b, const Byte* factors, Size factor_step) const {
    const bool is_plain = pass_count_ == 1 && b.rows == 1 && b.columns >= kShortestStrip &&
                          b.source_step == source_size_ && b.out_step == size_ && factor_step == 0;
    if (is_plain) {
      passes_[0].kernel({b.out, b.source, 1, b.columns, 0, 0, 0, stream_, range_, factors, 0,
                         conversion_.factor_plane, false, conversion_.divides});
    }
    return is_plain;
  }

 private:
  struct Pass {
    ConvertRows kernel;
    Size itemsize;  // of what it writes
  };

  // The inner axes that the kernels take as one row.
  struct Row {
    int axes;
    Size elements;
  };

  Row row_of(const Box& tile) const;
  Box strip_within(const Box& tile, int first, int rows_axis) const;
  void prepare_whole_strips(const Box& tile, Row row, Box& taken);
  void prepare_factors(Box strip, Size count);
  void write_strip(const Places& at);
  void write_through_scratch();

  const Conversion& conversion_;
  const Kernels& kernels_;
  const bool stream_;
  const Size source_size_, size_, factor_size_;
  const Range range_;
  Pass passes_[3];
  int pass_count_ = 0;
  ConvertRows spaced_ = nullptr;  // can take the place of the only pass, and of gathering for it

  Grid strips_;
  bool streams_strips_;  // their rows are too short for the kernels to stream
  Axis copies_;  // the output has each strip this often in a row, and it is converted only once
  Strip strip_;
  Size count_;  // in a strip's row. If that is too few for the kernels, `strip_` has more.
  // Where a strip's factors or results are not neighbours, they go through the scratch in these.
  bool gathers_factors_, scatters_;
  Box factors_, results_;
  const Byte* held_factors_ = nullptr;  // those that the scratch has, in the shape of `factors_`
};

}  // namespace tilefill
