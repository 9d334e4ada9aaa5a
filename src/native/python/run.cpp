// Runs a prepared request: makes its result, sees that no operand has moved, and lets the GIL go.
#include <cstring>

#include "convert/ranges.h"
#include "core/buffers.h"
#include "python/request.h"
#include "python/shared.h"
#include "python/tensors.h"

namespace tilefill {
namespace {

// Less than this is over before another thread could make use of the GIL.
constexpr Size kReleaseGilBytes = 128 << 10;
// Without the GIL each item must be pinned, which is lost in the time that writing this much takes.
constexpr Size kBytesForEachPin = 32 << 10;

// The row kernel for arrays of objects, whose pointers may be unaligned in a view of records.
void write_references(const Block& block, bool) {
  const Block b = block;  // or else its fields are read again after each count is changed
  for (Size row = 0; row < b.rows; ++row) {
    for (Size at = 0; at < b.unit; at += sizeof(PyObject*)) {
      Byte* out = b.out + row * b.out_pitch + at;
      const Byte* source = b.source + row * b.source_pitch + at;
      for (Size left = b.columns; left > 0; --left, out += b.out_step, source += b.source_step) {
        PyObject *object, *replaced;
        std::memcpy(&object, source, sizeof object);
        std::memcpy(&replaced, out, sizeof replaced);
        Py_XINCREF(object);
        std::memcpy(out, &object, sizeof object);
        Py_XDECREF(replaced);
      }
    }
  }
}

// A batch's loops need no other kernel. Objects are written on one thread, with the GIL held.
Schedule schedule_for_objects() {
  static const Kernels kernels = [] {
    Kernels own{};
    own.write_block = write_references;
    own.may_reenter = true;  // through a __del__
    return own;
  }();
  return {&kernels, 1, INT32_MAX, false};
}

void check_in_place(const Request& request) {
  if (request.batch) request.batch->check_in_place();
  if (request.counts) request.counts->memory.anchor.check();
  for (const Memory* each : {&request.source, &request.constant, &request.factors, &request.out})
    each->anchor.check();
}

// While the result lives, no other thread can resize NumPy's arrays among the operands.
std::vector<nb::object> pin(const Request& request) {
  std::vector<nb::object> pins;
  if (request.batch) {
    for (const auto& each : request.batch->anchors()) pins.push_back(each.first.pin());
  }
  if (request.counts) pins.push_back(request.counts->memory.anchor.pin());
  for (const Memory* each : {&request.source, &request.constant, &request.factors, &request.out})
    pins.push_back(each->anchor.pin());
  return pins;
}

// Reads the source once before the caller's `out` is written. A new result is checked as it is
// written instead, since nobody else has it yet.
bool elements_fit(const Request& request, const Kernels& kernels) {
  const std::optional<Conversion>& conversion = request.conversion;
  if (!request.out || request.is_checked || !conversion || !conversion->may_not_fit()) return true;
  const auto fit = [&](const Batch& batch) {
    return surely_fit(batch.items, conversion->source, conversion->range(), *kernels.converters);
  };
  return request.batch ? fit(*request.batch) : fit(Batch::of_one(request.source));
}

TILEFILL_COLD void describe(const Program& program, const Schedule& schedule, Report& report) {
  report.add([&] {
    return text("back end: cpu, with ", schedule.kernels->name, ", on ",
                schedule.threads_for(program.bytes), " thread(s); ", program.bytes, " B",
                schedule.stream ? ", streamed past the cache" : "");
  });
  report.add([&] { return describe_loops(program); });
}

Byte* first(const Memory& array) { return reinterpret_cast<Byte*>(array.address); }

// False, with none of the caller's memory written, unless every element fits. If `out` is new,
// nobody else has it, so it needs no anchor.
bool launch(const Program& program, const Request& request, Byte* out, bool may_have_moved) {
  const bool copies_objects = request.result.holds_objects();
  const Size pins_needed = request.batch ? request.batch->anchors().size() : 0;
  const bool releases_gil =
      !copies_objects && program.bytes >= kReleaseGilBytes + pins_needed * kBytesForEachPin;

  // These steps may run Python code, so they come before the addresses are checked.
  const nb::handle pause = shared()->hooks.pause;
  if (pause) call(pause);
  Schedule schedule = copies_objects ? schedule_for_objects() : schedule_for(program.bytes);
  const std::vector<nb::object> pins = releases_gil ? pin(request) : std::vector<nb::object>();
  if (may_have_moved || pause || releases_gil) check_in_place(request);
  if (!elements_fit(request, *schedule.kernels)) return false;

  std::atomic<bool> overflowed{false};
  const Operands operands{out,
                          first(request.source),
                          first(request.constant),
                          request.counts ? &request.counts->counts : nullptr,
                          request.batch ? &request.batch->items : nullptr,
                          first(request.factors),
                          &overflowed,
                          thread_scratch().report};

  // The source takes room in the cache too, but a result well below its size survives there.
  const Size source_bytes = program.source_extent.high - program.source_extent.low;
  const Size footprint = program.bytes + std::min(source_bytes, program.bytes / 2);
  const Size stream_bytes = shared()->tuning.stream_bytes;
  // The system has just zeroed fresh pages through the cache, where plain stores find them.
  schedule.stream =
      footprint >= stream_bytes && !copies_objects && !buffers::take_if_fresh(operands.out);

  if (operands.report) describe(program, schedule, *operands.report);

  const bool is_large = program.bytes >= kReleaseGilBytes;
  const Size earlier_bytes = is_large ? burst_bytes() : 0;
  PyThreadState* const state = releases_gil ? PyEval_SaveThread() : nullptr;
  program.run(operands, schedule);
  if (state) park_if_python_exits([state] { return PyEval_RestoreThread(state), true; });
  if (is_large) {
    shared()->burst.bytes = earlier_bytes + program.bytes;
    shared()->burst.end = std::chrono::steady_clock::now();
  }

  if (!overflowed) return true;
  // An integer may not have fitted. Unless that was checked before, the general route decides.
  if (request.conversion->result < Type::F16) return request.out || request.is_checked;
  call(shared()->hooks.report_overflow);
  return true;
}

void mark_written(const Memory& out) {
  const Tensors* tensors = shared()->tensors;
  if (out.tensor.kind) tensors->mark_written(out.inner);
}

}  // namespace

TILEFILL_FLATTEN nb::object Prepared::run(const Request& request) const {
  const auto write_to = [&](void* out) {
    if (program()) return launch(*program(), request, static_cast<Byte*>(out), true);
    return check_in_place(request), true;
  };
  if (request.out) {
    if (!write_to(first(request.out))) return {};
    return mark_written(request.out), request.out.array;
  }
  const nb::object adapter = request.result.maker();
  if (!adapter) {
    nb::object array = new_result(shape_, request.result.dtype, is_zero_);
    return write_to(PyArray_DATA(as_array(array))) ? std::move(array) : nb::object();
  }
  const nb::object made =
      call_method(adapter, TILEFILL_NAME("allocate"), to_tuple(shape_), nb::bool_(is_zero_));
  const Argument handle = Argument(made)[0], view = Argument(made)[1];
  const Memory fresh(view);
  if (!PyArray_IS_C_CONTIGUOUS(as_array(view)) || fresh.shape != shape_ ||
      fresh.elements.itemsize() != request.result.itemsize()) {
    throw nb::value_error("the array library made another array than was asked for");
  }
  return write_to(first(fresh)) ? call_method(adapter, TILEFILL_NAME("finish"), handle)
                                : nb::object();
}

void Prepared::rerun(const Request& request) const {
  if (program()) launch(*program(), request, first(request.out), false);
  mark_written(request.out);
}

}  // namespace tilefill
