// All that the extension keeps from call to call and shares among threads. Each field is an atomic
// of its own, so calls on many threads wait for no lock. Each thread keeps its own programs.
#pragma once

#include "python/bindings.h"

namespace tilefill {

struct Tuning {
  std::atomic<const Kernels*> kernels{*supported_kernels()};
  std::atomic<Size> thread_bytes{256 << 10};  // the least work that is worth another thread
  std::atomic<Size> stream_bytes{INT64_MAX};  // from here on, stores pass the cache by
};

// Large calls that follow each other so closely that the workers stay awake. It is often written,
// so it has a cache line to itself.
struct alignas(2 * kCacheLine) Burst {
  std::atomic<Size> bytes{0};
  std::atomic<std::chrono::steady_clock::time_point> end{{}};
};

struct Hook {
  std::atomic<PyObject*> object{nullptr};

  PyObject* ptr() const { return object; }
  operator nb::handle() const { return ptr(); }
};

// What Python hands over through `connect`. These objects are never freed.
struct Hooks {
  Hook adapt;             // from an array to its adapter
  Hook count_threads;     // the answer depends on who is calling
  Hook is_built_in;       // from a kernel's name and a back end's to whether we may run it
  Hook selected_backend;  // the ContextVar of use_backend
  Hook overflow_raises, report_overflow;
  Hook pause;                   // holds a thread back while Python exits
  Hook quantized_type, unwrap;  // QuantizedArray, and a function that gives its two parts
  Hook ragged_type, make_ragged;
  Hook lender;            // the ContextVar of tilefill/_run/lending.py
  Hook in_loader_worker;  // of which there are many, each with a cache of its own
  Hook open_foreign;      // views an object with DLPack or a buffer, for a kernel
};

struct Shared {
  Burst burst;
  Tuning tuning;
  Hooks hooks;
  std::atomic<const class Tensors*> tensors{nullptr};  // once PyTorch is in use; never freed
  std::atomic<Size> registry_version{1};
};

inline Shared shared_state;
inline Shared* shared() { return &shared_state; }

// Whether the registry gives `kernel` to the native core. `backend` is a name, or None.
bool is_built_in(nb::handle kernel, nb::handle backend);

// The kernels and threads for work on `bytes` bytes. It may run Python code.
Schedule schedule_for(Size bytes);
// How many bytes the calls just before this moment wrote.
Size burst_bytes();

}  // namespace tilefill
