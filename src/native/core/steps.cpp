#include "core/steps.h"

#include <cstdlib>

#include "core/program.h"

namespace tilefill {
namespace {

// Rows from this length hide the cost of their borders in the row kernels.
constexpr Size kLongRow = 1024;
// Runs from these lengths hide the cost of calling the kernel, and of a border on either side.
constexpr Size kLongRun = 2048, kLongPaddedRun = 16384;
// A table with counts need only fit the second-level cache.
constexpr Size kLongestCountedRound = 64 << 10;
// A mapped loop that spans fewer elements would be cut into boxes too thin for any kernel.
constexpr Size kThinBox = 128;

bool is_straight(const Loop& loop) { return loop.map == Map::Identity; }
bool repeats(const Loop& loop) { return loop.map == Map::Repeat || loop.map == Map::Counts; }

// Whether a loop stays within a cache line of the source while one inside it leaves that line.
bool is_out_of_order(const Loop* loops, int last) {
  Size widest = 0;
  for (int i = last; i >= 0; --i) {
    const Size stride = loops[i].reach() > 1 ? std::abs(loops[i].source_stride) : 0;
    if (stride && stride < std::min(widest, kCacheLine)) return true;
    widest = std::max(widest, stride);
  }
  return false;
}

// The reorder engine has more kernels to choose from, but makes each copy of an element anew.
bool is_one_box(const Program& program) {
  return std::all_of(program.loops.begin(), program.loops.end(),
                     [](const Loop& loop) { return is_straight(loop) && loop.source_stride; });
}

bool has_thin_boxes(const Program& program) {
  for (size_t i = 0; i < program.loops.size(); ++i) {
    const Loop& loop = program.loops[i];
    const Size span =
        std::min(loop.size, loop.length) * (program.levels[i].bytes / program.itemsize);
    if (repeats(loop) || (!is_straight(loop) && span < kThinBox)) return true;
  }
  return false;
}

// The buffer has one copy of each element that the loops could read, already converted.
bool can_buffer(const Program& program, double source_bytes) {
  if (program.itemsize >= kCacheLine || program.loops.size() >= Box::kMostAxes) return false;
  if (source_bytes > 2.0 * program.bytes) return false;  // a crop or a window skips most of it
  return std::none_of(program.loops.begin(), program.loops.end(), [&](const Loop& loop) {
    const bool is_window = loop.start > 0 || loop.step != 1;
    const bool crops = is_window || loop.size < loop.length - loop.start;
    return loop.map == Map::Repeat || loop.picks_items() ||
           (loop.map == Map::Counts && is_window) || (program.conversion && crops) ||
           (loop.factor_stride && !(is_straight(loop) && loop.source_stride));
  });
}

bool suits_table(const Program& program, int level) {
  const Loop& loop = program.loops[level];
  const int last = int(program.loops.size()) - 1;
  if (loop.size == 1 || loop.source_stride == 0 || repeats(loop) || loop.step != 1) return false;
  if (level == last) return loop.source_stride != program.itemsize && program.itemsize <= 8;
  const Loop& row = program.loops[last];
  const Size row_bytes = program.levels[last - 1].bytes;
  // The row kernels take a straight row in one call, and are at home with wide items.
  const bool gathers_near = program.gathers && std::abs(row.source_stride) < 16;
  if (is_straight(row) && !gathers_near) return program.itemsize <= 32 && row_bytes < 96;
  return program.itemsize < kCacheLine && (row_bytes < kLongRow || row.map == Map::Counts);
}

// The bytes of table that a single run pays for. The figures are rough nanoseconds.
Size counts_budget(const Program& program) {
  constexpr Size kPerPass = 40, kPerItem = 1, kPerInnerLoop = 30, kPerTableByte = 3,
                 kBytesInOne = 24;
  for (size_t i = 0; i < program.loops.size(); ++i) {
    const Loop& loop = program.loops[i];
    if (loop.map != Map::Counts) continue;
    const Size passes = program.bytes / program.levels[i].bytes / loop.size;
    const double each = i + 1 == program.loops.size() ? kPerItem : kPerInnerLoop;
    const double saved = passes * (kPerPass + each * loop.length) - program.bytes / kBytesInOne;
    return Size(std::clamp<double>(saved / kPerTableByte, 0, kLongestCountedRound));
  }
  return 0;
}

std::optional<ShuffleTable> table_at(const Program& program, int level, const Counts* counts) {
  const Loop* const loop = &program.loops[level];
  const Size budget =
      counts ? counts_budget(program)
             : std::min(ShuffleTable::kLongestRound, program.bytes / ShuffleTable::kPayback);
  // A table that takes all of its counts' budget saves nothing.
  const Size wanted = counts ? std::min(budget, std::max(budget / 4, loop->out_stride)) : budget;
  // Along one row, the row kernels take about as long for two items as a table does for a tap.
  const bool is_one_row = level + 1 == int(program.loops.size());
  const Size most_taps = is_one_row ? std::min<Size>(12 / program.itemsize, 8) : 5;
  Cell cell{
      loop,   program.loops.data() + program.loops.size(), program.itemsize, program.constant_size,
      counts, std::max<Size>(32, program.vector_bytes)};
  std::optional<ShuffleTable> best;
  // The reorder engine takes a scattered source faster than all but the cheapest tables.
  double cost = is_out_of_order(loop, int(cell.end - loop) - 1) ? 0.12 : 1;
  for (; cell.vector_bytes >= 32 && !(best && counts); cell.vector_bytes /= 2) {
    const Size groups = ShuffleTable::groups_for(*loop, wanted, cell.vector_bytes);
    auto table = groups ? ShuffleTable::build(cell, groups, most_taps) : std::nullopt;
    if (table && table->cost() < cost) cost = table->cost(), best = std::move(table);
  }
  return best;
}

}  // namespace

std::optional<InnerTable> choose_table(const Program& program, const Counts* counts) {
  const std::vector<Loop>& loops = program.loops;
  if (program.bytes < Program::kLeastForTables || loops[0].picks_items() || program.conversion)
    return {};
  if (is_one_box(program)) return {};
  const int last = int(loops.size()) - 1;
  // The constants are laid out once for the whole call, so they cannot depend on an outer index.
  int end = 0;
  while (end <= last && loops[end].constant_stride == 0) ++end;
  // An inner loop has the smaller table; go outwards only while its runs are short.
  std::optional<InnerTable> best;
  bool has_counts = false;
  for (int level = last; level >= 0 && program.levels[level].dense; --level) {
    const Loop& loop = loops[level];
    if (level < end && has_counts == (counts != nullptr) && suits_table(program, level)) {
      if (auto table = table_at(program, level, counts)) best = {level, std::move(*table)};
      const Size long_run = is_straight(loop) ? kLongRun : kLongPaddedRun;
      if (best && loop.size * program.levels[level].bytes >= long_run) break;
    }
    has_counts |= loop.map == Map::Counts;
  }
  return best;
}

Step choose_step(const Program& program, const Loop* loops) {
  const int last = int(program.loops.size()) - 1;
  double source_bytes = program.itemsize;
  bool has_copies = false;
  for (int i = 0; i <= last; ++i) {
    source_bytes *= loops[i].reach();
    has_copies |= loops[i].source_stride == 0;
  }
  const bool is_batch = loops[0].picks_items();
  // A table takes its own loops in any order.
  const bool is_scattered = is_out_of_order(loops, program.table ? program.table->level : last);
  const bool grows = program.bytes >= 2 * source_bytes;
  const bool gathers_again = program.gathers && has_copies && program.bytes >= 3 * source_bytes;
  const bool is_thin = !is_batch && has_thin_boxes(program);
  if (gathers_again || ((is_scattered || program.conversion) && is_thin) ||
      (is_scattered && grows && !program.conversion)) {
    if (can_buffer(program, source_bytes)) return Step::Buffered;
  }
  if (std::any_of(loops, loops + last + 1, repeats)) return Step::Runs;
  if (is_scattered || program.conversion) return Step::Boxes;
  if (is_batch) return loops[last].source_stride == program.itemsize ? Step::Runs : Step::Boxes;
  // Items that fill cache lines are runs of their own, which no order makes faster.
  const bool is_wide =
      program.itemsize >= kCacheLine || loops[last].source_stride == program.itemsize;
  return is_one_box(program) && !is_wide ? Step::Boxes : Step::Runs;
}

std::optional<Size> item_for_boxes(const Program& program, const Items& items) {
  const size_t rank = program.loops.size();
  const bool are_vectors = rank <= (program.loops[0].map == Map::Items ? 2 : 1);
  if (are_vectors || program.bytes < items.count * (Program::kLeastForTables / 4)) return {};
  Loop loops[kMaxLoops];
  std::copy_n(program.loops.data(), rank, loops);
  for (Size item = 0; item < items.count; ++item) {
    items.fit(item, loops, rank);
    const bool is_empty = std::any_of(loops, loops + rank, [](auto& l) { return !l.length; });
    if (!is_empty && choose_step(program, loops) == Step::Boxes) return item;
  }
  return {};
}

std::string describe_loops(const Program& program) {
  constexpr const char* kMaps[] = {"",       " repeated",  " by counts", " padded",
                                   " edge",  " reflected", " symmetric", " wrapped",
                                   " items", " ragged",    " packed"};
  static_assert(std::size(kMaps) == Size(Map::Packed) + 1);
  std::string line = "loops:";
  for (const Loop& loop : program.loops) {
    line += text(" ", loop.size, kMaps[int(loop.map)]);
    line += loop.map < Map::Items ? text(" (source ", loop.source_stride, " B),") : ",";
  }
  return text(line, " of items of ", program.itemsize, " B");
}

}  // namespace tilefill
