// Writes a program in the output's order: cuts it into tasks for the pool, and decides how each
// reaches memory.
#include <new>

#include "core/line_stream.h"
#include "core/pool.h"
#include "core/writer.h"

namespace tilefill {
namespace {

constexpr Size kStageBytes = Scratch::kStageBytes;

// The output as a sequence of slices, each one index of loop `level`.
struct Tasks {
  const Program& program;
  const Operands& operands;
  const Kernels& kernels;
  const Writer::Table* table;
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
    Writer writer(program, operands, kernels, table, stream && !staged);
    staged ? run_staged(task, writer) : run_direct(task, writer);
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
    LineStream stage(kernels, operands.out + task * slices_per_task * slice_bytes);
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

// Not inlined, so that a small stack need not hold this Writer and a task's at once.
TILEFILL_NOINLINE void write_whole(const Program& program, const Operands& operands,
                                   const Kernels& kernels, const Writer::Table* table) {
  Writer(program, operands, kernels, table, false).write_all();
}

// Whether the kernels can stream the rows themselves.
bool has_long_rows(const Program& program, const Kernels& kernels) {
  const Loop& loop = program.loops.back();
  if (const auto& conversion = program.conversion) {
    return kernels.converters->has_vectors[int(conversion->source)][int(conversion->result)] &&
           loop.size * program.itemsize >= Converter::kStreamedRow;
  }
  if (program.itemsize > kStageBytes) return true;
  if (program.gathers || loop.map == Map::Counts || loop.map == Map::Repeat) return false;
  const Size row = loop.map == Map::Packed ? loop.size / loop.length
                   : loop.follows_items()  ? loop.size
                                           : loop.length;
  return row * program.itemsize >= 4 * kStageBytes;
}

}  // namespace

void write_runs(const Program& program, const Operands& operands, const Schedule& schedule) {
  const Kernels& kernels = *schedule.kernels;
  // A table that takes in the counts is good for this run alone.
  std::optional<InnerTable> counted;
  try {
    if (operands.counts && kernels.write_shuffled) counted = choose_table(program, operands.counts);
  } catch (const std::bad_alloc&) {
    // The row kernels need no table.
  }
  const std::optional<InnerTable>& inner = counted ? counted : program.table;
  Writer::Table bound;
  const Writer::Table* const table =
      inner && kernels.write_shuffled && program.vector_bytes <= kernels.vector_bytes ? &bound
                                                                                      : nullptr;
  if (table) {
    const Byte* const source = operands.source - program.offsets.source;
    bound = {inner->level,
             inner->table.bind(operands.constant, thread_scratch().constants),
             {source + program.source_extent.low, source + program.source_extent.high}};
  }
  if (operands.report) {
    operands.report->add([&] {
      return "step: runs, in the output's order: " +
             (table ? describe_shuffle(bound.shuffle) : "blocks of rows");
    });
  }

  const int threads = schedule.threads_for(program.bytes);
  if (threads == 1 && !schedule.stream) return write_whole(program, operands, kernels, table);

  const Level* const levels = program.levels;
  const int last = int(program.loops.size()) - 1;
  const bool staged = schedule.stream && levels[0].dense && !has_long_rows(program, kernels);
  const Size task_bytes = schedule.task_bytes(program.bytes);
  int level = 0;
  while (level < last && levels[level].bytes > (staged ? kStageBytes : task_bytes)) ++level;

  const Size slices = program.bytes / levels[level].bytes;
  Size slices_per_task = std::max<Size>(1, task_bytes / levels[level].bytes);
  // Two threads must not share the output's cache lines.
  if (slices_per_task > 4 * kCacheLine) slices_per_task &= -kCacheLine;

  const Tasks tasks{program, operands, kernels, table,          schedule.stream,
                    staged,  level,    slices,  slices_per_task};
  const auto run_task = [](const void* context, Size task) noexcept {
    static_cast<const Tasks*>(context)->run(task);
  };
  run_in_parallel({run_task, &tasks, parts_of(slices, slices_per_task), threads});
}

}  // namespace tilefill
