#include "core/shuffle.h"

#include <cstring>
#include <numeric>

#include "core/program.h"

namespace tilefill {
namespace {

constexpr Size kPadding = INT64_MAX;
constexpr Size kMaxTaps = 4;
// Making a byte of the table costs about as much as it saves on this many bytes of output.
constexpr Size kPayback = 32;

// For each byte of a group, its offset in the source (or kPadding) and in the constant (or -1).
void trace_group(const Program& program, int level, std::vector<Size>& sources,
                 std::vector<Size>& constants) {
  CountCursor unused;
  for (Size byte = 0; byte < program.levels[level].bytes; ++byte) {
    Size rest = byte, source = 0, constant = 0, side = -1;
    for (size_t inner = level + 1; inner < program.loops.size(); ++inner) {
      const Loop& loop = program.loops[inner];
      const Size i = rest / program.levels[inner].bytes;
      rest %= program.levels[inner].bytes;
      const Run run = run_at(loop, i, i + 1, nullptr, unused);
      source += run.index * loop.source_stride;
      constant += i * loop.constant_stride;
      if (run.padding) side = run.side;
    }
    sources.push_back(side < 0 ? source + rest : kPadding);
    constants.push_back(side < 0 ? -1 : side + constant + rest % program.constant_size);
  }
}

// Covers the `count` bytes at `sources` with one load that ends by `high`, and crosses them off.
Size cover(Size* sources, Size count, Size high, Byte* mask) {
  const Size offset = std::min(*std::min_element(sources, sources + count), high - 16);
  for (Size i = 0; i < count; ++i) {
    const bool is_covered = sources[i] < offset + 16;
    mask[i] = is_covered ? Byte(sources[i] - offset) : 0x80;
    if (is_covered) sources[i] = kPadding;
  }
  return offset;
}

bool fill_taps(ShuffleTable& table, std::vector<Size> sources, Size high, Size taps, bool shared) {
  table.shape.taps = taps;
  table.shape.halves_share_a_load = shared;
  table.taps.resize(table.shape.vectors * taps);
  for (size_t i = 0; i < table.taps.size(); ++i) {
    Tap& tap = table.taps[i];
    Size* wanted = sources.data() + 32 * (i / taps);
    tap.offset[0] = cover(wanted, shared ? 32 : 16, high, tap.mask);
    tap.offset[1] = shared ? tap.offset[0] : cover(wanted + 16, 16, high, tap.mask + 16);
  }
  return *std::min_element(sources.begin(), sources.end()) == kPadding;
}

std::optional<ShuffleTable> build_at(const Program& program, int level) {
  const Loop& loop = program.loops[level];
  const Size group_bytes = program.levels[level].bytes, stride = loop.source_stride;
  if (stride == 0 || loop.map == Map::Repeat || loop.map == Map::Counts || loop.step != 1)
    return {};
  if (level + 1 == int(program.loops.size()) && (stride == group_bytes || group_bytes > 8))
    return {};

  // Whole vectors, enough source for a load, and enough work to hide the loop around them.
  Size groups = 32 / std::gcd<Size>(32, group_bytes);
  const Size longest_run = std::min(loop.size, loop.length);
  while (groups < 32 && (groups * std::abs(stride) < 16 ||
                         (groups * group_bytes < 192 && groups * 8 <= longest_run))) {
    groups *= 2;
  }
  if (groups > longest_run || groups * group_bytes * kPayback > program.bytes) return {};

  ShuffleTable table{
      level,
      {nullptr, nullptr, groups * group_bytes / 32, 1, groups, group_bytes, stride, false},
      {},
      {}};
  std::vector<Size> sources;
  trace_group(program, level, sources, table.constant_offsets);
  if (std::count(sources.begin(), sources.end(), kPadding) == 0) table.constant_offsets.clear();
  Size low = kPadding, high = INT64_MIN;
  sources.resize(groups * group_bytes);
  for (Size byte = 0; byte < groups * group_bytes; ++byte) {
    Size& source = sources[byte];
    if (byte >= group_bytes) source = sources[byte - group_bytes];
    if (source == kPadding) continue;
    if (byte >= group_bytes) source += stride;
    low = std::min(low, source);
    high = std::max(high, source + 1);
  }
  // Loads stay between the first and the last byte that a turn needs.
  if (low == kPadding || high - low < 16) return {};
  if (fill_taps(table, sources, high, 1, true)) return table;
  // More taps pay only where the alternative is many small moves.
  for (Size taps = 1; taps <= std::min(kMaxTaps, 8 / program.itemsize + 1); ++taps) {
    if (fill_taps(table, sources, high, taps, false)) return table;
  }
  return {};
}

}  // namespace

std::optional<ShuffleTable> ShuffleTable::build(const Program& program) {
  if (program.bytes < 32 * kPayback || program.loops[0].map == Map::Items) return {};
  int first = int(program.loops.size());
  while (first > 0 && program.levels[first - 1].dense &&
         program.levels[first - 1].bytes <= kWidestGroup) {
    if (program.loops[--first].map == Map::Counts) break;
  }
  // The constants are laid out once for the whole call, so they cannot depend on an outer index.
  for (int level = 0;
       level < int(program.loops.size()) && program.loops[level].constant_stride == 0; ++level) {
    if (level < first) continue;
    if (auto table = build_at(program, level)) return table;
  }
  return {};
}

Shuffle ShuffleTable::bind(const Byte* constant, Byte* constants) const {
  Shuffle bound = shape;
  bound.table = taps.data();
  if (constant_offsets.empty()) return bound;
  const Size bytes = shape.group_bytes;
  for (Size i = 0; i < bytes; ++i)
    constants[i] = constant_offsets[i] < 0 ? 0 : constant[constant_offsets[i]];
  for (Size group = 1; group < shape.groups; ++group)
    std::memcpy(constants + group * bytes, constants, bytes);
  bound.constants = constants;
  return bound;
}

}  // namespace tilefill
