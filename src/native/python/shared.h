// All that the extension keeps from call to call and shares among threads, behind one lock.
// Programs are not here: each thread keeps its own.
#pragma once

#include "python/bindings.h"

namespace tilefill {

struct Tuning {
  const Kernels* kernels = *supported_kernels();
  Size thread_bytes = 256 << 10;  // the least work that is worth another thread
  Size stream_bytes = INT64_MAX;  // from here on, stores pass the cache by
};

// Large calls that follow each other so closely that the workers stay awake.
struct Burst {
  Size bytes = 0;
  std::chrono::steady_clock::time_point end;
};

// What Python hands over through `connect`. These objects are never freed.
struct Hooks {
  nb::handle adapt;             // from an array to its adapter
  nb::handle count_threads;     // the answer depends on who is calling
  nb::handle is_built_in;       // from a kernel's name and a back end's to whether we may run it
  nb::handle selected_backend;  // the ContextVar of use_backend
  nb::handle overflow_raises, report_overflow;
  nb::handle pause;                   // holds a thread back while Python exits
  nb::handle quantized_type, unwrap;  // QuantizedArray, and a function that gives its two parts
  nb::handle ragged_type, make_ragged;
  nb::handle lender;            // the ContextVar of tilefill/_run/lending.py
  nb::handle in_loader_worker;  // of which there are many, each with a cache of its own
  nb::handle open_foreign;      // views an object with DLPack or a buffer, for a kernel
};

struct Answer {
  nb::object kernel, backend;
  bool is_built_in;
};

struct Shared {
  Tuning tuning;
  Burst burst;
  Hooks hooks;
  const class Tensors* tensors = nullptr;  // once PyTorch is in use; never freed
  std::vector<Answer> answers;             // the latest, since the registry last changed
  Size registry_version = 0;
};

// Holds the lock while it lives. Copy out what you need, as in `shared()->tuning`, and never run
// Python code meanwhile. Where Python has a GIL, that is the lock, and this costs nothing.
class Locked {
 public:
  Shared* operator->() const { return state_; }

 private:
  friend void bind_shared(nb::module_& module);

  static inline nb::ft_mutex mutex_;
  static inline Shared* state_;  // never freed, since threads may outlive the module
  nb::ft_lock_guard guard_{mutex_};
};

inline Locked shared() { return {}; }

// Whether the registry gives `kernel` to the native core. `backend` is a name, or None.
bool is_built_in(nb::handle kernel, nb::handle backend);

// The kernels and threads for work on `bytes` bytes. It may run Python code.
Schedule schedule_for(Size bytes);
// How many bytes the calls just before this moment wrote.
Size burst_bytes();

}  // namespace tilefill
