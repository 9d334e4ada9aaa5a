#include "reorder/engine.h"

#include <cfenv>
#include <cmath>
#include <cstdlib>

#include "isa/processor.h"

namespace tilefill {
namespace {

// A tile fits the first-level cache, unless its runs would then be too short for memory. One that
// needs no stage may grow the most.
constexpr Size kSmallTile = Scratch::kTileBytes / 2, kLargeTile = 64 << 10, kMemoryRun = 1024;
// From here, the row kernel streams.
constexpr Size kStreamedRun = 2048;

// Whether a call is so large that its next tile will not be in a cache. Where the processor
// prefetches well by itself, help pays only against main memory.
bool fetches_ahead(Size total_bytes) {
  return total_bytes >= (processor::kPrefetchBytes ? 1 << 20 : 6 << 20);
}

Box tile_of(const Box& box, Size unit, Size bytes) {
  Box tile = box;
  if (box.elements() * unit <= bytes) return tile;
  // Long runs matter more for reading, but small units need wide rows to fill the registers.
  const Size elements = std::max<Size>(1, bytes / unit);
  const Size source_run = Size(std::sqrt(elements)) * unit * (unit < 4 ? 1 : 2);
  shrink_to_tile(tile.axes, tile.rank, elements, source_run);
  return tile;
}

// The bytes of one operand that a tile spans with no gap.
Size run_of(const Box& tile, Size Axis::* stride, Size unit) {
  for (int i = tile.rank; i-- > 0;) {
    if (tile.axes[i].size > 1 && std::abs(tile.axes[i].*stride) == unit)
      unit *= tile.axes[i].size, i = tile.rank;
  }
  return unit;
}

// Bytes are turned 16 rows at a time, which are more than one set of the cache holds.
bool has_bytes_in_one_set(const Box& tile, Size unit) {
  Size rows = 1;
  for (int i = 0; i < tile.rank; ++i) rows *= tile.axes[i].out % kCacheWay ? 1 : tile.axes[i].size;
  return unit == 1 && rows >= 16;
}

}  // namespace

Engine::Owner Engine::start(const Setting& setting) {
  static_assert(sizeof(Engine) <= sizeof(Scratch::engine));
  return Owner(new (thread_scratch().engine) Engine(setting));
}

Engine::Engine(const Setting& setting)
    : setting_(setting), mover_(setting.kernels, 0), spreader_(setting.kernels, 1) {
  box_.rank = -1;
  if (!setting.conversion) return;
  converter_.emplace(*setting.conversion, setting.kernels, setting.stream);
  if (!setting.conversion->may_overflow()) return;
  // The processor's flag belongs to this thread, and may be left from other work.
  if (std::fetestexcept(FE_OVERFLOW)) std::feclearexcept(FE_OVERFLOW);
}

Engine::~Engine() {
  const bool is_asked = converter_ && setting_.overflowed && setting_.conversion->may_overflow();
  if (is_asked && std::fetestexcept(FE_OVERFLOW)) *setting_.overflowed = true;
}

bool Engine::wants_stage(const Box& tile) const {
  if (converter_) return !converter_->reads_in_place(tile.joined());
  if (has_bytes_in_one_set(tile, unit_)) return true;
  return setting_.stream && unit_ < kStreamedRun && run_of(tile, &Axis::out, unit_) >= kStreamedRun;
}

bool Engine::has_long_runs(const Box& tile) const {
  const Size out_unit = converter_ ? kSizeOf[int(setting_.conversion->result)] : unit_;
  return run_of(tile, &Axis::source, unit_) >= kMemoryRun &&
         run_of(tile, &Axis::out, out_unit) >= kMemoryRun;
}

// The tile with the strides of what the Mover writes.
Box Engine::moved(const Box& tile) const {
  return stage_ ? tile.staged(&Axis::out, unit_) : tile.joined();
}

// Where a short axis is among the innermost of both the source and the output, no kernel fills its
// registers. A first move then lays the tile out along its longest axis. Returns the cost of both.
double Engine::prepare_two_moves(const Box& tile, Size box_bytes) {
  const Axis* const longest = std::max_element(tile.axes, tile.axes + tile.rank,
                                               [](auto& a, auto& b) { return a.size < b.size; });
  // The others keep the source's order.
  const auto outwards = [&](int i) {
    return &tile.axes[i] == longest ? -1 : std::abs(tile.axes[i].source);
  };
  int order[Box::kMostAxes];
  for (int i = 0; i < tile.rank; ++i) {
    order[i] = i;
    for (int k = i; k > 0 && outwards(order[k - 1]) < outwards(i); --k)
      std::swap(order[k - 1], order[k]);
  }
  Box first = tile, second = tile;
  for (int i = 0; i < tile.rank; ++i) first.axes[i] = tile.axes[order[i]];
  first = first.gapless(&Axis::out, unit_);
  for (int i = 0; i < tile.rank; ++i) second.axes[order[i]].source = first.axes[i].out;
  return spreader_.prepare(first.joined(), unit_, box_bytes, false) +
         mover_.prepare(second.joined(), unit_, box_bytes, false);
}

void Engine::prepare_movers(const Box& box, const Box& small_tile) {
  constexpr double kSlow = 0.3;
  const Size box_bytes = box.elements() * unit_;
  const auto prepare_one_move = [&] {
    return mover_.prepare(moved(tile_), unit_, box_bytes, setting_.stream && !stage_);
  };
  const double cost = prepare_one_move();
  if (cost < kSlow || box_bytes < 2 * kSmallTile || unit_ > 4 || small_tile.rank < 3) return;
  if (1.2 * prepare_two_moves(moved(small_tile), box_bytes) < cost) {
    tile_ = small_tile;
    spread_ = thread_scratch().tile + sizeof(Scratch::tile) / 2;
  } else {
    prepare_one_move();
  }
}

void Engine::prepare(Box box) {
  box_ = box;
  unit_ = converter_ ? setting_.unit : box.widen(setting_.unit);
  source_extent_ = {0, unit_};
  for (int i = 0; i < box.rank; ++i) source_extent_.add_axis(box.axes[i].size, box.axes[i].source);

  const Box small_tile = tile_ = tile_of(box, unit_, kSmallTile);
  stage_ = wants_stage(small_tile) ? thread_scratch().tile : nullptr;
  spread_ = nullptr;
  if (!(small_tile == box)) {
    const bool cuts_only_the_first = box.rank == 2 && small_tile.last().size == box.last().size;
    if (!stage_ && (box.rank == 1 || (cuts_only_the_first && has_long_runs(small_tile)))) {
      tile_ = box;  // the kernels would take the same way through such tiles
    } else if (!has_long_runs(small_tile)) {
      const Box larger = tile_of(box, unit_, stage_ ? Scratch::kTileBytes : kLargeTile);
      if (stage_ || !converter_ || !wants_stage(larger)) tile_ = larger;
    }
  }
  if (stage_ || !converter_) prepare_movers(box, small_tile);
  tiles_.cover(box, tile_);

  if (stage_) tile_ = tile_.gapless(&Axis::source, unit_);
  if (converter_) converter_->prepare(tile_.joined());
  if (setting_.report) setting_.report->add([&] { return describe(); });
}

void Engine::write(const Box& box, const Places& first) {
  if (!(box == box_)) prepare(box);
  const Bounds whole{first.source + source_extent_.low, first.source + source_extent_.high};
  tiles_.for_each(first, [&](Places at, Ahead ahead) {
    if (!fetches_ahead(setting_.total_bytes)) ahead = {};
    Bounds bounds = whole;
    if (spread_) {
      spreader_.move(spread_, at.source, bounds, {0, ahead.source});
      at.source = spread_, bounds = {spread_, spread_ + sizeof(Scratch::tile) / 2}, ahead = {};
    }
    if (stage_) {
      mover_.move(stage_, at.source, bounds, {0, ahead.source});
      at.source = stage_;
    }
    if (converter_) {
      converter_->write(at);
    } else if (stage_) {
      move_rows(setting_.kernels, tile_.joined(), unit_, at.out, stage_, setting_.stream);
    } else {
      mover_.move(at.out, at.source, bounds, ahead);
    }
  });
}

std::string Engine::describe() const {
  std::string line = "tiles of ";
  for (int i = 0; i < tile_.rank; ++i) line += text(i ? " x " : "", tile_.axes[i].size);
  line += tile_.rank ? ": " : "1: ";
  if (spread_) line += spreader_.describe() + ", then ";
  if (stage_ || !converter_) line += mover_.describe() + (stage_ ? ", then " : "");
  return line + (converter_ ? converter_->describe() : stage_ ? "copy the rows out" : "");
}

}  // namespace tilefill
