#pragma once

#include <algorithm>

#include "isa/kernels.h"

namespace tilefill {

constexpr int kMaxThreads = 256;

struct Work {
  void (*run)(const void* context, Size task) noexcept;
  const void* context;
  Size tasks;
  int threads;       // the caller included
  int worth_waking;  // how many of them the work is long enough to wake from sleep
};

struct Schedule {
  const Kernels* kernels;
  int threads;
  Size thread_bytes;  // the least work that is worth another thread
  bool stream;

  int threads_for(Size bytes) const {
    return int(std::clamp<Size>(bytes / thread_bytes, 1, threads));
  }
  // For tasks that write `bytes` in all. Waking a thread costs far more than calling one that
  // spins.
  Work work(decltype(Work::run) run, const void* context, Size tasks, Size bytes) const {
    return {run, context, tasks, threads_for(bytes), threads_for(bytes / 8)};
  }
};

// Runs every task once and returns when all are done. The caller works too, and works alone if
// another caller has the pool or no thread can be started.
void run_in_parallel(const Work& work);

}  // namespace tilefill
