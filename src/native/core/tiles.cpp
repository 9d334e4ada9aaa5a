#include "core/tiles.h"

#include <atomic>
#include <cstdlib>
#include <new>
#include <numeric>
#include <utility>

#include "core/lowering.h"
#include "core/pool.h"
#include "core/program.h"

namespace tilefill {
namespace {

// Fits any second-level cache beside the source's lines and the output's.
constexpr Size kTileBytes = 128 << 10;
// A tile reads this much of the source with no gap, so that whole lines are used.
constexpr Size kSourceRun = 256;
// All threads work together on a tile of this size. Smaller tiles go to one thread each.
constexpr Size kSharedTile = 2 << 20;
// A plain copy that stays in the cache gains nothing from the buffer.
constexpr Size kDirectBytes = 1 << 20;

// The indices of the source that a loop can read.
Size reach(const Loop& loop) { return loop.source_stride ? loop.length : 1; }

// Whether a loop stays within a cache line of the source while one inside it leaves that line.
bool is_out_of_order(const Program& program) {
  const std::vector<Loop>& loops = program.loops;
  // Taps and the pixel kernels take the innermost loops in any order.
  const bool has_taps = program.shuffle && !program.shuffle->taps.empty();
  const int last = int(loops.size()) - 1, walked = has_taps ? program.shuffle->shape.level : last;
  Size widest = 0;
  for (int i = walked; i >= 0; --i) {
    const Size stride = reach(loops[i]) > 1 ? std::abs(loops[i].source_stride) : 0;
    const bool is_regrouped = program.regroups && i == last - 1;
    if (stride && stride < std::min(widest, kCacheLine) && !is_regrouped) return true;
    widest = std::max(widest, stride);
  }
  return false;
}

// Whether scattered items would be gathered again for each copy of them.
bool gathers_again(const Program& program, Size source_bytes) {
  return program.gathers && program.bytes >= 3 * source_bytes &&
         std::any_of(program.loops.begin(), program.loops.end(),
                     [](const Loop& loop) { return loop.source_stride == 0; });
}

// The part of one loop in a tile.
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
  if (take >= reach(loop)) return {{part, 0, 0}};
  if (loop.map == Map::Counts) return cut_counts(loop, take, *counts);
  std::vector<Piece> pieces;
  CountCursor unused;
  for (Size i = 0; i < loop.size; i += part.size) {
    const Run run = run_at(loop, i, loop.size, nullptr, unused);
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

Byte* tile_buffer() {
  struct alignas(kCacheLine) Buffer {
    Byte bytes[kTileBytes + kCacheLine];
  };
  thread_local std::unique_ptr<Buffer> buffer;
  if (!buffer) buffer.reset(new Buffer);
  return buffer->bytes;
}

// A nest's offsets go into its operands, so that like tiles share one program.
std::shared_ptr<const Program> program_at(const Nest& axes, Operands& operands) {
  Nest nest = lower(axes, {true, false});
  operands.move_by(std::exchange(nest.offsets, {}));
  return recent_program(nest);
}

struct Tiles {
  const Program& program;
  const Operands& operands;
  Schedule each;
  std::vector<std::vector<Piece>> pieces;  // for each loop
  mutable std::atomic<bool> lacks_memory{false};

  void write(Size tile) const {
    Byte* const buffer = tile_buffer();
    Nest reading{program.loops, program.itemsize, 0, {0, program.offsets.source, 0}};
    Nest writing = program;
    writing.offsets.source = 0;
    Operands from{buffer, operands.source, nullptr, nullptr, nullptr}, to = operands;
    to.source = buffer;
    std::optional<Counts> counts;
    Size bytes = program.itemsize;
    const bool is_direct = program.tiling->is_direct;
    for (size_t i = pieces.size(); i-- > 0; tile /= pieces[i].size()) {
      const Piece& piece = pieces[i][tile % pieces[i].size()];
      const Loop& whole = program.loops[i];
      Loop& loop = writing.loops[i] = piece.loop;
      const Size length = loop.length ? reach(loop) : 0;
      reading.loops[i] =
          straight(length, is_direct ? whole.out_stride : bytes, piece.slope * whole.source_stride);
      reading.offsets.source += piece.index * whole.source_stride;
      writing.offsets.out += piece.first * whole.out_stride;
      writing.offsets.constant += piece.first * whole.constant_stride;
      loop.source_stride *= bytes;
      bytes *= length;
      if (loop.map == Map::Counts && loop.length < whole.length)
        to.counts = &counts.emplace(*operands.counts, piece.index, loop.length, loop.size);
    }
    if (is_direct) from.out = operands.out + writing.offsets.out;
    if (bytes) {
      const auto read = program_at(reading, from);
      if (read->tiling) {
        const Byte* source_end = operands.source + program.source_extent.high;
        reorder(*read, from.out, from.source, source_end, *each.kernels);
      } else {
        read->write(from, {each.kernels, 1, each.thread_bytes, false});
      }
    }
    if (!is_direct) program_at(writing, to)->write(to, each);
  }

  static void run(const void* context, Size tile) noexcept {
    const Tiles& tiles = *static_cast<const Tiles*>(context);
    try {
      tiles.write(tile);
    } catch (const std::bad_alloc&) {
      tiles.lacks_memory = true;
    }
  }
};

}  // namespace

std::optional<Tiling> Tiling::choose(const Program& program) {
  const std::vector<Loop>& loops = program.loops;
  if (program.itemsize >= kCacheLine) return {};
  double source_bytes = program.itemsize;
  for (const Loop& loop : loops) {
    const bool is_counts_window = loop.map == Map::Counts && (loop.start || loop.step != 1);
    if (loop.map == Map::Repeat || is_counts_window || loop.picks_items()) return {};
    source_bytes *= reach(loop);
  }
  if (source_bytes > 2.0 * program.bytes) return {};  // a crop or a window, which skips most of it
  if (!is_out_of_order(program) && !gathers_again(program, Size(source_bytes))) return {};

  Tiling tiling{std::vector<Size>(loops.size(), 1)};
  Size bytes = program.itemsize;
  // Takes more of loop `i`, while the tile stays within `limit`, and in even parts.
  const auto grow = [&](size_t i, Size limit) {
    Size& take = tiling.takes[i];
    const Size others = bytes / take, length = reach(loops[i]);
    const Size parts = (length - 1) / std::max(take, limit / others) + 1;
    take = (length - 1) / parts + 1;
    bytes = others * take;
    return parts == 1;
  };
  std::vector<size_t> by_source(loops.size());
  std::iota(by_source.begin(), by_source.end(), 0);
  std::sort(by_source.begin(), by_source.end(), [&](size_t a, size_t b) {
    return std::abs(loops[a].source_stride) < std::abs(loops[b].source_stride);
  });
  for (size_t i : by_source) {
    if (!grow(i, 2 * kSourceRun)) break;
  }
  for (size_t i = loops.size(); i-- > 0 && grow(i, kTileBytes);) continue;
  tiling.is_direct = program.bytes == source_bytes && program.bytes <= kDirectBytes &&
                     program.levels[0].dense && tiling.takes.back() * program.itemsize >= 32 &&
                     std::all_of(loops.begin(), loops.end(),
                                 [](const Loop& loop) { return loop.map == Map::Identity; });
  return tiling;
}

bool Tiling::run(const Program& program, const Operands& operands, const Schedule& schedule) const {
  Tiles tiles{program, operands, schedule, {}};
  Size count = 1;
  try {
    for (size_t i = 0; i < takes.size(); ++i)
      count *= tiles.pieces.emplace_back(cut(program.loops[i], takes[i], operands.counts)).size();
  } catch (const std::bad_alloc&) {
    return false;
  }
  const bool shares_each = count == 1 || program.bytes / count >= kSharedTile;
  if (!shares_each) tiles.each.threads = 1;
  run_in_parallel(
      {Tiles::run, &tiles, count, shares_each ? 1 : schedule.threads_for(program.bytes)});
  return !tiles.lacks_memory;
}

}  // namespace tilefill
