// Cuts the output into windows, which threads share and which stay in the second-level cache while
// their borders are written. The Writer cuts each window into straight boxes.
#include <cmath>

#include "core/writer.h"

namespace tilefill {
namespace {

constexpr Size kWindowBytes = 1 << 20;

struct Windows {
  const Program& program;
  const Operands& operands;
  const Schedule& schedule;
  Size takes[kMaxLoops];
  Size count, per_task;

  void write(Size window, Writer& writer) const {
    Writer::Range ranges[kMaxLoops];
    for (size_t i = program.loops.size(); i-- > 0;) {
      const Size size = program.loops[i].size, parts = parts_of(size, takes[i]);
      const Size first = window % parts * takes[i];
      ranges[i] = {first, std::min(size, first + takes[i])};
      window /= parts;
    }
    writer.write_window(ranges);
  }

  static void run(const void* context, Size task) noexcept {
    const Windows& own = *static_cast<const Windows*>(context);
    Writer writer(own.program, own.operands, *own.schedule.kernels, nullptr, own.schedule.stream);
    const Size end = std::min(own.count, (task + 1) * own.per_task);
    for (Size window = task * own.per_task; window < end; ++window) own.write(window, writer);
    if (own.schedule.stream) own.schedule.kernels->fence();
  }
};

// Not inlined, so that its arrays have left the stack by the time of the writing.
TILEFILL_NOINLINE void cut(Windows& windows, Size bytes, Size item) {
  const Program& program = windows.program;
  const int rank = int(program.loops.size());
  Loop loops[kMaxLoops];
  std::copy_n(program.loops.data(), rank, loops);
  if (windows.operands.items) windows.operands.items->fit(item, loops, rank);
  Axis axes[kMaxLoops];
  for (int i = 0; i < rank; ++i) {
    const bool fits_a_box = rank - i < Box::kMostAxes;  // padding may need one axis more
    axes[i] = {fits_a_box ? loops[i].size : 1, 0, loops[i].source_stride, 0};
  }
  const Size elements = std::max<Size>(1, bytes / program.itemsize);
  shrink_to_tile(axes, rank, elements, Size(std::sqrt(elements)) * program.source_size());
  for (int i = 0; i < rank; ++i) {
    windows.takes[i] = axes[i].size;
    windows.count *= parts_of(loops[i].size, axes[i].size);
  }
}

}  // namespace

void write_boxes(const Program& program, const Operands& operands, const Schedule& schedule,
                 Size item) {
  const int threads = schedule.threads_for(program.bytes);
  const Size task_bytes = threads > 1 ? schedule.task_bytes(program.bytes) : program.bytes;
  Windows windows{program, operands, schedule, {}, 1, 1};
  cut(windows, std::min(task_bytes, kWindowBytes), item);
  windows.per_task = parts_of(task_bytes, program.bytes / windows.count);
  if (operands.report) {
    operands.report->add([&] { return text("step: boxes, in ", windows.count, " window(s)"); });
  }
  run_in_parallel({Windows::run, &windows, parts_of(windows.count, windows.per_task), threads});
}

}  // namespace tilefill
