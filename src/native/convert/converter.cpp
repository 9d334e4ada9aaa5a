#include "convert/converter.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace tilefill {
namespace {

// Whether a block's elements are neighbours: within each row, and if `flat` from row to row too.
bool are_neighbours(const Block& block, Size pitch, Size step, Size size, bool flat) {
  return (step == size || block.columns == 1) &&
         (!flat || block.rows == 1 || pitch == block.columns * size);
}

}  // namespace

Converter::Converter(const Conversion& conversion, const Kernels& kernels, bool stream)
    : conversion_(conversion),
      kernels_(kernels),
      stream_(stream),
      source_size_(kSizeOf[int(conversion.source)]),
      factor_size_(kSizeOf[int(conversion.working())]) {
  const Converters& table = *kernels.converters;
  const int source = int(conversion.source), result = int(conversion.result),
            working = int(conversion.working());
  const auto add = [&](ConvertRows kernel, int type) {
    passes_[pass_count_++] = {kernel, kSizeOf[type]};
  };
  if (conversion.source == Type::U8)
    spaced_ = (conversion.computes ? table.compute_spaced : table.cast_spaced)[result];
  if (!conversion.computes) {
    add(table.cast[source][result], result);
    return;
  }
  // Where no kernel does it all, a cast goes before or after the arithmetic.
  const int from = table.compute[source][working] ? source : working;
  const int to = table.compute[from][result] ? result : working;
  if (from != source) add(table.cast[source][from], from);
  add(table.compute[from][to], to);
  if (to != result) add(table.cast[to][result], result);
}

Converter::Staged Converter::stages_for(const Block& b, const Factors& factors) const {
  const bool flat = b.columns < kShortRow;
  if (flat && b.rows * b.columns < kShortestStrip) return {true, conversion_.computes, true};
  const bool one_for_each_row = factors.step == 0 && (!flat || factors.pitch == 0);
  const bool has_gaps = !are_neighbours(b, b.source_pitch, b.source_step, source_size_, flat);
  const bool is_spaced = has_gaps && spaced_ && !flat && b.source_step != 0 &&
                         std::abs(b.source_step) <= kWidestSpacing;
  return {has_gaps && !is_spaced,
          !one_for_each_row && !are_neighbours(b, factors.pitch, factors.step, factor_size_, flat),
          !are_neighbours(b, b.out_pitch, b.out_step, b.unit, flat), is_spaced};
}

void Converter::write(const Block& b, const Factors& factors) {
  if (!conversion_.computes && b.rows == 1 && b.columns >= kShortestStrip &&
      b.source_step == source_size_ && b.out_step == b.unit) {  // as most items of a batch are
    return passes_[0].kernel(
        {b.out, b.source, 1, b.columns, 0, 0, 0, stream_, nullptr, 0, 0, false, false});
  }
  const Staged staged = stages_for(b, factors);
  const Size widest = std::max({staged.source * source_size_, staged.out * b.unit,
                                (staged.factors || pass_count_ > 1) * factor_size_});
  if (b.rows * b.columns * widest <= kStageBytes) return write_tile(b, factors, staged);

  // A tile is as wide as a stage allows, unless the source runs down the columns: then it has rows
  // enough to use the source's cache lines whole.
  const Size elements = kStageBytes / widest;
  const bool runs_down = std::abs(b.source_pitch) < std::abs(b.source_step) && b.source_pitch != 0;
  const Size least_rows = runs_down ? std::min(b.rows, kCacheLine / widest * 2) : 1;
  const auto in_whole_lines = [](Size n) { return n > 32 ? n & -32 : n; };
  const Size columns = std::min(b.columns, in_whole_lines(elements / least_rows));
  const Size rows = in_whole_lines(elements / columns);
  for (Size top = 0; top < b.rows; top += rows) {
    for (Size left = 0; left < b.columns; left += columns) {
      Block tile = b;
      tile.out += top * b.out_pitch + left * b.out_step;
      tile.source += top * b.source_pitch + left * b.source_step;
      tile.rows = std::min(rows, b.rows - top);
      tile.columns = std::min(columns, b.columns - left);
      Factors own = factors;
      own.first += top * factors.pitch + left * factors.step;
      write(tile, own);  // a narrow tile may need more stages than its block, and so be cut again
    }
  }
}

void Converter::write_tile(const Block& tile, const Factors& factors, Staged staged) {
  const Size rows = tile.rows, columns = tile.columns;
  const bool flat = columns < kShortRow;
  Strip strip{};
  strip.rows = flat ? 1 : rows;
  strip.count = flat ? std::max(rows * columns, kShortestStrip) : columns;
  strip.divides = conversion_.divides;

  strip.source = tile.source;
  strip.source_pitch = tile.source_pitch;
  strip.source_step = tile.source_step;
  if (staged.source) {
    std::memset(scratch_.numbers[0], 0,
                kShortestStrip * sizeof(double));  // a tile may not fill a strip
    strip.source = scratch_.numbers[0];
    strip.source_pitch = columns * source_size_;
    kernels_.write_block({scratch_.numbers[0], tile.source, rows, strip.source_pitch,
                          tile.source_pitch, columns, source_size_, tile.source_step, source_size_},
                         false);
  }

  if (staged.factors) stage_factors(tile, factors);
  strip.factors = staged.factors ? scratch_.factors[0] : factors.first;
  strip.factor_pitch = staged.factors ? columns * factor_size_ : factors.pitch;
  strip.factor_plane = staged.factors ? kStageBytes : conversion_.factor_plane;
  strip.factors_vary = staged.factors || factors.step != 0 || (flat && factors.pitch != 0);

  for (int i = 0; i < pass_count_; ++i) {
    const bool is_result = i == pass_count_ - 1 && !staged.out;
    strip.out = is_result ? tile.out : scratch_.numbers[(i + 1) % 2];
    strip.out_pitch = is_result ? tile.out_pitch : columns * passes_[i].itemsize;
    strip.stream = is_result && stream_;
    (staged.is_spaced ? spaced_ : passes_[i].kernel)(strip);
    strip.source = strip.out;
    strip.source_pitch = strip.out_pitch;
  }
  if (staged.out) {
    kernels_.write_block({tile.out, strip.out, rows, tile.out_pitch, strip.out_pitch, columns,
                          tile.out_step, tile.unit, tile.unit},
                         false);
  }
}

// Most tiles want the same factors as the one before.
void Converter::stage_factors(const Block& tile, const Factors& factors) {
  Block& held = staged_factors_;
  if (held.source == factors.first && held.rows >= tile.rows && held.columns == tile.columns)
    return;
  held = {nullptr,       factors.first, tile.rows,    tile.columns * factor_size_,
          factors.pitch, tile.columns,  factor_size_, factors.step,
          factor_size_};
  for (Size plane = 0; plane < 3; ++plane) {
    Block block = held;
    block.out = scratch_.factors[plane];
    block.source += plane * conversion_.factor_plane;
    std::memset(block.out, 0, kShortestStrip * sizeof(double));
    kernels_.write_block(block, false);
  }
}

}  // namespace tilefill
