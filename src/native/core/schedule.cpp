// Cuts a program into tasks for the pool, and decides how each reaches memory.
#include <cfenv>
#include <cstring>
#include <new>

#include "core/pool.h"
#include "core/writer.h"

namespace tilefill {
namespace {

// Several, so that a thread that is late or shares its core holds nobody up.
constexpr Size kTasksPerThread = 8;
constexpr Size kLongestTask = 2 << 20;
constexpr Size kStageBytes = Scratch::kStageBytes;
// A conversion streams far shorter rows itself, since its arithmetic then overlaps the writing.
constexpr Size kLongConvertedRow = 1024;

// Gathers short rows in the first-level cache and streams them out as whole lines. Streaming part
// of a line is slower than not streaming at all.
class Stage {
 public:
  Stage(const Kernels& kernels, Byte* out)
      : kernels_(kernels),
        begin_(reinterpret_cast<uintptr_t>(out) % kCacheLine),
        end_(begin_),
        line_(out - begin_) {}

  Byte* free_space() { return buffer_ + end_; }

  void commit(Size bytes) {
    end_ += bytes;
    const Size whole = end_ & -kCacheLine;
    if (whole == 0) return;
    const Size head = begin_ ? kCacheLine : 0;
    if (head) std::memcpy(line_ + begin_, buffer_ + begin_, head - begin_);
    kernels_.stream_lines(line_ + head, buffer_ + head, whole - head);
    std::memcpy(buffer_, buffer_ + whole, kCacheLine);
    line_ += whole;
    begin_ = 0;
    end_ -= whole;
  }

  void finish() { std::memcpy(line_ + begin_, buffer_ + begin_, end_ - begin_); }

 private:
  const Kernels& kernels_;
  Size begin_, end_;
  Byte* line_;  // where buffer_[0] belongs
  Byte* const buffer_ = thread_scratch().lines;
};

template <class Body>
void with_writer(const Program& program, const Operands& operands, const Kernels& kernels,
                 const Shuffle* shuffle, bool stream, Body body) {
  if (!program.conversion)
    return body(Writer(program, operands, kernels, shuffle, nullptr, stream));
  // The processor's flag belongs to this thread, and may be left from other work.
  if (std::fetestexcept(FE_OVERFLOW)) std::feclearexcept(FE_OVERFLOW);
  Converter converter(*program.conversion, kernels, stream);
  body(Writer(program, operands, kernels, shuffle, &converter, stream));
  if (operands.overflowed && std::fetestexcept(FE_OVERFLOW)) *operands.overflowed = true;
}

// The output as a sequence of slices, each one index of loop `level`.
struct Tasks {
  const Program& program;
  Operands operands;
  const Kernels& kernels;
  const Shuffle* shuffle;
  bool stream, staged;
  int level;
  Size slices, slices_per_task;

  // Calls `write` for each stretch of the task's slices that lies within one pass of the loop.
  template <class Write>
  void for_each_stretch(Size task, Writer& writer, Write write) const {
    const Loop& loop = program.loops[level];
    const Size end = std::min(slices, (task + 1) * slices_per_task);
    for (Size slice = task * slices_per_task; slice < end;) {
      const Size first = slice % loop.size, count = std::min(end - slice, loop.size - first);
      write(first, first + count, writer.locate(level, slice / loop.size));
      slice += count;
    }
  }

  void run(Size task) const {
    with_writer(program, operands, kernels, shuffle, stream && !staged, [&](Writer&& writer) {
      staged ? run_staged(task, writer) : run_direct(task, writer);
    });
    if (stream) kernels.fence();
  }

  void run_direct(Size task, Writer& writer) const {
    for_each_stretch(task, writer, [&](Size first, Size end, Writer::Cursor at) {
      at.out += first * program.loops[level].out_stride;
      writer.write(level, first, end, at);
    });
  }

  void run_staged(Size task, Writer& writer) const {
    const Size slice_bytes = program.levels[level].bytes, per_stage = kStageBytes / slice_bytes;
    Stage stage(kernels, operands.out + task * slices_per_task * slice_bytes);
    for_each_stretch(task, writer, [&](Size first, Size end, Writer::Cursor at) {
      for (; first < end; first += per_stage) {
        const Size count = std::min(per_stage, end - first);
        at.out = stage.free_space();
        writer.write(level, first, first + count, at);
        stage.commit(count * slice_bytes);
      }
    });
    stage.finish();
  }
};

// Whether the kernels can stream the rows themselves.
bool has_long_rows(const Program& program, const Kernels& kernels) {
  const Loop& loop = program.loops.back();
  if (const auto& conversion = program.conversion) {
    const size_t rank = program.loops.size();
    const bool joins_rows = loop.size < Converter::kShortRow && rank > 1;
    const Size row = loop.size * (joins_rows ? program.loops[rank - 2].size : 1);
    return kernels.converters->streams[int(conversion->source)][int(conversion->result)] &&
           row * program.itemsize >= kLongConvertedRow;
  }
  if (program.itemsize > kStageBytes) return true;
  if (program.gathers || loop.map == Map::Counts || loop.map == Map::Repeat) return false;
  const Size row = loop.map == Map::Ragged   ? loop.size
                   : loop.map == Map::Packed ? loop.size / loop.length
                                             : loop.length;
  return row * program.itemsize >= 4 * kStageBytes;
}

}  // namespace

void Program::run(const Operands& operands, const Schedule& schedule) const noexcept {
  if (!tiling || !tiling->run(*this, operands, schedule)) write(operands, schedule);
}

void Program::write(const Operands& given, const Schedule& schedule) const noexcept {
  Operands operands = given;
  operands.move_by(offsets);

  // A table that takes in the counts is good for this run alone.
  std::optional<ShuffleTable> counted;
  const bool can_shuffle = schedule.kernels->write_shuffled;
  try {
    if (operands.counts && can_shuffle) counted = ShuffleTable::build(*this, operands.counts);
  } catch (const std::bad_alloc&) {
    // The row kernels need no table.
  }
  const std::optional<ShuffleTable>& table = counted ? counted : shuffle;
  Shuffle bound;
  if (table && can_shuffle) bound = table->bind(operands.constant, thread_scratch().constants);
  const Shuffle* shuffle_or_null = table && can_shuffle ? &bound : nullptr;

  const int threads = schedule.threads_for(bytes);
  if (threads == 1 && !schedule.stream) {
    return with_writer(
        *this, operands, *schedule.kernels, shuffle_or_null, false,
        [&](Writer&& writer) { writer.write(0, 0, loops[0].size, writer.locate(0, 0)); });
  }

  const int last = int(loops.size()) - 1;
  const bool stream = schedule.stream && !transposes;
  const bool staged = stream && levels[0].dense && !has_long_rows(*this, *schedule.kernels);
  const Size task_bytes = std::clamp<Size>(
      std::max(bytes / threads / kTasksPerThread, schedule.thread_bytes / 4), 1, kLongestTask);
  int level = 0;
  while (level < last - transposes && levels[level].bytes > (staged ? kStageBytes : task_bytes))
    ++level;

  const Size slices = bytes / levels[level].bytes;
  Size slices_per_task = std::max<Size>(1, task_bytes / levels[level].bytes);
  // Two threads must not share the source's cache lines in a transposition, nor the output's ever.
  if (slices_per_task > 4 * kCacheLine) slices_per_task &= -kCacheLine;
  if (transposes && level == last - 1 && itemsize < kCacheLine) {
    slices_per_task = (slices_per_task + kTransposedRows - 1) / kTransposedRows * kTransposedRows;
  }

  const Tasks tasks{*this, operands, *schedule.kernels, shuffle_or_null, stream, staged,
                    level, slices,   slices_per_task};
  const auto run_task = [](const void* context, Size task) noexcept {
    static_cast<const Tasks*>(context)->run(task);
  };
  run_in_parallel({run_task, &tasks, (slices - 1) / slices_per_task + 1, threads});
}

}  // namespace tilefill
