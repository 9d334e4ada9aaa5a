// Runs programs on NumPy arrays, after checking that they stay inside them.
#include <cstring>

#include "core/buffers.h"
#include "core/lowering.h"
#include "core/pool.h"
#include "python/items.h"

namespace tilefill {
namespace {

// Read and written with the GIL held.
struct Settings {
  const Kernels* kernels = *supported_kernels();
  Size thread_bytes = 256 << 10;
  Size stream_bytes = INT64_MAX;
  // A Python function, since the answer depends on who is calling.
  PyObject* thread_count = nullptr;
} settings;

PyObject* exit_pause = nullptr;  // a Python function, once the interpreter is about to end

// Less than this is over before another thread could make use of the GIL.
constexpr Size kReleaseGilBytes = 128 << 10;
// Without the GIL each item must be pinned, which is lost in the time that writing this much takes.
constexpr Size kBytesForEachPin = 32 << 10;

// Waking a thread costs this many times more than calling one that still spins.
constexpr Size kWakingCost = 16;

// Large calls that follow each other so closely that workers stay awake. It is their bytes together
// that must pay for the waking. Used with the GIL held.
class Burst {
 public:
  Size bytes() const { return std::chrono::steady_clock::now() - end_ < kSpin ? bytes_ : 0; }
  void ends_now(Size bytes) { bytes_ = bytes, end_ = std::chrono::steady_clock::now(); }

 private:
  Size bytes_ = 0;
  std::chrono::steady_clock::time_point end_;
} burst;

Size integer_at(const nb::tuple& values, size_t index) {
  const Size value = PyLong_AsLongLong(PyTuple_GET_ITEM(values.ptr(), index));
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

std::optional<Conversion> conversion_from(nb::handle given) {
  if (given.is_none()) return {};
  const auto fields = nb::cast<nb::tuple>(given);
  if (fields.size() != 5) throw nb::value_error("a conversion has 5 fields");
  const auto at = [&](size_t index) { return integer_at(fields, index); };
  const auto type = [&](size_t index) { return Type(std::clamp<Size>(at(index), -1, kTypes)); };
  return Conversion{type(0), type(1), at(2) != 0, at(3) != 0, at(4)};
}

std::vector<Loop> loops_from(const nb::tuple& loops) {
  std::vector<Loop> parsed;
  parsed.reserve(loops.size() + 1);
  for (nb::handle loop : loops) {
    const auto fields = nb::cast<nb::tuple>(loop);
    if (fields.size() != 13) throw nb::value_error("a loop has 13 fields");
    const auto at = [&](size_t index) { return integer_at(fields, index); };
    parsed.push_back({Map(std::clamp<Size>(at(0), -1, 99)), at(1), at(2), at(3), at(4), at(5),
                      at(6), at(7), at(8), at(9), at(10), at(11), at(12)});
  }
  return parsed;
}

void make_program(Program* self, const nb::tuple& loops, Size itemsize, Size constant_size,
                  Size out_offset, Size source_offset, Size constant_offset, Size factor_offset,
                  nb::handle conversion) {
  const Offsets offsets{out_offset, source_offset, constant_offset, factor_offset};
  new (self)
      Program({loops_from(loops), itemsize, constant_size, offsets}, conversion_from(conversion));
}

// The fields of Loops in tilefill/_plan/lowering.py.
nb::tuple lower_axes(const nb::tuple& axes, Size itemsize, Size constant_offset, bool keeps_order,
                     bool keeps_items) {
  const Nest nest = lower({loops_from(axes), itemsize, itemsize, {0, 0, constant_offset}},
                          {keeps_order, keeps_items});
  nb::list loops;
  for (const Loop& l : nest.loops) {
    loops.append(nb::make_tuple(Size(l.map), l.size, l.length, l.start, l.step, l.copies,
                                l.out_stride, l.source_stride, l.constant_stride, l.before, l.after,
                                l.factor_stride, l.item_axis));
  }
  const Offsets& at = nest.offsets;
  return nb::make_tuple(loops, nest.itemsize, nest.constant_size, at.out, at.source, at.constant,
                        at.factors);
}

Byte* memory_within(nb::handle object, const Extent& needed) {
  PyArrayObject* array = as_array(object);
  check_in_place(object);
  if (!extent_of(array).contains(needed))
    throw nb::value_error("tilefill made a plan that reaches outside an array");
  return static_cast<Byte*>(PyArray_DATA(array));
}

Byte* bytes_within(nb::handle object, const Extent& needed) {
  if (PyDataType_REFCHK(PyArray_DESCR(as_array(object))))
    throw nb::type_error("objects and strings cannot be copied as bytes");
  return memory_within(object, needed);
}

// The row kernel for arrays of objects, whose pointers may be unaligned in a view of records.
void write_references(const Block& b, bool) {
  for (Size row = 0; row < b.rows; ++row) {
    for (Size column = 0; column < b.columns; ++column) {
      Byte* out = b.out + row * b.out_pitch + column * b.out_step;
      const Byte* source = b.source + row * b.source_pitch + column * b.source_step;
      for (Size at = 0; at < b.unit; at += sizeof(PyObject*)) {
        PyObject *object, *replaced;
        std::memcpy(&object, source + at, sizeof object);
        std::memcpy(&replaced, out + at, sizeof replaced);
        Py_XINCREF(object);
        std::memcpy(out + at, &object, sizeof object);
        Py_XDECREF(replaced);
      }
    }
  }
}

// A batch of objects, with the GIL held. A batch's loops need no other kernel than `write_block`.
void run_on_objects(const Program& program, nb::handle out, const OwnedItems& source,
                    nb::handle constant) {
  const auto is_plain = [](const Loop& loop) {
    return loop.map == Map::Identity || loop.map >= Map::Items;
  };
  if (PyArray_TYPE(as_array(out)) != NPY_OBJECT || PyArray_TYPE(as_array(constant)) != NPY_OBJECT ||
      as_dtype(source.dtype)->type_num != NPY_OBJECT || program.conversion ||
      !program.constant_size || program.constant_size % sizeof(PyObject*) ||
      !std::all_of(program.loops.begin(), program.loops.end(), is_plain)) {
    throw nb::type_error("expected a batch of objects");
  }
  if (!PyArray_ISWRITEABLE(as_array(out)))
    throw nb::value_error("out is read-only; pass a writable array");
  source.check_in_place();
  program.check_tables(nullptr, &source.items);
  thread_scratch();
  Kernels kernels{};
  kernels.write_block = write_references;
  program.run({memory_within(out, program.out_extent), nullptr,
               memory_within(constant, program.constant_extent), nullptr, &source.items},
              {&kernels, 1, settings.thread_bytes, false});
}

// While the result lives, no other thread can resize NumPy's arrays among the operands.
std::vector<nb::object> pin(std::initializer_list<nb::handle> arrays, const OwnedItems* items,
                            const OwnedCounts* counts) {
  std::vector<nb::object> pins;
  for (nb::handle array : arrays) pins.push_back(Anchor(array).pin());
  if (counts) pins.push_back(counts->anchor.pin());
  if (items) {
    for (const ItemAnchor& each : *items->anchors) pins.push_back(each.anchor.pin());
  }
  return pins;
}

nb::list instruction_sets() {
  nb::list names;
  for (auto table = supported_kernels(); *table; ++table) names.append((*table)->name);
  return names;
}

void tune(const char* instruction_set, Size thread_bytes, Size stream_bytes) {
  auto table = supported_kernels();
  while (*table && std::strcmp((*table)->name, instruction_set)) ++table;
  if (!*table || thread_bytes < 1 || thread_bytes > INT32_MAX)
    throw nb::value_error("invalid tuning");
  settings = {*table, thread_bytes, stream_bytes, settings.thread_count};
}

}  // namespace

void pause_if_exiting() {
  if (exit_pause) call(exit_pause);
}

const Kernels& chosen_kernels() { return *settings.kernels; }

Schedule schedule_for(Size bytes) {
  Schedule schedule{settings.kernels, 1, settings.thread_bytes, false};
  if (!settings.thread_count || bytes / 2 < settings.thread_bytes) return schedule;
  const Size worth_waking =
      (burst.bytes() / kWakingCost + bytes / kWakingCost) / settings.thread_bytes;
  if (worth_waking < 2) return schedule;
  const Size allowed = std::min(worth_waking, nb::cast<Size>(call(settings.thread_count)));
  schedule.threads = int(std::clamp<Size>(allowed, 1, kMaxThreads));
  return schedule;
}

bool run_program(const Program& program, nb::handle out, nb::handle source, nb::handle constant,
                 nb::handle given_counts, nb::handle factors) {
  const auto* items = PyArray_Check(source.ptr()) ? nullptr : &nb::cast<const OwnedItems&>(source);
  const auto* counts =
      given_counts.is_none() ? nullptr : &nb::cast<const OwnedCounts&>(given_counts);
  const Size item_pins = items ? items->anchors->size() : 0;
  const bool releases_gil = program.bytes >= kReleaseGilBytes + item_pins * kBytesForEachPin;

  // These steps may run Python code, so they come before any address is taken or checked.
  pause_if_exiting();
  Schedule schedule = schedule_for(program.bytes);
  std::vector<nb::object> pins;
  if (releases_gil) pins = pin({out, source, constant, factors}, items, counts);

  Operands operands{bytes_within(out, program.out_extent), nullptr, nullptr, nullptr, nullptr};
  if (!PyArray_ISWRITEABLE(as_array(out)))
    throw nb::value_error("out is read-only; pass a writable array");
  if (items) {
    if (!items->on_host || PyDataType_REFCHK(as_dtype(items->dtype)))
      throw nb::type_error("the items are not host bytes");
    items->check_in_place();
    operands.items = &items->items;
  } else {
    operands.source = bytes_within(source, program.source_extent);
  }
  if (program.constant_size) operands.constant = bytes_within(constant, program.constant_extent);
  if (counts) counts->anchor.check(), operands.counts = &counts->counts;
  if (program.conversion && program.conversion->computes)
    operands.factors = bytes_within(factors, program.factor_extent);
  program.check_tables(operands.counts, operands.items);
  std::atomic<bool> overflowed{false};
  operands.overflowed = &overflowed;
  thread_scratch();

  // The source takes room in the cache too, but a result well below its size survives there.
  const Size source_bytes = program.source_extent.high - program.source_extent.low;
  const Size footprint = program.bytes + std::min(source_bytes, program.bytes / 2);
  // The system has just zeroed fresh pages through the cache, where plain stores find them.
  schedule.stream = footprint >= settings.stream_bytes && !buffers::take_if_fresh(operands.out);
  if (program.bytes < kReleaseGilBytes) return program.run(operands, schedule), overflowed;
  const Size earlier = burst.bytes();
  PyThreadState* const state = releases_gil ? PyEval_SaveThread() : nullptr;
  program.run(operands, schedule);
  if (state) park_if_python_exits([state] { PyEval_RestoreThread(state); });
  burst.ends_now(earlier + program.bytes);
  return overflowed;
}

void bind_programs(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def("__init__", make_program, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg("factor_offset") = 0, nb::arg("conversion").none() = nb::none())
      .def("__call__", run_program, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg("factors").none() = nb::none())
      .def("run_on_objects", run_on_objects);
  module.def("lower", lower_axes);
  module.def("instruction_sets", instruction_sets);
  module.def("tune", tune);
  module.def("tuning", [] {
    return nb::make_tuple(settings.kernels->name, settings.thread_bytes, settings.stream_bytes);
  });
  module.def("pause_calls_with",
             [](nb::handle function) { exit_pause = function.inc_ref().ptr(); });
  module.def("count_threads_with",
             [](nb::handle function) { settings.thread_count = function.inc_ref().ptr(); });
}

}  // namespace tilefill
