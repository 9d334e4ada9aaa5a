// For loops whose maps would cut a scattered source into thin boxes, or read it again and again.
// The reorder engine puts one straight part of the source at a time in a buffer that stays in the
// cache, and converts it. The maps are then written as runs from there.
#include <atomic>
#include <new>
#include <utility>

#include "core/program.h"
#include "reorder/engine.h"

namespace tilefill {
namespace {

// Fits any second-level cache beside the source's lines and the output's.
constexpr Size kBufferBytes = 128 << 10;
// All threads work together on a part that writes this much. Smaller parts go to one thread each.
constexpr Size kSharedPart = 2 << 20;

// What a part has of one loop.
struct Piece {
  Loop loop;       // its source stride is 1, or 0 if it reads one index only
  Size first;      // index of the output
  Size index;      // of the source, that it reads first
  Size slope = 1;  // from there to the next
};

std::vector<Piece> cut_counts(const Loop& loop, Size take, const Counts& counts) {
  std::vector<Piece> pieces;
  for (Size index = 0, first = 0; index < loop.length; index += take) {
    Loop part = loop;
    part.length = std::min(take, loop.length - index);
    part.size = std::clamp(counts.position_of(index + part.length), first, loop.size) - first;
    part.source_stride = 1;
    if (part.size) pieces.push_back({part, first, index});
    first += part.size;
  }
  return pieces;
}

std::vector<Piece> cut(const Loop& loop, Size take, const Counts* counts) {
  Loop part = loop;
  part.source_stride = loop.source_stride != 0;
  if (take >= loop.reach()) return {{part, 0, 0}};
  if (loop.map == Map::Counts) return cut_counts(loop, take, *counts);
  std::vector<Piece> pieces;
  CountCursor unused;
  for (Size i = 0; i < loop.size; i += part.size) {
    const Run run = run_at(loop, i, loop.size, counts, unused);
    part.map = run.padding ? Map::Constant : Map::Identity;
    part.size = run.slope ? std::min(run.size, take) : run.size;
    part.length = run.padding ? 0 : part.size;
    part.start = 0;
    part.step = 1;
    part.before = part.after = run.side;
    part.source_stride = run.slope != 0;
    pieces.push_back({part, i, run.index, run.slope});
  }
  return pieces;
}

Byte* thread_buffer() {
  struct alignas(kCacheLine) Buffer {
    Byte bytes[kBufferBytes];
  };
  thread_local std::unique_ptr<Buffer> buffer;
  if (!buffer) buffer.reset(new Buffer);
  return buffer->bytes;
}

struct Parts {
  const Program& program;
  const Operands& operands;
  Schedule each;
  std::vector<std::vector<Piece>> pieces;  // for each loop
  mutable std::atomic<bool> lacks_memory{false};

  void write(Size part) const {
    Places from{thread_buffer(), operands.source, operands.factors};
    Box reading;
    reading.rank = int(pieces.size());
    Nest writing{
        program.loops, program.itemsize, program.constant_size, {0, 0, 0}, program.vector_bytes};
    Operands to{operands.out, from.out, operands.constant, operands.counts, nullptr};
    to.report = operands.report;
    std::optional<Counts> counts;
    Size bytes = program.itemsize;
    for (size_t i = pieces.size(); i-- > 0; part /= pieces[i].size()) {
      const Piece& piece = pieces[i][part % pieces[i].size()];
      const Loop& whole = program.loops[i];
      Loop& loop = writing.loops[i] = piece.loop;
      const Size length = loop.length ? loop.reach() : 0;
      reading.axes[i] = {length, bytes, piece.slope * whole.source_stride, whole.factor_stride};
      from.source += piece.index * whole.source_stride;
      from.factors += piece.first * whole.factor_stride;
      writing.offsets.out += piece.first * whole.out_stride;
      writing.offsets.constant += piece.first * whole.constant_stride;
      loop.source_stride *= bytes, loop.factor_stride = 0;
      bytes *= length;
      if (loop.map == Map::Counts && loop.length < whole.length)
        to.counts = &counts.emplace(*operands.counts, piece.index, loop.length, loop.size);
    }
    if (bytes) {
      Engine::start({*each.kernels, program.conversion, program.source_size(), program.bytes, false,
                     operands.overflowed, operands.report})
          ->write(reading.joined(), from);
    }
    // The offsets go into the operands, so that like parts share one program.
    lower(writing, {true, false});
    to.move_by(std::exchange(writing.offsets, {}));
    write_runs(*recent_program(writing), to, each);
  }

  static void run(const void* context, Size part) noexcept {
    const Parts& parts = *static_cast<const Parts*>(context);
    try {
      parts.write(part);
    } catch (const std::bad_alloc&) {
      parts.lacks_memory = true;
    }
  }
};

}  // namespace

bool write_buffered(const Program& program, const Operands& operands, const Schedule& schedule) {
  const int rank = int(program.loops.size());
  Axis axes[Box::kMostAxes];
  for (int i = 0; i < rank; ++i)
    axes[i] = {program.loops[i].reach(), 0, program.loops[i].source_stride, 0};
  const Size elements = kBufferBytes * 2 / 3 / program.itemsize;
  shrink_to_tile(axes, rank, elements, std::max<Size>(256, 32 * program.source_size()));

  Parts parts{program, operands, schedule, {}};
  Size count = 1;
  try {
    for (int i = 0; i < rank; ++i) {
      count *=
          parts.pieces.emplace_back(cut(program.loops[i], axes[i].size, operands.counts)).size();
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  if (operands.report)
    operands.report->add([&] { return text("step: through a buffer, in ", count, " part(s)"); });
  const bool shares_each = count == 1 || program.bytes / count >= kSharedPart;
  if (!shares_each) parts.each.threads = 1;
  run_in_parallel(
      {Parts::run, &parts, count, shares_each ? 1 : schedule.threads_for(program.bytes)});
  return !parts.lacks_memory;
}

}  // namespace tilefill
