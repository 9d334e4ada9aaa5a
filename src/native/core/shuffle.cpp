#include "core/shuffle.h"

#include <cstring>
#include <numeric>

#include "core/program.h"

namespace tilefill {
namespace {

constexpr Size kLane = 16;
constexpr Byte kZero = 0x80;  // in a mask
// Making a byte of the table costs about as much as it saves on this many bytes of output.
constexpr Size kPayback = 64;
// A table must leave room in the first-level cache, or with counts in the second.
constexpr Size kMostShuffled = 4096, kMostCounted = 64 << 10;
// With this limit, tracing a table takes well under a megabyte.
constexpr Size kMostItems = 16000;
// Rows from this length hide the cost of their borders in the row kernels.
constexpr Size kLongRow = 1024;
// Runs from these lengths hide the cost of calling the kernel, and of a border on either side.
constexpr Size kLongRun = 2048, kLongPaddedRun = 16384;
// From this length, neighbouring bytes are copied as they are.
constexpr Size kStretch = 48;

// Output bytes that are neighbours in the source, or else in the constant.
struct Span {
  Size from, bytes;
  bool is_padding;
};

// The spans of some groups, in the output's order. It gives up past `budget` bytes of shuffles.
class Trace {
 public:
  Trace(const Program& program, const Counts* counts, Size budget)
      : program_(program), counts_(counts), budget_(budget) {}

  bool add_groups(int level, Size groups) {
    for (Size i = 0; i < groups && budget_ >= 0; ++i)
      add_loops(level + 1, i * program_.loops[level].source_stride, 0, -1);
    return budget_ >= 0;
  }

  std::vector<Span> spans;
  Size low = INT64_MAX, high = INT64_MIN;  // of the source's bytes

 private:
  // `side` is negative outside padding.
  void add_loops(size_t level, Size source, Size constant, Size side) {
    if (level == program_.loops.size()) {
      if (side < 0) return add({source, program_.itemsize, false});
      for (Size i = 0; i < program_.itemsize && budget_ >= 0; i += program_.constant_size)
        add({constant + side, program_.constant_size, true});
      return;
    }
    const Loop& loop = program_.loops[level];
    const bool is_last = level + 1 == program_.loops.size();
    CountCursor cursor;
    for (Size i = 0; i < loop.size && budget_ >= 0;) {
      const Run run = run_at(loop, i, loop.size, counts_, cursor);
      const Size first = source + run.index * loop.source_stride,
                 step = run.slope * loop.source_stride;
      if (is_last && side < 0 && !run.padding && step == program_.itemsize) {
        add({first, run.size * step, false});
      } else {
        for (Size k = 0; k < run.size && budget_ >= 0; ++k) {
          add_loops(level + 1, first + k * step, constant + (i + k) * loop.constant_stride,
                    run.padding ? run.side : side);
        }
      }
      i += run.size;
    }
  }

  static Size cost(const Span& span) {
    return span.is_padding ? span.bytes : std::min(span.bytes, kStretch);
  }

  void add(Span span) {
    if (!span.is_padding)
      low = std::min(low, span.from), high = std::max(high, span.from + span.bytes);
    if (!spans.empty()) {
      const Span last = spans.back();
      if (last.is_padding == span.is_padding && last.from + last.bytes == span.from) {
        budget_ += cost(last);
        span = {last.from, last.bytes + span.bytes, span.is_padding};
        spans.pop_back();
      }
    }
    budget_ -= cost(span);
    spans.push_back(span);
  }

  const Program& program_;
  const Counts* counts_;
  Size budget_;
};

// A place in a trace.
struct Reader {
  const Span* span;
  Size at = 0;

  void skip(Size bytes) {
    for (at += bytes; at && at >= span->bytes; ++span) at -= span->bytes;
  }
};

// Output bytes that one 16-byte load can serve.
struct Load {
  Size bytes = 0, low = INT64_MAX, high = INT64_MIN;
  Span parts[2 * kLane];
  Size count = 0;

  // Takes as many as it can of the next `most` bytes, and stops before a span of `stop` or more.
  Load(Reader reader, Size most, Size stop) {
    for (; bytes < most; reader = {reader.span + 1}) {
      const Span& span = *reader.span;
      const Size first = span.from + reader.at,
                 wanted = std::min(span.bytes - reader.at, most - bytes);
      Size taken = wanted;
      if (!span.is_padding) {
        if (span.bytes >= stop || first + kLane < high) return;
        if ((taken = std::min(wanted, std::min(low, first) + kLane - first)) <= 0) return;
        low = std::min(low, first), high = std::max(high, first + taken);
      }
      parts[count++] = {first, taken, span.is_padding};
      bytes += taken;
      if (taken < wanted) return;
    }
  }

  // Returns the load's offset. Loads stay between the first and the last byte that a turn needs.
  Size describe(const Trace& trace, Byte* mask, Size to, ShuffleTable& table) const {
    const Size offset = std::min(low, trace.high - kLane);
    for (const Span* part = parts; part < parts + count; to += part++->bytes) {
      for (Size i = 0; i < part->bytes; ++i) {
        *mask++ = part->is_padding ? kZero : Byte(part->from + i - offset);
        if (part->is_padding) table.padding.push_back({to + i, part->from + i});
      }
    }
    return offset;
  }
};

// Taps are whole aligned vectors, and so the fastest, but each half must come from one load.
bool make_taps(ShuffleTable& table, const Trace& trace, Size bytes) {
  table.shape.halves_share_a_load = true;
  table.taps.reserve((bytes + 31) / 32);
  Reader reader{trace.spans.data()};
  for (Size at = 0; at < bytes; at += 32) {
    if (at) reader.skip(std::min<Size>(32, bytes - at));
    const Size to = 32 * table.taps.size();
    Tap& tap = table.taps.emplace_back();
    const Load both(reader, 32, INT64_MAX);
    if (both.bytes == 32) {
      tap.offset[0] = tap.offset[1] = both.describe(trace, tap.mask, to, table);
      continue;
    }
    table.shape.halves_share_a_load = false;
    Reader half = reader;
    for (Size i = 0; i < 2; ++i, half.skip(kLane)) {
      const Load load(half, kLane, INT64_MAX);
      if (load.bytes < kLane) return false;
      tap.offset[i] = load.describe(trace, tap.mask + i * kLane, to + i * kLane, table);
    }
  }
  return true;
}

void make_moves(ShuffleTable& table, const Trace& trace, Size bytes) {
  Reader reader{trace.spans.data()};
  for (Size at = 0, made; at < bytes; at += made, reader.skip(made)) {
    if (!reader.span->is_padding && (made = reader.span->bytes) >= kStretch) {
      table.stretches.push_back({reader.span->from, at, made});
      continue;
    }
    const Load load(reader, std::min(kLane, bytes - at), kStretch);
    Move move{{}, 0, int32_t(at), int32_t(made = load.bytes)};
    move.source = load.describe(trace, move.mask, kLane * table.moves.size(), table);
    table.moves.push_back(move);
  }
}

// Whole vectors if that is cheap, and then 4 or 6 of them, whose masks stay in registers.
Size groups_per_turn(Size group_bytes, Size stride, Size longest_run, Size most_bytes) {
  Size groups = 32 / std::gcd<Size>(32, group_bytes);
  if (groups * group_bytes > std::min<Size>(1024, most_bytes) || groups > longest_run)
    groups = std::clamp<Size>(std::min<Size>(512, most_bytes) / group_bytes, 1, longest_run);
  while (2 * groups <= longest_run && 2 * groups * group_bytes <= most_bytes &&
         (groups * group_bytes < 128 || groups * std::abs(stride) < kLane)) {
    groups *= 2;
  }
  return groups;
}

bool suits(const Program& program, int level) {
  const Loop& loop = program.loops[level];
  const int last = int(program.loops.size()) - 1;
  if (loop.source_stride == 0 || loop.map == Map::Repeat || loop.map == Map::Counts ||
      loop.step != 1)
    return false;
  if (level == last) return loop.source_stride != program.itemsize && program.itemsize <= 8;
  const Loop& row = program.loops[last];
  const Size row_bytes = program.levels[last - 1].bytes;
  // The row kernels take a straight row in one call, and are at home with wide items.
  const bool gathers_near = program.gathers && std::abs(row.source_stride) < kLane;
  if (row.map == Map::Identity && !gathers_near) return program.itemsize <= 32 && row_bytes < 96;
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
    return Size(std::min<double>(saved / kPerTableByte, INT32_MAX));
  }
  return 0;
}

std::optional<ShuffleTable> build_at(const Program& program, int level, const Counts* counts) {
  const Loop& loop = program.loops[level];
  const Size group_bytes = program.levels[level].bytes;
  const Size budget =
      counts ? std::min({kMostCounted, kMostItems * program.itemsize, counts_budget(program)})
             : std::min(kMostShuffled, program.bytes / kPayback);
  if (budget < 32) return {};
  // A table that takes all of its counts' budget saves nothing.
  const Size groups =
      groups_per_turn(group_bytes, loop.source_stride, std::min(loop.size, loop.length),
                      counts ? budget / 4 : budget);
  const Size bytes = groups * group_bytes;
  const bool may_stretch = program.loops.back().map != Map::Counts;
  if (bytes < 32 || bytes > (may_stretch ? 16 : 1) * budget) return {};
  Trace trace(program, counts, budget);
  if (!trace.add_groups(level, groups) || trace.low == INT64_MAX || trace.high - trace.low < kLane)
    return {};

  Shuffle shape{};
  shape.level = level;
  shape.groups = groups;
  shape.group_bytes = group_bytes;
  shape.source_stride = loop.source_stride;
  if (ShuffleTable table{shape}; bytes <= budget && make_taps(table, trace, bytes)) return table;
  ShuffleTable table{shape};
  make_moves(table, trace, bytes);
  const Size moves = table.moves.size(), steps = moves + table.stretches.size();
  // Where the rows are long and straight, a move for each item is no better than the row kernels.
  const bool is_one_row = level + 1 == int(program.loops.size());
  if (is_one_row && 2 * steps > bytes / program.itemsize) return {};
  if (!table.padding.empty() && moves * kLane > ShuffleTable::kMaxConstants) return {};
  return table;
}

}  // namespace

std::optional<ShuffleTable> ShuffleTable::build(const Program& program, const Counts* counts) {
  if (program.bytes < Program::kLeastForTables || program.loops[0].picks_items()) return {};
  // The constants are laid out once for the whole call, so they cannot depend on an outer index.
  int end = 0;
  while (end < int(program.loops.size()) && program.loops[end].constant_stride == 0) ++end;
  // An inner loop has the smaller table; go outwards only while its runs are short.
  std::optional<ShuffleTable> best;
  bool has_counts = false;
  for (int level = int(program.loops.size()) - 1; level >= 0; --level) {
    const Loop& loop = program.loops[level];
    const Level& facts = program.levels[level];
    if (!facts.dense) break;
    if (level < end && has_counts == (counts != nullptr) && suits(program, level)) {
      if (auto table = build_at(program, level, counts)) best = std::move(table);
      const Size long_run = loop.map == Map::Identity ? kLongRun : kLongPaddedRun;
      if (best && loop.size * facts.bytes >= long_run) break;
    }
    has_counts |= loop.map == Map::Counts;
  }
  return best;
}

Shuffle ShuffleTable::bind(const Byte* constant, Byte* constants) const {
  Shuffle bound = shape;
  bound.taps = taps.data();
  bound.vectors = taps.size();
  bound.moves = moves.data();
  bound.move_count = moves.size();
  bound.stretches = stretches.data();
  bound.stretch_count = stretches.size();
  if (padding.empty()) return bound;
  std::memset(constants, 0, 32 * taps.size() + kLane * moves.size());
  for (const Padding& byte : padding) constants[byte.to] = constant[byte.from];
  bound.constants = constants;
  return bound;
}

}  // namespace tilefill
