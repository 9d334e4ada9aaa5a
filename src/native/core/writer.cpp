#include "core/writer.h"

namespace tilefill {
namespace {

// Padded rows are written a run at a time across several rows, which stay in the first-level cache.
constexpr Size kRowBlockBytes = 16384;
// What was just written is still in the second-level cache.
constexpr Size kCachedBytes = 256 << 10;
// Below these, calling the row kernels takes longer than their writing.
constexpr Size kShortRow = 256, kShortBlock = 4096;
// Up to here, filling a whole slot or result costs less than a call for each part of its padding.
constexpr Size kShortSlot = 2048;

// Items chosen at random are not in the cache, and the processor cannot guess where they lie.
// Unless this is inlined early, GCC sees a function with no effect and drops it.
TILEFILL_INLINE void prefetch_after(const Items& items, Size item) {
  constexpr Size kItemsAhead = 3, kMostBytes = 1024;
  if ((item += kItemsAhead) >= items.count) return;
  const auto* first = reinterpret_cast<const Byte*>(items.address(item));
  const Size length = std::min(items.lengths(item)[0], kMostBytes);
  const Size bytes = length * std::clamp<Size>(items.strides(item)[0], 0, kMostBytes);
  for (Size at = 0; at < std::min(bytes, kMostBytes) + kCacheLine; at += kCacheLine)
    prefetch_line(first + at);
}

}  // namespace

Writer::Writer(const Program& program, const Operands& operands, const Kernels& kernels,
               const Table* table, bool stream)
    : program_(program),
      operands_(operands),
      kernels_(kernels),
      table_(table),
      stream_(stream),
      last_(int(program.loops.size()) - 1),
      loops_(program.loops.data()) {
  if (!operands.items) return;
  if (last_ >= kFewLoops) many_loops_.resize(last_ + 1);
  loops_ = item_loops_ = last_ < kFewLoops ? few_loops_ : many_loops_.data();
  std::copy(program.loops.begin(), program.loops.end(), item_loops_);
}

inline Engine& Writer::engine() {
  if (!engine_) {
    engine_ = Engine::start({kernels_, program_.conversion, program_.source_size(), program_.bytes,
                             stream_, operands_.overflowed, operands_.report});
  }
  return *engine_;
}

TILEFILL_INLINE Run Writer::next_run(const Loop& loop, Size i, Size end) {
  return loop.map == Map::Packed ? packed_run(i, end)
                                 : run_at(loop, i, end, operands_.counts, counts_cursor_);
}

Run Writer::packed_run(Size i, Size end) {
  const Items& items = *operands_.items;
  const Size next = packed_item_ + 1;
  if (next < items.count && items.starts(next)[0] == -i && items.lengths(next)[0]) {
    packed_item_ = next;
  } else {
    items.find_packed(&i, &packed_item_, 1);
  }
  const Size size = std::min(end, items.packed_end(packed_item_)) - i;
  return {size, i + items.starts(packed_item_)[0], 1, false, 0};
}

Writer::Cursor Writer::locate(int level, Size row) {
  Size indices[kMaxLoops];
  for (int outer = level; outer-- > 0;) {
    indices[outer] = row % loops_[outer].size;
    row /= loops_[outer].size;
  }
  Cursor at{operands_.out, operands_.source, operands_.constant, 0, operands_.factors};
  for (int outer = 0; outer < level; ++outer) {
    const Size i = indices[outer];
    const Run run = next_run(loops_[outer], i, i + 1);
    at = enter(outer, at, at.out + i * loops_[outer].out_stride, i, run);
  }
  return at;
}

// The cursor inside index `i`, where `run` starts. The innermost padding decides the constant, as
// in NumPy.
inline Writer::Cursor Writer::enter(int level, const Cursor& at, Byte* out, Size i,
                                    const Run& run) {
  const Loop& loop = loops_[level];
  const Byte* constant = at.constant + i * loop.constant_stride;
  const Byte* factors = at.factors + i * loop.factor_stride;
  if (loop.picks_items()) {
    const Items& items = *operands_.items;
    const Size item = loop.map == Map::Items ? i : packed_item_;
    items.fit(item, item_loops_, last_ + 1);
    Size offset = program_.offsets.source;
    if (loop.map == Map::Packed) {
      prefetch_after(items, item);
      offset += run.index * items.strides(item)[0];
    }
    const auto* first = reinterpret_cast<const Byte*>(items.address(item));
    return {out, first ? first + offset : nullptr, constant, 0, factors};
  }
  if (run.padding) return {out, nullptr, constant, run.side, factors};
  return {out, at.source ? at.source + run.index * loop.source_stride : nullptr, constant, at.side,
          factors};
}

bool Writer::fills_first(Size bytes) const {
  const Level& facts = program_.levels[0];
  return bytes <= kShortSlot && program_.constant_size && facts.dense && facts.plain_constant &&
         !stream_ && !table_;
}

void Writer::write_all() {
  const Cursor at = locate(0, 0);
  const Size unit = program_.constant_size;
  is_filled_ = !operands_.items && fills_first(program_.bytes);
  if (is_filled_) spread(at.out, at.constant, unit, program_.bytes / unit);
  write(0, 0, loops_[0].size, at);
}

void Writer::write_window(const Range* ranges) {
  Stretch stretches[kMaxLoops];
  cut_into_boxes(0, ranges, stretches, locate(0, 0));
}

// Every combination of the loops' runs is a box.
void Writer::cut_into_boxes(int level, const Range* ranges, Stretch* stretches, const Cursor& at) {
  const Loop& loop = loops_[level];
  const bool is_all_padding = level && !at.source && program_.levels[level].plain_constant;
  for (Size i = ranges[level].first, end = ranges[level].end; i < end; i += stretches[level].size) {
    Run run = next_run(loop, i, end);
    if (is_all_padding) run.size = end - i;
    if (loop.map == Map::Items) run.size = 1;
    stretches[level] = {run.size, run.slope};
    const Cursor inside = enter(level, at, at.out + i * loop.out_stride, i, run);
    level == last_ ? write_box(stretches, inside)
                   : cut_into_boxes(level + 1, ranges, stretches, inside);
  }
}

void Writer::write_box(const Stretch* stretches, const Cursor& at) {
  Box box;
  for (int i = 0; i <= last_; ++i) {
    const Loop& loop = loops_[i];
    box.add(at.source ? Axis{stretches[i].size, loop.out_stride,
                             stretches[i].slope * loop.source_stride, loop.factor_stride}
                      : Axis{stretches[i].size, loop.out_stride, loop.constant_stride, 0});
  }
  if (at.source) return engine().write(box, {at.out, at.source, at.factors});
  const Size unit = program_.constant_size;
  box.add({program_.itemsize / unit, unit, 0, 0});
  move_rows(kernels_, box, unit, at.out, at.constant + at.side, stream_);
}

// The row kernels take neighbours, copies and wide items best. All else is for the engine.
inline void Writer::write_block(const Block& b, const Byte* factors, Size factor_pitch,
                                Size factor_step) {
  constexpr Size kFewItems = 256;
  if (program_.conversion) {
    if (engine().converter()->try_write_row(b, factors, factor_step)) return;
  } else if (b.source_step == b.unit || b.source_step == 0 || b.unit >= 16 ||
             b.rows * b.columns < kFewItems || kernels_.may_reenter) {
    return kernels_.write_block(b, stream_);
  }
  Box box;
  if (b.rows > 1) box.axes[box.rank++] = {b.rows, b.out_pitch, b.source_pitch, factor_pitch};
  box.add({b.columns, b.out_step, b.source_step, factor_step});
  engine().write(box, {b.out, b.source, factors});
}

void Writer::write_shuffled(const Cursor& at, Size groups, const Rows& rows) const {
  const Shuffle& shuffle = table_->shuffle;
  const Block block{at.out,           at.source, rows.count,          rows.out,
                    rows.source,      groups,    shuffle.group_bytes, shuffle.source_stride,
                    program_.itemsize};
  kernels_.write_shuffled(shuffle, block, table_->bounds);
}

void Writer::spread(Byte* out, const Byte* source, Size unit, Size copies) const {
  kernels_.write_block({out, source, 1, 0, 0, copies, unit, 0, unit}, stream_);
}

bool Writer::has_short_period(int level, Size indices) const {
  const Size period = loops_[level].period();
  return period && loops_[level].step == 1 && period <= indices / 8 &&
         program_.levels[level].dense && program_.constant_size == 0 &&
         period * program_.levels[level].bytes <= kMaxPattern;
}

// Whether the last loop is better written a row at a time than a run at a time.
bool Writer::has_many_runs() const {
  const Loop& loop = loops_[last_];
  if (table_ && table_->level == last_) return true;
  if (loop.map == Map::Repeat || loop.map == Map::Counts)
    return loop.length > 16 ||
           (loop.size * program_.itemsize > kRowBlockBytes / 16 && program_.itemsize > 16);
  return has_short_period(last_, loop.size);
}

// Whether copying what one index of the loop wrote is cheaper than making it again.
bool Writer::is_cheaper_copied(int level) const {
  if (program_.gathers) return true;
  if (program_.levels[level].bytes > kCachedBytes) return false;
  const Loop& last = loops_[last_];
  const Size item = program_.itemsize;
  if (item < kShortRow && last.source_stride && last.source_stride != item && !program_.conversion)
    return true;
  return level + 1 < last_ &&
         (last.length * item < kShortRow || program_.levels[last_ - 2].bytes < kShortBlock);
}

// Whether the range holds the whole of an axis and borders that only repeat parts of it.
bool Writer::copies_borders(int level, Size first, Size end) const {
  const Loop& loop = loops_[level];
  return loop.map >= Map::Edge && loop.map <= Map::Wrap && level < last_ && loop.step == 1 &&
         loop.start + first <= 0 && loop.start + end >= loop.length && end - first > loop.length &&
         !loop.constant_stride && !loop.factor_stride && program_.levels[level].dense && !stream_ &&
         loop.length * program_.levels[level].bytes <= kCachedBytes &&
         (is_cheaper_copied(level) || loops_[last_].map != Map::Identity);
}

void Writer::write_then_copy_borders(int level, Size first, Size end, const Cursor& at) {
  const Loop& loop = loops_[level];
  const Size bytes = program_.levels[level].bytes, inner = -loop.start;
  Byte* const interior = at.out + (inner - first) * bytes;
  write(level, inner, inner + loop.length, at.at_out(interior));
  for (auto [i, stop] : {std::pair{first, inner}, {inner + loop.length, end}}) {
    for (Run run; i < stop; i += run.size) {
      run = next_run(loop, i, stop);
      kernels_.write_block({at.out + (i - first) * bytes, interior + run.index * bytes, 1, 0, 0,
                            run.size, bytes, run.slope * bytes, bytes},
                           false);
    }
  }
}

void Writer::write(int level, Size first, Size end, const Cursor& at) {
  const Loop& loop = loops_[level];
  const Level& facts = program_.levels[level];
  if (loop.map == Map::Items && last_ == 1 && !loops_[1].extends_items())
    return write_vectors(first, end, at);
  if (has_short_period(level, end - first)) {
    const Size period = loop.period(), bytes = period * facts.bytes;
    write(level, first, first + period, at);
    return kernels_.write_pattern(at.out + bytes, (end - first) * facts.bytes - bytes, at.out,
                                  bytes, stream_);
  }
  if (copies_borders(level, first, end)) return write_then_copy_borders(level, first, end, at);
  const bool shuffles = table_ && table_->level == level;
  if (level == last_ && !shuffles) {
    if (at.source && facts.dense && loop.step == 1) {
      if (loop.map == Map::Repeat) return write_repeats(first, end, at);
      if (loop.map == Map::Counts) return write_counts(first, end, at);
    }
    return write_rows(first, end, at, kOneRow);
  }
  for (Size i = first; i < end;) {
    Run run = next_run(loop, i, end);
    if (loop.map == Map::Items) run.size = 1;
    const Cursor inside = enter(level, at, at.out + (i - first) * loop.out_stride, i, run);
    if (shuffles && inside.source && run.slope == 1 && run.size >= table_->shuffle.groups) {
      write_shuffled(inside, run.size, kOneRow);
    } else if (level == last_) {
      write_rows(i, i + run.size, at.at_out(inside.out), kOneRow);
    } else {
      write_run(level, run, inside);
    }
    i += run.size;
  }
}

// Items with one loop each, such as tokens, are so short that walking to them would take longer
// than writing them.
void Writer::write_vectors(Size first, Size end, const Cursor& at) {
  const Items& items = *operands_.items;
  const Loop &slots = loops_[0], &loop = loops_[1];
  const Level& facts = program_.levels[0];
  const bool is_ragged = loop.follows_items();
  is_filled_ = is_ragged && fills_first(facts.bytes);
  for (Size item = first, filled = first; item < end; ++item) {
    Byte* const out = at.out + (item - first) * slots.out_stride;
    if (is_filled_ && item == filled) {
      filled = std::min(end, item + kRowBlockBytes / facts.bytes);
      const Size unit = program_.constant_size;
      spread(out, at.constant, unit, (filled - item) * facts.bytes / unit);
    }
    const auto pad = [&](Size from, Size to) {
      if (is_filled_ || from == to) return;
      const Byte* constant = at.constant + item * slots.constant_stride;
      write_padding(at.at_out(out + from * loop.out_stride), constant + from * loop.constant_stride,
                    to - from, kOneRow);
    };
    Size start = 0, step = loop.source_stride, begin = 0, stop = loop.size;
    if (is_ragged) {
      prefetch_after(items, item);
      start = items.starts(item)[0], step = items.strides(item)[0];
      begin = std::clamp<Size>(-start, 0, loop.size);
      stop = std::clamp(items.lengths(item)[0] - start, begin, loop.size);
    }
    pad(0, begin);
    if (begin < stop) {
      const Size source = items.address(item) + program_.offsets.source + (start + begin) * step;
      const Block block{out + begin * loop.out_stride,
                        reinterpret_cast<const Byte*>(source),
                        1,
                        0,
                        0,
                        stop - begin,
                        loop.out_stride,
                        step,
                        program_.itemsize};
      const Byte* factors = at.factors + item * slots.factor_stride + begin * loop.factor_stride;
      write_block(block, factors, 0, loop.factor_stride);
    }
    pad(stop, loop.size);
  }
}

// `at` is inside the run's first index.
void Writer::write_run(int level, const Run& run, const Cursor& at) {
  const Loop& loop = loops_[level];
  const Level& facts = program_.levels[level];
  const Size inner_size = loops_[level + 1].size;
  if (!at.source && is_filled_) return;
  if (!at.source && facts.dense && facts.plain_constant) {
    return spread(at.out, at.constant, program_.constant_size,
                  run.size * facts.bytes / program_.constant_size);
  }
  if (run.size == 1) return write(level + 1, 0, inner_size, at);

  const Rows rows{run.size, loop.out_stride, at.source ? run.slope * loop.source_stride : 0,
                  loop.constant_stride, loop.factor_stride};
  const bool recurs = rows.source == 0 && rows.constant == 0 && rows.factors == 0 && facts.dense;
  if (recurs && (is_cheaper_copied(level) || (facts.bytes <= kMaxPattern / 2 && run.size >= 8))) {
    // Every index gives the same bytes, and copying them is cheaper than making them again.
    write(level + 1, 0, inner_size, at);
    return spread(at.out + facts.bytes, at.out, facts.bytes, run.size - 1);
  }

  if (table_ && table_->level == level + 1 && loops_[level + 1].map == Map::Identity && at.source)
    return write_shuffled(at, inner_size, rows);

  const bool by_blocks = level + 1 == last_ && !has_many_runs();
  const Loop& last = loops_[last_];
  const Size interior = last.step == 1 ? std::clamp<Size>(-last.start, 0, last.size) : 0;
  Size block = 1;
  if (by_blocks) {
    const bool is_one_run =
        last.map == Map::Identity && (facts.bytes > 128 || rows.count < 128 || program_.conversion);
    block = is_one_run ? run.size : std::max<Size>(1, kRowBlockBytes / facts.bytes);
  }
  for (Size i = 0; i < run.size; i += block) {
    const Cursor row{at.out + i * rows.out, at.source + i * rows.source,
                     at.constant + i * rows.constant, at.side, at.factors + i * rows.factors};
    if (by_blocks) {
      // The interior goes first: it walks memory in order, and brings in the borders' lines.
      const Rows some{std::min(block, run.size - i), rows.out, rows.source, rows.constant,
                      rows.factors};
      write_rows(interior, inner_size, row.at_out(row.out + interior * last.out_stride), some);
      if (interior) write_rows(0, interior, row, some);
    } else {
      write(level + 1, 0, inner_size, row);
    }
  }
}

void Writer::write_rows(Size first, Size end, const Cursor& at, const Rows& rows) {
  const Loop& loop = loops_[last_];
  for (Size i = first; i < end;) {
    const Run run = next_run(loop, i, end);
    const Cursor inside = enter(last_, at, at.out + (i - first) * loop.out_stride, i, run);
    if (inside.source) {
      const Block block{
          inside.out,       inside.source, rows.count,      rows.out,
          rows.source,      run.size,      loop.out_stride, run.slope * loop.source_stride,
          program_.itemsize};
      write_block(block, inside.factors, rows.factors, loop.factor_stride);
    } else if (!is_filled_) {
      write_padding(inside, inside.constant + inside.side, run.size, rows);
    }
    i += run.size;
  }
}

void Writer::write_padding(const Cursor& at, const Byte* constant, Size columns, const Rows& rows) {
  const Loop& loop = loops_[last_];
  const Size unit = program_.constant_size, copies = program_.itemsize / unit;
  Block block{at.out,  constant,        rows.count,           rows.out, rows.constant,
              columns, loop.out_stride, loop.constant_stride, unit};
  if (copies == 1) return kernels_.write_block(block, stream_);
  block.out_step = unit;
  block.source_step = 0;
  const bool is_one_pattern = loop.constant_stride == 0 && loop.out_stride == program_.itemsize;
  block.columns = is_one_pattern ? columns * copies : copies;
  for (Size column = 0; column < (is_one_pattern ? 1 : columns); ++column) {
    block.out = at.out + column * loop.out_stride;
    block.source = constant + column * loop.constant_stride;
    kernels_.write_block(block, stream_);
  }
}

// Only a window that cuts through a group of copies leaves a Repeat in the loops.
void Writer::write_repeats(Size first, Size end, const Cursor& at) {
  const Loop& loop = loops_[last_];
  const Size unit = program_.itemsize, position = loop.start + first;
  const Size head = std::min(end - first, (loop.copies - position % loop.copies) % loop.copies);
  const Size groups = (end - first - head) / loop.copies, tail = head + groups * loop.copies;
  write_rows(first, first + head, at, kOneRow);
  if (groups) {
    const Byte* source = at.source + (position + head) / loop.copies * loop.source_stride;
    kernels_.write_block({at.out + head * unit, source, groups, loop.copies * unit,
                          loop.source_stride, loop.copies, unit, 0, unit},
                         stream_);
  }
  write_rows(first + tail, end, at.at_out(at.out + tail * unit), kOneRow);
}

void Writer::write_counts(Size first, Size end, const Cursor& at) {
  const Loop& loop = loops_[last_];
  const Counts& counts = *operands_.counts;
  const Size unit = program_.itemsize, origin = loop.start + first, stop = loop.start + end;
  CountCursor& cursor = counts_cursor_;
  for (Size position = origin; position < stop; position = cursor.end) {
    if (position == 0 && cursor.end != 0) {
      cursor = {};  // for another row
    } else {
      // The kernel leaves out a unit that an end of the range cuts, or that has many copies.
      counts.seek(cursor, position);
      spread(at.out + (position - origin) * unit, at.source + cursor.index * loop.source_stride,
             unit, std::min(cursor.end, stop) - position);
      if (cursor.end >= stop) return;
    }
    kernels_.write_counts(at.out + (cursor.end - origin) * unit, at.source, loop.source_stride,
                          unit, counts, cursor, stop);
  }
}

}  // namespace tilefill
