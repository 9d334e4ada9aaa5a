#include "convert/converter.h"

#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "core/line_stream.h"
#include "core/report.h"
#include "core/scratch.h"
#include "reorder/mover.h"

namespace tilefill {
namespace {

// What a stage holds of the widest type.
constexpr Size kStageElements = Scratch::kStageBytes / sizeof(double);
// From this many elements, a row hides the cost of starting it.
constexpr Size kLongRow = 32;

// Makes a row long enough for the kernels by repeating its elements. Any other number could
// overflow where no real one does.
void fill_out(Byte* row, Size count, Size size) {
  for (Size i = count * size; i < kShortestStrip * size; ++i) row[i] = row[i - count * size];
}

}  // namespace

Converter::Converter(const Conversion& conversion, const Kernels& kernels, bool stream)
    : conversion_(conversion),
      kernels_(kernels),
      stream_(stream),
      source_size_(kSizeOf[int(conversion.source)]),
      size_(kSizeOf[int(conversion.result)]),
      factor_size_(kSizeOf[int(conversion.working())]),
      range_(conversion.range()) {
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

// Two axes that follow each other in both the source and the output were kept apart by their
// factors alone. While the row is short, it pays to join them and gather the factors.
Converter::Row Converter::row_of(const Box& tile) const {
  const Axis last = tile.inner(0);
  Row row{1, last.size};
  for (; row.axes < tile.rank; row.elements *= tile.inner(row.axes++).size) {
    const Axis next = tile.inner(row.axes);
    const bool factors_vary = row.axes > 1 || last.factor;
    if (row.elements >= (factors_vary ? 8 : 1) * kLongRow) break;
    if (next.out != row.elements * last.out || next.source != row.elements * last.source) break;
  }
  return row;
}

bool Converter::reads_in_place(const Box& tile) const {
  const Axis last = tile.inner(0);
  const bool is_spaced = spaced_ && last.source && std::abs(last.source) <= kWidestSpacing;
  if (last.out != size_ || !(last.source == source_size_ || is_spaced)) return false;
  const bool is_quick_to_start =
      kernels_.converters->has_vectors[int(conversion_.source)][int(conversion_.result)];
  return row_of(tile).elements >= (is_quick_to_start ? kShortestStrip : kLongRow / 2);
}

// A strip is the row, whose axes begin at `first`, and the one axis of its rows. It takes as much
// of them as fits the scratch that it needs.
Box Converter::strip_within(const Box& tile, int first, int rows_axis) const {
  const bool stages_numbers = scatters_ || pass_count_ > 1;
  Box taken = tile;
  Size room = kStageElements;
  for (int i = tile.rank; i-- > 0;) {
    Size& size = taken.axes[i].size;
    if (i < first && i != rows_axis) {
      size = 1;
    } else if (stages_numbers || (gathers_factors_ && (i >= first || tile.axes[i].factor))) {
      size = even_part(size, room);
      room = size < tile.axes[i].size ? 1 : room / size;
    }
  }
  return taken;
}

// A strip that is whole and has no gap in the output can be copied along a broadcast axis just
// outside it, and be streamed as one piece.
void Converter::prepare_whole_strips(const Box& tile, Row row, Box& taken) {
  const Axis rows = tile.inner(row.axes), outer = tile.inner(row.axes + 1);
  const Size row_bytes = row.elements * size_, bytes = rows.size * row_bytes;
  copies_ = {1, bytes, 0, 0};
  streams_strips_ = false;
  const bool is_whole = !scatters_ && rows.out == row_bytes &&
                        taken.inner(row.axes).size == rows.size &&
                        taken.elements() * size_ == bytes;
  if (!is_whole) return;
  const Size copies = outer.out == bytes && !outer.source && !outer.factor ? outer.size : 1;
  streams_strips_ = stream_ && row_bytes < kStreamedRow && copies * bytes <= Scratch::kStageBytes;
  // What the kernels stream is not in the cache to be copied.
  if (copies > 1 && (streams_strips_ || !stream_))
    copies_.size = taken.axes[tile.rank - row.axes - 2].size = copies;
}

void Converter::prepare(const Box& tile) {
  Row row = row_of(tile);
  scatters_ = tile.inner(0).out != size_ || row.elements < kShortestStrip;
  if (scatters_) row.axes = tile.rank;
  const int first = tile.rank - row.axes;  // of the row's axes
  const Size step = tile.inner(0).factor;
  const bool factors_vary = std::any_of(tile.axes + first, tile.axes + tile.rank,
                                        [](const Axis& axis) { return axis.factor != 0; });
  gathers_factors_ = factors_vary && (scatters_ || row.axes > 1 || step != factor_size_);

  const int rows_axis = first ? tile.rows_axis(first, row.elements) : -1;
  Box taken = strip_within(tile, first, rows_axis);
  prepare_whole_strips(tile, row, taken);
  strips_.cover(tile, taken);

  Box strip;  // its first axis is the rows
  strip.axes[strip.rank++] = first ? taken.axes[rows_axis] : Axis{1, 0, 0, 0};
  for (int i = first; i < tile.rank; ++i) strip.axes[strip.rank++] = taken.axes[i];
  const Axis& rows = strip.axes[0];
  const Size count = count_ = strip.elements() / rows.size;
  strip_.rows = rows.size, strip_.count = std::max(count, kShortestStrip);
  strip_.out_pitch = rows.out, strip_.source_pitch = rows.source;
  strip_.source_step = tile.rank ? tile.last().source : source_size_;
  strip_.stream = stream_ && !scatters_ && count * size_ >= kStreamedRow;
  strip_.range = range_;
  strip_.divides = conversion_.divides;
  strip_.factor_pitch = rows.factor, strip_.factor_plane = conversion_.factor_plane;
  strip_.factors_vary = step != 0;
  if (gathers_factors_) prepare_factors(strip, count);
  if (scatters_) results_ = strip.staged(&Axis::source, size_);
}

// Rows with the same factors share one copy of them.
void Converter::prepare_factors(Box strip, Size count) {
  const bool rows_differ = strip.axes[0].factor != 0;
  if (!rows_differ) strip.axes[0].size = 1;
  for (int i = 0; i < strip.rank; ++i)
    strip.axes[i].source = std::exchange(strip.axes[i].factor, 0);
  strip = strip.gapless(&Axis::out, factor_size_).joined();
  if (held_factors_ && !(strip == factors_)) held_factors_ = nullptr;
  factors_ = strip;
  strip_.factor_pitch = rows_differ ? count * factor_size_ : 0;
  strip_.factor_plane = Scratch::kStageBytes;
  strip_.factors_vary = true;
}

inline void Converter::write_strip(const Places& at) {
  strip_.out = at.out, strip_.source = at.source, strip_.factors = at.factors;
  if (gathers_factors_ || scatters_ || pass_count_ > 1) {
    write_through_scratch();
  } else {
    (strip_.source_step != source_size_ ? spaced_ : passes_[0].kernel)(strip_);
  }
  if (const Size bytes = copies_.out; copies_.size > 1)
    kernels_.write_block({at.out + bytes, at.out, 1, 0, 0, copies_.size - 1, bytes, 0, bytes},
                         false);
}

void Converter::write(const Places& first) {
  if (!streams_strips_)
    return strips_.for_each(first, [&](const Places& at, Ahead) { write_strip(at); });
  std::optional<LineStream> lines(std::in_place, kernels_, first.out);
  strips_.for_each(first, [&](const Places& at, Ahead) {
    if (lines->place() != at.out) lines->finish(), lines.emplace(kernels_, at.out);
    write_strip({lines->free_space(), at.source, at.factors});
    lines->commit(copies_.size * copies_.out);
  });
  lines->finish();
}

void Converter::write_through_scratch() {
  const Places at{strip_.out, strip_.source, strip_.factors};
  Scratch& scratch = thread_scratch();
  if (gathers_factors_ && held_factors_ != at.factors) {
    held_factors_ = at.factors;
    for (Size plane = 0; plane < 3; ++plane) {
      move_rows(kernels_, factors_, factor_size_, scratch.factors[plane],
                at.factors + plane * conversion_.factor_plane);
      fill_out(scratch.factors[plane], count_, factor_size_);
    }
  }
  Strip strip = strip_;
  if (count_ < kShortestStrip) {
    std::memcpy(scratch.numbers[1], at.source, count_ * source_size_);
    fill_out(scratch.numbers[1], count_, source_size_);
    strip.source = scratch.numbers[1];
  }
  if (gathers_factors_) strip.factors = scratch.factors[0];
  for (int i = 0; i < pass_count_; ++i) {
    const bool is_result = i == pass_count_ - 1 && !scatters_;
    strip.out = is_result ? at.out : scratch.numbers[i % 2];
    strip.out_pitch = is_result ? strip_.out_pitch : strip.count * passes_[i].itemsize;
    strip.stream = is_result && strip_.stream;
    (strip.source_step != source_size_ ? spaced_ : passes_[i].kernel)(strip);
    strip.source = strip.out;
    strip.source_pitch = strip.out_pitch;
  }
  if (scatters_) move_rows(kernels_, results_, size_, at.out, strip.out);
}

std::string Converter::describe() const {
  return text("convert ", strip_.rows, " x ", strip_.count, " numbers",
              strip_.source_step != source_size_ ? text(", ", strip_.source_step, " B apart") : "",
              pass_count_ > 1 ? text(", in ", pass_count_, " passes") : "",
              gathers_factors_ ? ", with gathered factors" : "",
              scatters_ ? ", then scatter them" : "", copies_.size > 1 ? ", then copy them" : "");
}

}  // namespace tilefill
