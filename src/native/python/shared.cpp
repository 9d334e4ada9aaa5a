#include "python/shared.h"

#include <cstring>

#include "core/platform.h"

namespace tilefill {
namespace {

// Waking a thread costs this many times more than calling one that still spins.
constexpr Size kWakingCost = 16;
// On busy cores, a thread's work must dwarf the time slice for which it may be held up.
constexpr Size kBusyCost = 256;
constexpr Size kMostAnswers = 256;

// What the registry last said of a kernel on a back end. These make a list that only ever grows.
struct Answer {
  nb::object kernel, backend;
  Answer* next = nullptr;
  std::atomic<Size> said{0};  // the registry's version then, negative if the kernel was not ours
};
std::atomic<Answer*> answers{nullptr};

std::atomic<Size> forks{0};  // by this process and its forebears

void connect(const nb::kwargs& given) {
  const std::pair<const char*, Hook Hooks::*> known[] = {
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
      (shared()->hooks.*hook).object = object.inc_ref().ptr();
  }
}

// Null if there are too many. Two threads may add the same, which does no harm.
Answer* answer_for(nb::handle kernel, nb::handle backend) {
  for (Answer* each = answers; each; each = each->next)
    if (each->kernel.is(kernel) && each->backend.is(backend)) return each;
  Size count = 0;
  for (Answer* each = answers; each; each = each->next, ++count)  // a name built at run time
    if (each->kernel.equal(kernel) && each->backend.equal(backend)) return each;
  if (count >= kMostAnswers) return nullptr;
  Answer* const added = new Answer{nb::borrow(kernel), nb::borrow(backend), answers};
  while (!answers.compare_exchange_weak(added->next, added)) continue;
  return added;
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
  Tuning& tuning = shared()->tuning;
  tuning.kernels = *table, tuning.thread_bytes = thread_bytes, tuning.stream_bytes = stream_bytes;
}

}  // namespace

bool is_built_in(nb::handle kernel, nb::handle named_backend) {
  nb::object backend = nb::borrow(named_backend);
  if (backend.is_none()) backend = value_of(shared()->hooks.selected_backend);
  if (!backend.is_none() && !PyUnicode_CheckExact(backend.ptr())) return false;
  const Size version = shared()->registry_version;
  Answer* const answer = answer_for(kernel, backend);
  if (const Size said = answer ? answer->said.load() : 0; std::abs(said) == version)
    return said > 0;
  const bool is_ours = call(shared()->hooks.is_built_in, kernel, backend).is(Py_True);
  if (answer) answer->said = is_ours ? version : -version;
  return is_ours;
}

Size burst_bytes() {
  const Burst& burst = shared()->burst;
  return std::chrono::steady_clock::now() - burst.end.load() < kSpin ? burst.bytes.load() : 0;
}

Schedule schedule_for(Size bytes) {
  const Size thread_bytes = shared()->tuning.thread_bytes;
  const nb::handle count_threads = shared()->hooks.count_threads;
  Schedule schedule{shared()->tuning.kernels, 1, thread_bytes, false};
  if (!count_threads || bytes / 2 < thread_bytes) return schedule;
  // The bytes of a whole burst pay for waking the workers.
  const Size worth_waking =
      cores_are_busy() ? bytes / kBusyCost / thread_bytes
                       : (burst_bytes() / kWakingCost + bytes / kWakingCost) / thread_bytes;
  if (worth_waking < 2) return schedule;
  const Size allowed = std::min(worth_waking, nb::cast<Size>(call(count_threads)));
  schedule.threads = int(std::clamp<Size>(allowed, 1, kMaxThreads));
  return schedule;
}

void bind_shared(nb::module_& module) {
  platform::at_fork([] { ++forks; }, nullptr, nullptr);
  module.def("count_forks", [] { return forks.load(); });
  module.def("connect", connect);
  module.def("count_lazily", [](nb::args objects) {
    for (nb::handle object : objects) count_lazily(object.ptr());
  });
  module.def("forget_registry", [] { ++shared()->registry_version; });
  module.def("instruction_sets", instruction_sets);
  module.def("tune", tune);
  module.def("tuning", [] {
    const auto& [kernels, thread_bytes, stream_bytes] = shared()->tuning;
    return nb::make_tuple(kernels.load()->name, thread_bytes.load(), stream_bytes.load());
  });
}

}  // namespace tilefill
