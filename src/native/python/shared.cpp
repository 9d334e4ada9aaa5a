#include "python/shared.h"

#include <cstring>

#include "core/platform.h"

namespace tilefill {
namespace {

// Waking a thread costs this many times more than calling one that still spins.
constexpr Size kWakingCost = 16;
// On busy cores, a thread's work must dwarf the time slice for which it may be held up.
constexpr Size kBusyCost = 256;
constexpr size_t kMostAnswers = 64;

std::atomic<Size> forks{0};  // by this process and its forebears

void connect(const nb::kwargs& given) {
  const std::pair<const char*, nb::handle Hooks::*> known[] = {
      {"adapt", &Hooks::adapt},
      {"count_threads", &Hooks::count_threads},
      {"is_built_in", &Hooks::is_built_in},
      {"selected_backend", &Hooks::selected_backend},
      {"overflow_raises", &Hooks::overflow_raises},
      {"report_overflow", &Hooks::report_overflow},
      {"pause", &Hooks::pause},
      {"quantized_type", &Hooks::quantized_type},
      {"unwrap", &Hooks::unwrap},
      {"make_ragged", &Hooks::make_ragged},
      {"ragged_type", &Hooks::ragged_type},
      {"lender", &Hooks::lender},
      {"in_loader_worker", &Hooks::in_loader_worker},
      {"open_foreign", &Hooks::open_foreign}};
  for (const auto& [name, hook] : known) {
    if (const nb::handle object = PyDict_GetItemString(given.ptr(), name))
      shared()->hooks.*hook = object.inc_ref();
  }
}

void forget_registry() {
  const Locked state = shared();
  state->answers.clear();
  ++state->registry_version;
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
  shared()->tuning = {*table, thread_bytes, stream_bytes};
}

}  // namespace

bool is_built_in(nb::handle kernel, nb::handle named_backend) {
  nb::object backend = nb::borrow(named_backend);
  if (backend.is_none()) {
    const nb::handle selected = shared()->hooks.selected_backend;
    backend = value_of(selected);
  }
  if (!backend.is_none() && !PyUnicode_CheckExact(backend.ptr())) return false;
  Size version;
  {
    const Locked state = shared();
    for (const Answer& answer : state->answers)
      if (answer.kernel.is(kernel) && answer.backend.is(backend)) return answer.is_built_in;
    version = state->registry_version;
  }
  const nb::handle ask = shared()->hooks.is_built_in;
  const bool is_ours = call(ask, kernel, backend).is(Py_True);
  const Locked state = shared();
  if (state->answers.size() == kMostAnswers) state->answers.clear();
  if (state->registry_version == version)
    state->answers.push_back({nb::borrow(kernel), backend, is_ours});
  return is_ours;
}

Size burst_bytes() {
  const Burst burst = shared()->burst;
  return std::chrono::steady_clock::now() - burst.end < kSpin ? burst.bytes : 0;
}

Schedule schedule_for(Size bytes) {
  const Tuning tuning = shared()->tuning;
  const nb::handle count_threads = shared()->hooks.count_threads;
  Schedule schedule{tuning.kernels, 1, tuning.thread_bytes, false};
  if (!count_threads || bytes / 2 < tuning.thread_bytes) return schedule;
  // The bytes of a whole burst pay for waking the workers.
  const Size worth_waking =
      cores_are_busy() ? bytes / kBusyCost / tuning.thread_bytes
                       : (burst_bytes() / kWakingCost + bytes / kWakingCost) / tuning.thread_bytes;
  if (worth_waking < 2) return schedule;
  const Size allowed = std::min(worth_waking, nb::cast<Size>(call(count_threads)));
  schedule.threads = int(std::clamp<Size>(allowed, 1, kMaxThreads));
  return schedule;
}

void bind_shared(nb::module_& module) {
  Locked::state_ = new Shared;
  platform::at_fork([] { ++forks; }, nullptr, nullptr);
  module.def("count_forks", [] { return forks.load(); });
  module.def("connect", connect);
  module.def("forget_registry", forget_registry);
  module.def("instruction_sets", instruction_sets);
  module.def("tune", tune);
  module.def("tuning", [] {
    const Tuning tuning = shared()->tuning;
    return nb::make_tuple(tuning.kernels->name, tuning.thread_bytes, tuning.stream_bytes);
  });
}

}  // namespace tilefill
