#include "core/shuffle.h"

#include <cstring>
#include <numeric>

#include "core/program.h"

namespace tilefill {
namespace {

// Marks a byte that does not come from an operand. Offsets are negative in a reversed view.
constexpr Size kNowhere = INT64_MAX;
constexpr Size kMaxTaps = 4;
// Making a byte of the table costs about as much as it saves on this many bytes of output.
constexpr Size kPayback = 64;
// Rows from this length do better in the row kernels.
constexpr Size kShortRow = 96;
// Runs from this length hide the cost of calling the kernel.
constexpr Size kLongRun = 2048;

// Where each byte of a group comes from: its offset in the source, or else in the constant.
struct Trace {
  std::vector<Size> sources, constants;
};

Trace trace_group(const Program& program, int level) {
  const Size bytes = program.levels[level].bytes;
  Trace trace{std::vector<Size>(bytes), std::vector<Size>(bytes, kNowhere)};
  std::vector<Size> within_constant(bytes);
  for (Size byte = 0; byte < program.itemsize; ++byte) {
    trace.sources[byte] = byte;
    within_constant[byte] = program.constant_size ? byte % program.constant_size : 0;
  }
  // Grows outwards in place: index 0 of each loop is the model for the others, so it goes last.
  CountCursor unused;
  for (int inner = int(program.loops.size()) - 1; inner > level; --inner) {
    const Loop& loop = program.loops[inner];
    const Size slice = program.levels[inner].bytes;
    for (Size i = loop.size; i-- > 0;) {
      const Run run = run_at(loop, i, i + 1, nullptr, unused);
      for (Size from = 0, to = i * slice; from < slice; ++from, ++to) {
        const bool was_padding = trace.constants[from] != kNowhere;
        trace.sources[to] = was_padding || run.padding
                                ? kNowhere
                                : trace.sources[from] + run.index * loop.source_stride;
        trace.constants[to] = was_padding || !run.padding ? trace.constants[from] : run.side;
        within_constant[to] = within_constant[from] + i * loop.constant_stride;
      }
    }
  }
  for (Size byte = 0; byte < bytes; ++byte) {
    if (trace.constants[byte] != kNowhere) trace.constants[byte] += within_constant[byte];
  }
  return trace;
}

// Covers the `count` bytes at `sources` with one load that ends by `high`, and crosses them off.
Size cover(Size* sources, Size count, Size high, Byte* mask) {
  const Size offset = std::min(*std::min_element(sources, sources + count), high - 16);
  for (Size i = 0; i < count; ++i) {
    const bool is_covered = sources[i] < offset + 16;
    mask[i] = is_covered ? Byte(sources[i] - offset) : 0x80;
    if (is_covered) sources[i] = kNowhere;
  }
  return offset;
}

bool fill_taps(ShuffleTable& table, const std::vector<Size>& sources, Size high, Size taps,
               bool shared) {
  table.shape.taps = taps;
  table.shape.halves_share_a_load = shared;
  table.taps.clear();
  for (Size vector = 0; vector < table.shape.vectors; ++vector) {
    Size wanted[32];
    std::copy_n(sources.begin() + std::min<Size>(32 * vector, sources.size() - 32), 32, wanted);
    for (Size i = 0; i < taps; ++i) {
      Tap& tap = table.taps.emplace_back();
      tap.offset[0] = cover(wanted, shared ? 32 : 16, high, tap.mask);
      tap.offset[1] = shared ? tap.offset[0] : cover(wanted + 16, 16, high, tap.mask + 16);
    }
    if (*std::min_element(wanted, wanted + 32) != kNowhere) return false;
  }
  return true;
}

// Whole vectors if that is cheap, and then 4 or 6 of them, whose masks stay in registers.
Size groups_per_turn(Size group_bytes, Size stride, Size longest_run) {
  Size groups = 32 / std::gcd<Size>(32, group_bytes);
  if (groups * group_bytes > 1024 || groups > longest_run)
    groups = std::min(longest_run, std::max<Size>(1, 512 / group_bytes));
  while (2 * groups <= longest_run &&
         (groups * group_bytes < 128 ||
          (groups * std::abs(stride) < 16 && groups * group_bytes <= 1024))) {
    groups *= 2;
  }
  return groups;
}

bool suits(const Program& program, int level) {
  const Loop& loop = program.loops[level];
  const Size group_bytes = program.levels[level].bytes;
  if (loop.source_stride == 0 || loop.map == Map::Repeat || loop.map == Map::Counts ||
      loop.step != 1)
    return false;
  if (level + 1 == int(program.loops.size()))
    return loop.source_stride != group_bytes && group_bytes <= 8;
  return program.itemsize <= 32 && program.levels[program.loops.size() - 2].bytes < kShortRow;
}

std::optional<ShuffleTable> build_at(const Program& program, int level) {
  const Loop& loop = program.loops[level];
  const Size group_bytes = program.levels[level].bytes, stride = loop.source_stride;
  const Size groups = groups_per_turn(group_bytes, stride, std::min(loop.size, loop.length));
  const Size bytes = groups * group_bytes;
  if (bytes < 32 || bytes * kPayback > program.bytes) return {};

  auto [sources, constants] = trace_group(program, level);
  if (std::count(sources.begin(), sources.end(), kNowhere) == 0) constants.clear();
  Size low = kNowhere, high = INT64_MIN;
  sources.resize(bytes);
  for (Size byte = 0; byte < bytes; ++byte) {
    Size& source = sources[byte];
    if (byte >= group_bytes) source = sources[byte - group_bytes];
    if (source == kNowhere) continue;
    if (byte >= group_bytes) source += stride;
    low = std::min(low, source);
    high = std::max(high, source + 1);
  }
  // Loads stay between the first and the last byte that a turn needs.
  if (low == kNowhere || high - low < 16) return {};

  ShuffleTable table{level,
                     {nullptr, nullptr, (bytes + 31) / 32, 1, groups, group_bytes, stride, false},
                     {},
                     std::move(constants)};
  if (fill_taps(table, sources, high, 1, true)) return table;
  // More taps pay only where the alternative is many small moves.
  const Size most_taps = program.itemsize <= 2 ? kMaxTaps : program.itemsize % 8 ? 2 : 1;
  for (Size taps = 1; taps <= most_taps + (level + 2 < int(program.loops.size())); ++taps) {
    if (fill_taps(table, sources, high, taps, false)) return table;
  }
  return {};
}

}  // namespace

std::optional<ShuffleTable> ShuffleTable::build(const Program& program) {
  if (program.bytes < 32 * kPayback || program.loops[0].picks_items()) return {};
  // The constants are laid out once for the whole call, so they cannot depend on an outer index.
  int end = 0;
  while (end < int(program.loops.size()) && program.loops[end].constant_stride == 0) ++end;
  // An inner loop has the smaller table; go outwards only while its runs are short.
  std::optional<ShuffleTable> best;
  for (int level = int(program.loops.size()) - 1; level >= 0; --level) {
    const Level& facts = program.levels[level];
    if (!facts.dense || facts.bytes > kMaxBytes || program.loops[level].map == Map::Counts) break;
    if (level >= end || !suits(program, level)) continue;
    if (auto table = build_at(program, level)) {
      best = std::move(table);
      if (program.loops[level].size * facts.bytes >= kLongRun) break;
    }
  }
  return best;
}

Shuffle ShuffleTable::bind(const Byte* constant, Byte* constants) const {
  Shuffle bound = shape;
  bound.table = taps.data();
  if (constant_offsets.empty()) return bound;
  const Size bytes = shape.group_bytes;
  for (Size i = 0; i < bytes; ++i)
    constants[i] = constant_offsets[i] == kNowhere ? 0 : constant[constant_offsets[i]];
  for (Size group = 1; group < shape.groups; ++group)
    std::memcpy(constants + group * bytes, constants, bytes);
  bound.constants = constants;
  return bound;
}

}  // namespace tilefill
